import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

from dbclust.algorithms.primitives.merge_tree import Edges, by_height, components, merges_of


def edges_of(first, second, heights):
    return Edges(np.array(first, np.int64), np.array(second, np.int64), np.array(heights, float))


def test_a_spanning_tree_gives_scipys_single_linkage():
    values = np.random.default_rng(0).normal(size=(200, 3))
    tree = minimum_spanning_tree(squareform(pdist(values))).tocoo()
    merges = merges_of(by_height(edges_of(tree.row, tree.col, tree.data)), np.ones(200))
    np.testing.assert_array_equal(np.column_stack(merges), linkage(values))


def test_equal_heights_go_by_their_ends_and_sizes_are_weights():
    edges = by_height(edges_of([3, 2, 1], [2, 1, 0], [1, 1, 1]))
    assert edges.first.tolist() == [0, 1, 2]
    assert merges_of(edges, np.array([1, 2, 0, 0.5])).sizes.tolist() == [3, 3, 3.5]


def test_components_are_named_by_their_first_points():
    edges = edges_of([2, 0, 1], [3, 1, 2], [1, 2, 5])
    found = [components(edges.take(slice(count)), 4).tolist() for count in range(4)]
    assert found == [[0, 1, 2, 3], [0, 1, 2, 2], [0, 0, 2, 2], [0, 0, 0, 0]]
