import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dbclust import runtime
from dbclust.algorithms.leiden.communities import communities
from dbclust.algorithms.leiden.graph import aggregate, partition_of, undirected_graph


def graph_of(count, left, right, strengths=None):
    left, right = np.array(left, np.int32), np.array(right, np.int32)
    strengths = np.ones(len(left)) if strengths is None else strengths
    kept = left != right
    return undirected_graph(count, left[kept], right[kept], strengths[kept])


def random_graph(seed, count, edges):
    rng = np.random.default_rng(seed)
    return graph_of(count, *rng.integers(count, size=(2, edges)), rng.exponential(size=edges))


def planted(count, size, degree, mixing):
    rng = np.random.default_rng(0)
    left = np.arange(count).repeat(degree)
    inside = left // size * size + rng.integers(size, size=len(left))
    return graph_of(count, left, np.where(rng.random(len(left)) < mixing, rng.permutation(left), inside))


def matrix_of(graph):
    count = len(graph.volumes)
    return sparse.csr_array((graph.strengths, graph.targets, graph.offsets), (count, count), copy=True)


def modularity(graph, labels, resolution=1.0):
    adjacency = matrix_of(graph).toarray()
    degrees = adjacency.sum(axis=1)
    expected = resolution * np.outer(degrees, degrees) / degrees.sum()
    return (adjacency - expected)[labels[:, None] == labels].sum() / degrees.sum()


def assert_connected(graph, labels):
    edges = matrix_of(graph).tocoo()
    inside = labels[edges.row] == labels[edges.col]
    within = sparse.coo_array((edges.data[inside], (edges.row[inside], edges.col[inside])), edges.shape)
    assert connected_components(within)[0] == len(set(labels)) == labels.max() + 1


def all_partitions(count):
    found = [[0]]
    for _ in range(count - 1):
        found = [[*labels, label] for labels in found for label in range(max(labels) + 2)]
    return np.array(found)


@pytest.mark.parametrize("resolution", [0.3, 1.0, 4.0])
@pytest.mark.parametrize("seed", range(6))
def test_communities_are_connected_and_no_two_gain_by_merging(seed, resolution):
    graph = random_graph(seed, 120, 100 + 80 * seed)
    labels = communities(graph, resolution)
    assert_connected(graph, labels)
    quality = modularity(graph, labels, resolution)
    for one, other in itertools.combinations(range(min(labels.max() + 1, 10)), 2):
        assert modularity(graph, np.where(labels == one, other, labels), resolution) <= quality + 1e-9


def test_small_graphs_come_close_to_the_best_of_all_partitions():
    every, gaps = all_partitions(7), []
    for seed in range(30):
        graph = random_graph(seed, 7, 12)
        adjacency = matrix_of(graph).toarray() / graph.volumes.sum()
        gains = adjacency - np.outer(adjacency.sum(axis=0), adjacency.sum(axis=0))
        best = ((every[:, :, None] == every[:, None, :]) * gains).sum(axis=(1, 2)).max()
        gaps.append(best - modularity(graph, communities(graph)))
    assert np.median(gaps) < 1e-12 and np.mean(gaps) < 0.003


def test_planted_communities_are_found_with_any_number_of_threads():
    graph = planted(30_000, 300, 10, 0.3)
    found = []
    for threads in (1, 3):
        with runtime.running(runtime.Job(threads=threads)):
            found.append(communities(planted(30_000, 300, 10, 0.3)))
    assert np.array_equal(*found)
    assert_connected(graph, found[0])
    assert (found[0] == np.median(found[0].reshape(100, -1), axis=1).repeat(300)).mean() > 0.995
    assert found[0].max() == 99


@pytest.mark.parametrize("k", [1, 2, 5, 12, 13, 40, 239, 240, 500])
def test_exactly_k_connected_communities(k):
    graph = planted(240, 20, 6, 0.1)
    labels = communities(graph, k=k)
    assert labels.max() + 1 == min(k, 240)
    assert_connected(graph, labels)


def test_more_components_than_k_stay_apart():
    graph = graph_of(8, [0, 1, 3, 6], [1, 2, 4, 7])
    labels = communities(graph, k=2)
    assert labels.tolist() == [0, 0, 0, 1, 1, 2, 3, 3]


@pytest.mark.parametrize("count", [1, 3])
def test_nodes_without_edges_stand_alone(count):
    assert communities(graph_of(count, [], [])).tolist() == list(range(count))


def test_aggregation_adds_up_edges_and_volumes():
    graph = random_graph(0, 50, 300)
    parts = partition_of(np.arange(50, dtype=np.int32) % 7, np.arange(50, dtype=np.int32))
    member = np.eye(7)[parts.labels]
    expected = member.T @ matrix_of(graph).toarray() @ member
    merged = aggregate(graph, parts)
    assert np.allclose(merged.volumes, expected.sum(axis=1))
    assert np.allclose(matrix_of(merged).toarray(), expected - np.diag(np.diag(expected)))
