"""A search that knows only which pairs are neighbours can stand in for those that measure."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from dbclust.algorithms.dbscan import method
from dbclust.algorithms.primitives.points import NOISE, Points
from tests.algorithms.density_definitions import partition, reduced_matrix
from tests.helpers import blobs


class GivenPairs:
    """A `RadiusSearch` on a matrix of distances, which is infinite between points that are no neighbours."""

    def __init__(self, reduced):
        self.rows, self.reduced, self.near = np.arange(len(reduced)), reduced, reduced < np.inf

    def find_core(self, row_weights, min_weight):
        core = self.near @ row_weights >= min_weight
        return core, ~core & (self.near.sum(axis=1) > 1)

    def connect(self, core):
        component = connected_components(self.near & core & core[:, None])[1]
        return np.where(core, np.unique(component, return_index=True)[1][component], NOISE)

    def attach(self, parent, wanted):
        to_core = np.where(parent == NOISE, np.inf, self.reduced)
        return np.where(to_core.min(axis=1) < np.inf, to_core.argmin(axis=1), NOISE)


def test_dbscan_runs_on_given_pairs_without_reading_a_coordinate(monkeypatch):
    points = Points.of(blobs(400))
    expected, reduced = method.run(points, 0.07, 5), reduced_matrix(points)
    given = GivenPairs(np.where(reduced <= 0.07**2, reduced, np.inf))
    monkeypatch.setattr(method, "radius_search", lambda *_: given)
    found = method.run(Points.of(np.zeros((400, 1))), 0.07, 5)
    assert partition(found.labels) == partition(expected.labels)
    assert np.array_equal(found.columns["role"], expected.columns["role"])
    assert set(found.columns["role"]) == {0, 1, 2}
