import numpy as np
import pytest

from dbclust import runtime
from dbclust.algorithms.neighbors.nearest import k_nearest
from dbclust.algorithms.neighbors.tree import build_tree
from dbclust.algorithms.points import Points
from dbclust.algorithms.spanning_tree import reachability_forest, spanning_tree
from tests.density_definitions import awkward_points, core_distances, in_groups, reduced_matrix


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


@pytest.mark.parametrize("seed", range(60))
def test_core_distances_and_a_limit(seed):
    points = awkward_points(seed)
    lengths = reduced_matrix(points)
    core = core_distances(lengths, points.weights, 2 + seed % 11)
    limit = np.quantile(lengths, 0.1, method="lower") if seed % 2 else np.inf
    tree = build_tree(points, leaf_size=4)
    edges = reachability_forest(tree, k_nearest(tree, 1 + seed % 7, limit=limit), core[tree.rows], limit)
    found = as_set(tree.rows[edges.first], tree.rows[edges.second], edges.heights)
    assert found == kruskal(lengths, core, limit)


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
