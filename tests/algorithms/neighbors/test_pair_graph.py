"""The search and the methods on a graph, against their definitions on a matrix that is infinite for absent pairs."""

import itertools

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from dbclust.algorithms.dbscan.over_pairs import dbscan_over_graph
from dbclust.algorithms.distances.metrics import MANHATTAN
from dbclust.algorithms.hdbscan.over_pairs import hdbscan_over_graph
from dbclust.algorithms.hierarchy.over_pairs import agnes_over_graph
from dbclust.algorithms.neighbors.by_graph import GraphSearch
from dbclust.algorithms.neighbors.interface import Pairs
from dbclust.algorithms.neighbors.pair_graph import graph_of, subgraph
from dbclust.algorithms.primitives.points import Points
from tests.algorithms.density_definitions import core_distances, partition
from tests.algorithms.hdbscan.test_hdbscan import by_definition


def known_pairs(seed, least_weight=1):
    """Points, their graph and its matrix. Pairs repeat, come either way round, and tie under odd seeds."""
    random = np.random.default_rng(seed)
    count = random.integers(1, 50)
    first, second = random.integers(0, count, (2, random.integers(0, count * (2, 8, 60)[seed % 3])))
    if seed % 5 < 2:
        second = np.minimum(first // 8 * 8 + second % 8, count - 1)
    distances = random.integers(1, 7, len(first)) / 6 if seed % 2 else random.random(len(first))
    matrix = np.full((count, count), np.inf)
    np.minimum.at(matrix, (np.r_[first, second], np.r_[second, first]), np.r_[distances, distances])
    np.fill_diagonal(matrix, 0)
    weights = random.integers(least_weight, 4, count) if seed % 4 == 0 else np.ones(count)
    weights[0] = 1
    points = Points.of(np.arange(count)[:, None], weights, MANHATTAN)
    return points, graph_of(Pairs(first, second, distances), count), matrix


def as_matrix(graph):
    matrix = np.where(np.eye(len(graph.starts) - 1), 0, np.inf)
    rows, neighbors, values = graph.pairs()
    assert (np.diff(rows * len(matrix) + neighbors) > 0).all() and (rows != neighbors).all()
    matrix[rows, neighbors] = values
    return matrix


@pytest.mark.parametrize("seed", range(30))
def test_the_search_answers_as_the_matrix_does(seed):
    points, graph, matrix = known_pairs(seed)
    kept = np.arange(len(matrix)) % 3 != 1
    assert np.array_equal(as_matrix(graph), matrix)
    assert np.array_equal(as_matrix(subgraph(graph, kept)), matrix[np.ix_(kept, kept)])
    search = GraphSearch(points, graph)
    assert np.array_equal(search.core_distances(4), core_distances(matrix, points.weights, 4))
    within = np.c_[np.where(matrix <= 0.5, matrix, np.inf), np.full((len(matrix), 4), np.inf)]
    nearest, reduced = np.argsort(within, axis=1, kind="stable")[:, :4], np.sort(within, axis=1)[:, :4]
    found = search.k_nearest(4, 0.5)
    assert np.array_equal(found.reduced, reduced)
    assert np.array_equal(found.positions, np.where(reduced < np.inf, nearest, -1))


@pytest.mark.parametrize("seed", range(60))
def test_dbscan(seed):
    points, graph, matrix = known_pairs(seed, least_weight=0)
    eps, min_pts = (1 / 6, 0.5)[seed // 2 % 2], 1 + seed % 7
    is_near = matrix <= eps
    core = (is_near @ points.weights >= min_pts) & (points.weights > 0)
    parts = connected_components(is_near & core & core[:, None])[1]
    to_core = np.where(is_near & core, matrix, np.inf)
    labels = np.where(to_core.min(axis=1) < np.inf, parts[to_core.argmin(axis=1)], -1)
    found = dbscan_over_graph(points, graph, eps, min_pts)
    assert partition(found.labels) == partition(labels)
    assert np.array_equal(found.columns["role"], np.select([core, labels >= 0], [0, 1], 2))


@pytest.mark.parametrize("seed", range(60))
def test_hdbscan(seed):
    points, graph, matrix = known_pairs(seed)
    min_cluster_size, min_pts = 2 + seed % 4, (1, 3, 5, 2)[seed // 3 % 4]
    found = hdbscan_over_graph(points, graph, min_cluster_size, min_pts)
    labels, strength = by_definition(points, min_cluster_size, min_pts, distances=matrix)
    assert partition(found.labels) == partition(labels)
    assert found.columns["strength"] == pytest.approx(strength)


def merged_by_definition(matrix, linkage, k, cut):
    """Equal distances go by the earlier row, and then by the later."""
    clusters, pick = [[row] for row in range(len(matrix))], {"single": min, "complete": max}[linkage]

    def height(two):
        return pick((matrix[a, b], min(a, b), max(a, b)) for a, b in itertools.product(*two))

    while len(clusters) > k and height(two := min(itertools.combinations(clusters, 2), key=height))[0] <= cut:
        clusters = [cluster for cluster in clusters if cluster not in two] + [two[0] + two[1]]
    return [next(n for n, cluster in enumerate(clusters) if row in cluster) for row in range(len(matrix))]


@pytest.mark.parametrize("linkage", ["single", "complete"])
@pytest.mark.parametrize("seed", range(30))
def test_agnes(seed, linkage):
    points, graph, matrix = known_pairs(seed)
    for k, cut in ((None, 0.5), (1 + seed // 2, None)):
        labels = merged_by_definition(matrix, linkage, k or 1, cut or 1)
        assert partition(agnes_over_graph(points, graph, k, linkage, cut).labels) == partition(labels)
