import duckdb
import numpy as np
import pytest
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from dbclust.algorithms.mst.method import mst_clusters, mst_partitions
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.sorting import distinct_points
from dbclust.runtime.errors import DataError
from tests.algorithms.density_definitions import (
    awkward_points,
    check_groups_are_apart,
    core_distances,
    partition,
    reduced_matrix,
)
from tests.helpers import blobs, run_on, same_partition


def spanning_edges(points, min_pts):
    """Kruskal's, as (height, smaller row, larger row)."""
    lengths = reduced_matrix(points)
    core = np.nan_to_num(core_distances(lengths, points.weights, min_pts), posinf=0)
    heights = np.maximum(lengths, np.maximum.outer(core, core))
    first, second = np.triu_indices(len(core), 1)
    part, edges = np.arange(len(core)), []
    for pair in np.lexsort((second, first, lengths[first, second], heights[first, second])):
        one, other = first[pair], second[pair]
        if part[one] != part[other]:
            part[part == part[one]] = part[other]
            edges.append((heights[one, other], one, other))
    return edges


def parts(edges, count):
    ends = np.array([edge[1:] for edge in edges], int).reshape(-1, 2).T
    return connected_components(coo_matrix((np.ones(len(edges)), ends), (count, count)), directed=False)[1]


def by_definition(points, k, min_pts, min_size):
    kept, count = spanning_edges(points, min_pts), len(points.values)
    for edge in sorted(kept, key=lambda edge: (-edge[0], *edge[1:])):
        rest = [other for other in kept if other != edge]
        if count - len(kept) < k and np.bincount(parts(rest, count), points.weights).min() >= min_size:
            kept = rest
    return parts(kept, count)


@pytest.mark.parametrize("seed", range(40))
def test_the_highest_edges_that_leave_min_size_are_cut(seed):
    points, k, min_pts, min_size = awkward_points(seed, most=70), 1 + seed % 5, 1 + seed % 6, seed % 8
    expected, k = by_definition(points, k, min_pts, min_size), min(k, len(points.values))
    try:
        labels = mst_clusters(points, k, min_pts, min_size).labels
    except DataError:
        assert len(set(expected)) < k
        return
    assert len(set(labels)) == k
    if len(set(expected)) == k:
        assert same_partition(labels, expected)


@pytest.mark.parametrize("seed", range(25))
def test_there_are_exactly_k_clusters(seed):
    points, ks = awkward_points(seed), [1, 2, 7, 60, 500]
    points.weights[0] *= 1 + 10_000 * (seed % 2)
    for k, labels in zip(ks, mst_partitions(points, ks), strict=True):
        assert len(set(labels)) == min(k, len(labels))
        assert partition(labels) == partition(mst_clusters(points, k).labels)


def test_min_size_is_met_where_the_highest_edge_would_leave_no_room(con):
    line = np.r_[np.arange(15), 100 + np.arange(15)]
    assert np.bincount(run_on(con, "mst_clusters", line, k=3, min_size=10)["cluster"]).tolist() == [10] * 3
    with pytest.raises(duckdb.Error, match="30 rows cannot be cut into 3 clusters of min_size := 11"):
        run_on(con, "mst_clusters", line, k=3, min_size=11)


def test_strays_make_no_cluster(con):
    random = np.random.default_rng(0)
    turns, radii = random.uniform(0, 2 * np.pi, 150_000), np.repeat([1, 2], 75_000)
    rings = (radii + random.normal(0, 0.05, 150_000))[:, None] * np.c_[np.cos(turns), np.sin(turns)]
    strays = np.r_[random.normal(50, 0.1, (200, 2)), random.uniform(-900, 900, (30, 2))]
    labels = run_on(con, "mst_clusters", np.r_[rings, strays], k=2)["cluster"]
    assert same_partition(labels[:150_000], radii)


def test_clusters_may_be_of_very_uneven_sizes(con):
    truth = np.repeat([0, 1, 2], [3000, 150, 100])
    values = np.random.default_rng(0).normal(size=(len(truth), 2)) + 15 * truth[:, None]
    assert run_on(con, "mst_clusters", values, k=3)["cluster"] == truth.tolist()


def test_groups_are_apart():
    check_groups_are_apart(mst_clusters, k=3)


def test_weightless_rows_have_no_pull():
    points = distinct_points(Points.of(blobs(900), np.arange(900) % 3)).points
    kept = points.weights > 0
    labels = mst_clusters(points, 4).labels
    assert same_partition(
        labels[kept], mst_clusters(Points.of(points.values[kept], points.weights[kept]), 4).labels
    )
    assert set(labels[~kept]) <= set(labels[kept])
