"""The radius search by sketches, against DBSCAN's definition."""

import numpy as np
import pytest

from dbclust.algorithms.dbscan import method
from dbclust.algorithms.distances import metrics
from dbclust.algorithms.neighbors.interface import Reach
from dbclust.algorithms.neighbors.radius import by_sketches, sketches
from dbclust.algorithms.neighbors.search import radius_search
from dbclust.algorithms.primitives.points import Points
from tests.algorithms.dbscan.test_dbscan_kernels import awkward, by_definition, found


@pytest.fixture
def always(monkeypatch):
    """Sketches answer whether or not they pay, in blocks so small that there are several."""
    monkeypatch.setattr(sketches, "_MOST_COST", np.inf)
    monkeypatch.setattr(by_sketches, "_BLOCK", 48)

    def search(points, reach, *_):
        sketcher = sketches.fit_sketcher(np.tile(points.values, (4, 1)), reach.limit)
        return by_sketches.RadiusBySketches(
            points, by_sketches._list_neighbors(points, reach.limit, sketcher, np.inf)
        )

    monkeypatch.setattr(method, "radius_search", search)


@pytest.mark.parametrize("seed", range(25))
def test_equals_the_definition(always, seed):
    points, eps, min_pts = awkward(seed, [16, 40], [metrics.EUCLIDEAN, metrics.COSINE], most=500)
    assert found(points, eps, min_pts) == by_definition(points, eps, min_pts)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_steps_of_exactly_eps_that_a_sketch_keeps_whole(always, offset):
    line = Points.of(offset + np.random.default_rng(0).permutation(600)[:, None] * np.ones(16))
    assert set(method.run(line, 4, 2).labels) == {0}
    assert set(method.run(line, np.nextafter(4, 0), 2).labels) == {-1}


@pytest.mark.parametrize("eps", [1e-150, 1e-9, 1e100])
def test_extreme_radii_and_outliers(always, eps):
    values = np.random.default_rng(0).integers(0, 2, (100, 16)).astype(float).repeat(2, axis=0)
    values[[7, 8, 150]] = [[1e120], [1e120], [1e15]]
    assert found(Points.of(values), eps, 2) == by_definition(Points.of(values), eps, 2)


def test_sketches_are_chosen_where_neighbours_are_few(monkeypatch):
    random = np.random.default_rng(0)
    values = random.normal(size=(2100, 128)).repeat(2, axis=0) + random.normal(size=(4200, 128)) / 100
    assert isinstance(radius_search(Points.of(values), Reach(1.0)), by_sketches.RadiusBySketches)
    assert np.bincount(method.run(Points.of(values), 1.0, 2).labels).tolist() == [2] * 2100
    assert by_sketches.search_by_sketches(Points.of(values), 200.0) is None

    values[:1000] = values[0]  # a crowd, which the sample is made to miss
    monkeypatch.setattr(sketches, "_share_within", lambda *_: 0.0)
    assert by_sketches.search_by_sketches(Points.of(values), 1.0) is None
