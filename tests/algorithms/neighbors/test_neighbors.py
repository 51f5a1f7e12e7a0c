"""The k-d tree's searches against all pairwise distances."""

import numpy as np
import pytest

from dbclust.algorithms.distances import metrics
from dbclust.algorithms.neighbors.queries import nearest_rows
from dbclust.algorithms.neighbors.search import nearest_search
from dbclust.algorithms.neighbors.tree import LEAF, STACK_SIZE, build_tree
from dbclust.algorithms.primitives.points import Points
from tests.algorithms.density_definitions import reduced_matrix

FLAT_METRICS = [metrics.EUCLIDEAN, metrics.MANHATTAN, metrics.CHEBYSHEV]


def within_groups(points):
    group = np.repeat(np.arange(len(points.bounds) - 1), np.diff(points.bounds))
    reduced = reduced_matrix(points)
    return np.where(group[:, None] == group, reduced, np.inf)


def random_points(seed, metric):
    rng = np.random.default_rng(seed)
    shape = (400, [1, 2, 3, 9][seed % 4])
    values = rng.integers(0, 6, shape) if seed % 3 == 0 else rng.standard_cauchy(shape)
    return Points.of(values, metric=metric)._replace(bounds=np.array([0, 3, 100, 400]))


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).normal(size=(70_000, 3)),
        np.zeros((40_000, 2)),
        np.repeat(2.0 ** np.arange(-500, 500), 20)[:, None],
        np.array([[-1e308], [1e308], [5e-324], [0.0]] * 50),
    ],
    ids=["normal", "equal", "exponential", "extreme"],
)
def test_nodes_divide_the_points_and_boxes_are_tight(values):
    tree = build_tree(Points.of(values))
    assert np.array_equal(np.sort(tree.rows), np.arange(len(values)))
    assert np.array_equal(tree.values, values[tree.rows])
    assert np.array_equal(tree.columns[:, : len(values)].T, tree.values)
    depth = np.zeros(len(tree.right), int)
    for node, right in enumerate(tree.right):
        inside = tree.values[tree.start[node] : tree.stop[node]]
        assert np.array_equal([tree.low[node], tree.high[node]], [inside.min(0), inside.max(0)])
        assert (right == LEAF) == (len(inside) <= 32)
        if right != LEAF:
            assert tree.start[node] == tree.start[node + 1] < tree.stop[node + 1] == tree.start[right]
            assert tree.stop[right] == tree.stop[node]
            depth[[node + 1, right]] = depth[node] + 1
    assert depth.max() < STACK_SIZE - 1


@pytest.mark.parametrize("metric", FLAT_METRICS)
@pytest.mark.parametrize("seed", range(6))
def test_k_nearest_with_ties_to_the_earlier_row(seed, metric):
    points = random_points(seed, metric)
    search = nearest_search(points)
    reduced = within_groups(points)[search.rows]
    rows = np.argsort(reduced, axis=1, kind="stable")[:, :7]
    expected = np.take_along_axis(reduced, rows, axis=1)
    found = search.k_nearest(7)
    assert np.array_equal(found.reduced, expected)
    assert np.array_equal(np.append(search.rows, -1)[found.positions], np.where(expected < np.inf, rows, -1))


@pytest.mark.parametrize("limit", [np.inf, 2.0])
@pytest.mark.parametrize("choices", [[1], [1, 2, 7], [0, 0.25, 3]])
@pytest.mark.parametrize("min_weight", [1, 5, 90])
def test_core_distances(min_weight, choices, limit):
    for seed in range(4):
        weights = np.random.default_rng(seed).choice(choices, 400).astype(float)
        points = random_points(seed, FLAT_METRICS[seed % 3])._replace(weights=weights)
        reduced = within_groups(points)
        order = np.argsort(reduced, axis=1)
        reduced = np.take_along_axis(reduced, order, axis=1)
        enough = (np.cumsum(weights[order], axis=1) >= min_weight) & (reduced <= limit)
        search = nearest_search(points)
        expected = np.where(enough, reduced, np.inf).min(axis=1)
        assert np.array_equal(search.core_distances(min_weight, limit), expected[search.rows])


@pytest.mark.parametrize("metric", FLAT_METRICS)
def test_nearest_rows_within_a_limit(metric):
    rng = np.random.default_rng(1)
    stored, queries = rng.integers(0, 40, (200, 2)), rng.integers(-5, 45, (500, 2))
    reduced = reduced_matrix(Points.of(np.vstack([queries, stored]), metric=metric))[:500, 500:]
    search = nearest_search(Points.of(stored, metric=metric))
    rows, least = nearest_rows(search, Points.of(queries, metric=metric), limit=2)
    assert np.array_equal(rows, np.where(reduced.min(1) <= 2, reduced.argmin(1), -1))
    assert np.array_equal(least, np.where(reduced.min(1) <= 2, reduced.min(1), np.inf))


def test_an_empty_tree_has_no_neighbours():
    rows, _ = nearest_rows(nearest_search(Points.of(np.empty((0, 2)))), Points.of([[1, 2]]))
    assert rows.tolist() == [-1]
