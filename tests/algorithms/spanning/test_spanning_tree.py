import numpy as np
import pytest

from dbclust import runtime
from dbclust.algorithms.neighbors.nearest.by_products import NearestByProducts
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.spanning.rounds import neighborhoods, reachability_forest, spanning_tree
from tests.algorithms.density_definitions import (
    awkward_points,
    core_distances,
    in_groups,
    reduced_matrix,
    use_small_blocks,
    wide_points,
)


def kruskal(lengths, core, limit=np.inf):
    first, second = np.triu_indices(len(core), 1)
    heights = np.maximum(lengths[first, second], np.maximum(core[first], core[second]))
    component, edges = list(range(len(core))), set()
    for edge in np.lexsort((second, first, lengths[first, second], heights)).tolist():
        one, other = component[first[edge]], component[second[edge]]
        if one != other and heights[edge] <= limit and np.isfinite(heights[edge]):
            component = [one if label == other else label for label in component]
            edges.add((first[edge], second[edge], heights[edge]))
    return edges


def as_set(first, second, heights):
    edges = set(zip(np.minimum(first, second), np.maximum(first, second), heights, strict=True))
    assert len(edges) == len(heights)
    return edges


@pytest.mark.parametrize("seed", range(45))
def test_the_tree_is_kruskals_with_ties_by_row(seed):
    points = awkward_points(seed)
    assert as_set(*spanning_tree(points)) == kruskal(reduced_matrix(points), np.zeros(len(points.values)))


def check_forest(points, min_pts, limited):
    lengths = reduced_matrix(points)
    limit = np.quantile(lengths, 0.1, method="lower") if limited else np.inf
    core = core_distances(lengths, points.weights, min_pts)
    around = neighborhoods(points, min_pts, limit)
    rows, edges = around.search.rows, reachability_forest(around)
    assert np.array_equal(around.core, np.where(core <= limit, core, np.inf)[rows])
    assert as_set(rows[edges.first], rows[edges.second], edges.heights) == kruskal(lengths, core, limit)
    return around


@pytest.mark.parametrize("seed", range(100))
def test_core_distances_and_a_limit(seed):
    check_forest(awkward_points(seed), (2, 3, 5, 11, 40, 70, 100, 4, 65, 7, 20)[seed % 11], seed % 2)


@pytest.mark.parametrize("seed", range(20))
def test_floors_under_whole_leaves_change_no_edge(seed, monkeypatch):
    group = awkward_points(seed, most=2500)
    points = in_groups([group, Points.of(group.values[:0]), group])
    min_pts, limit = (1, 4, 9)[seed % 3], (np.inf, 40.0)[seed % 4 == 3]
    forests = []
    for least in (1, np.inf):
        monkeypatch.setattr("dbclust.algorithms.neighbors.nearest.by_tree._LEAST_ROWS_FOR_LEAVES", least)
        monkeypatch.setattr("dbclust.algorithms.neighbors.nearest.by_tree._LEAST_MEAN_SIZE", least)
        forests.append(as_set(*reachability_forest(neighborhoods(points, min_pts, limit))))
    assert forests[0] == forests[1]


@pytest.mark.parametrize("seed", range(24))
def test_products_give_the_same_edges(seed, monkeypatch):
    use_small_blocks(monkeypatch)
    points = wide_points(seed)
    around = check_forest(points, (1, 5, 25, 130)[seed % 4], seed >= 12)
    assert isinstance(around.search, NearestByProducts)
    twice = spanning_tree(in_groups([points, points]))
    assert sorted(twice.heights) == sorted([*spanning_tree(points).heights] * 2)


def test_each_group_has_its_own_tree():
    random = np.random.default_rng(0)
    groups = [Points.of(random.normal(size=(size, 2))) for size in (1, 200, 2, 1, 90)]
    points = in_groups(groups)
    expected = {
        (first + start, second + start, height)
        for group, start in zip(groups, points.bounds, strict=False)
        for first, second, height in as_set(*spanning_tree(group))
    }
    assert as_set(*spanning_tree(points)) == expected


def test_threads_change_no_edge_of_a_lattice():
    points = Points.of(np.argwhere(np.random.default_rng(0).random((400, 400)) < 0.3))
    trees = []
    for threads in (1, 4):
        with runtime.running(runtime.Job(threads=threads)):
            trees.append(np.array(spanning_tree(points)))
    assert trees[0].shape == (3, len(points.values) - 1)
    assert np.array_equal(*trees)
