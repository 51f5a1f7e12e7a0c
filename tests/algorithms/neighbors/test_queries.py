"""The plain queries against all pairwise distances."""

import numpy as np
import pytest

from dbclust.algorithms.distances import metrics
from dbclust.algorithms.neighbors.queries import k_nearest_others, nearest_among
from dbclust.algorithms.primitives.points import Points
from tests.algorithms.density_definitions import reduced_matrix


def by_definition(points, queries, k, others=False):
    count = len(queries.values)
    both = Points.of(np.vstack([queries.values, points.values]), metric=points.metric)
    reduced = reduced_matrix(both)[:count, count:]
    own, theirs = (np.repeat(np.arange(len(p.bounds) - 1), np.diff(p.bounds)) for p in (queries, points))
    reduced[own[:, None] != theirs] = np.inf
    if others:
        np.fill_diagonal(reduced, np.inf)
    by_value = np.lexsort(points.values.T[::-1])
    rows = by_value[np.argsort(reduced[:, by_value], axis=1, kind="stable")[:, :k]]
    reduced = np.take_along_axis(reduced, rows, axis=1)
    distances = metrics.true_distances(points.metric, reduced.ravel()).reshape(count, k)
    return np.where(reduced < np.inf, rows, -1), distances


def lattice(seed, bounds, width, metric=metrics.EUCLIDEAN):
    values = np.random.default_rng(seed).integers(0, 4, (bounds[-1], width))
    return Points.of(values, metric=metric)._replace(bounds=np.array(bounds))


@pytest.mark.parametrize("metric", [metrics.EUCLIDEAN, metrics.MANHATTAN])
@pytest.mark.parametrize(("bounds", "width"), [([0, 1, 4, 300], 2), ([0, 90, 300], 5), ([0, 1100], 50)])
def test_k_nearest_others_settles_ties_by_value(bounds, width, metric):
    points = lattice(0, bounds, width, metric)
    assert np.array_equal(k_nearest_others(points, 5), by_definition(points, points, 5, others=True))


@pytest.mark.parametrize("radius", [np.inf, 1.0])
@pytest.mark.parametrize("bounds", [[0, 0, 10, 200, 200], [0, 5, 5, 9, 100]])
def test_nearest_among_with_empty_groups(bounds, radius):
    points, queries = lattice(1, bounds, 3), lattice(2, [0, 20, 60, 60, 100], 3)
    rows, distances = (column[:, 0] for column in by_definition(points, queries, 1))
    found = nearest_among(points, queries, radius)
    assert np.array_equal(found.rows, np.where(distances <= radius, rows, -1))
    assert np.array_equal(found.distances, np.where(distances <= radius, distances, np.inf))


def test_nothing_is_nearest_among_no_points():
    found = nearest_among(Points.of(np.empty((0, 2))), Points.of([[1, 2]]))
    assert (found.rows.tolist(), found.distances.tolist()) == ([-1], [np.inf])
