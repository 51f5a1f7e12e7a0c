import numpy as np
import pytest

from dbclust.algorithms.hierarchy import diana
from dbclust.algorithms.hierarchy.clusters import linkage_edges
from dbclust.algorithms.primitives.points import Points
from tests.helpers import METRICS, blobs, call, distance_matrix, run_on, same_partition


def splinter(distances, weights, members):
    rest, group = list(members), []
    while len(rest) > 1:
        own = np.minimum(weights[rest], 1)
        gains = distances[np.ix_(rest, rest)] @ weights[rest] / (weights[rest].sum() - own)
        if group:
            gains -= distances[np.ix_(rest, group)] @ weights[group] / weights[group].sum()
            if gains.max() <= 0:
                break
        group.append(rest.pop(gains.argmax()))
    return sorted(group), rest


def by_definition(distances, weights, k):
    """The labels at k clusters, and the diameters of those that were split."""
    clusters, heights = [list(range(len(distances)))], []
    while len(clusters) < k:
        diameters = [distances[np.ix_(members, members)].max() for members in clusters]
        heights.append(max(diameters))
        clusters += splinter(distances, weights, clusters.pop(np.argmax(diameters)))
    labels = np.empty(len(distances), int)
    for label, members in enumerate(clusters):
        labels[members] = label
    return labels, heights


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("weighted", [False, True])
def test_equals_the_definition(con, metric, weighted):
    values = blobs(300, seed=5) * 20
    weights = np.random.default_rng(0).choice([0.25, 1, 4], 300) if weighted else np.ones(300)
    labels, heights = by_definition(distance_matrix(values, metric), weights, 12)
    assert same_partition(run_on(con, "diana", values, weights, k=12, metric=metric)["cluster"], labels)
    found = run_on(con, "diana", values, weights, cut=heights[-1] * (1 - 1e-9), metric=metric)
    assert same_partition(found["cluster"], labels)


@pytest.mark.parametrize("dimensions", [1, 3, 30])
def test_the_whole_tree_with_heavy_tails_and_in_many_calls(monkeypatch, dimensions):
    monkeypatch.setattr(diana, "_WORK_A_CALL", 20_000)
    values = np.random.default_rng(dimensions).standard_cauchy((200, dimensions))
    values[:2] = [[1e17], [-1e12]]
    _, heights = by_definition(distance_matrix(values), np.ones(200), 200)
    np.testing.assert_allclose(linkage_edges(Points.of(values), "diana").heights[::-1], heights, rtol=1e-12)


@pytest.mark.parametrize("name", ["lsun", "hepta", "atom", "wine"])
def test_labels_and_heights_equal_rs(con, shared_data, name):
    source = str(shared_data / f"{name}.parquet")
    features = [column for column in con.read_parquet(source).columns if column.startswith("x")]
    labels, heights = (
        con.read_parquet(str(shared_data / "expected" / f"diana_{name}_{part}.parquet")).fetchnumpy()
        for part in ("labels", "heights")
    )
    for k in range(2, 7):
        assert same_partition(call(con, "diana", source, k=k, columns=features)["cluster"], labels[f"k{k}"])
    found = call(con, "dendrogram", source, linkage="diana", columns=features)["height"]
    np.testing.assert_allclose(found[: len(heights["height"])][::-1], heights["height"], rtol=1e-12)


def test_small_cases(con):
    def labels(values, weights=None, **options):
        return run_on(con, "diana", values, weights, **options)["cluster"]

    assert labels([1, 1, 1, 9, 9], k=3) == labels([1, 1, 1, 9, 9], cut=0) == [0, 0, 0, 1, 1]
    assert labels([7], k=2) == [0]
    assert labels([0, 2, 10], k=1) == labels([0, 2, 10], cut=10) == [0, 0, 0]
    assert labels([0, 2, 10], cut=2) == [0, 0, 1]
    assert labels(1.7e9 + np.array([0, 0.25, 10, 10.25, 20, 20.25]), cut=0.5) == [0, 0, 1, 1, 2, 2]
    assert labels([0, 4, 1000], [1, 1, 0], k=2) == [0, 1, 1]


def test_of_equally_wide_clusters_the_one_with_the_smallest_member_splits_first(con):
    assert run_on(con, "diana", [11, 10, 1, 0], k=3)["cluster"] == [0, 0, 2, 1]
