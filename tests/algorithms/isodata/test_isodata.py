import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.algorithms.center_definitions import features_of
from tests.helpers import run_on, same_partition


def groups_at(*centers, rows=30, spread=0.1):
    offsets = np.linspace(-spread, spread, rows)
    return np.concatenate([center + offsets for center in centers])


def count(con, values, **options):
    return len(set(run_on(con, "isodata", values, **options)["cluster"]))


def test_the_textbook_example(con, shared_data):
    path = shared_data / "expected" / "isodata_8_points.parquet"
    options = {"k": 2, "min_size": 1, "max_std": 1, "min_distance": 4, "max_iter": 4, "init": [[0, 0]]}
    for max_merges in (0, 1):
        found = run_on(con, "isodata", features_of(path), **options, max_merges=max_merges)
        assert same_partition(found["cluster"], pq.read_table(path)["label"].to_pylist())


@pytest.mark.parametrize(
    ("name", "k"),
    [("s1", 15), ("s1", 9), ("s1", 18), ("hepta", 7), ("hepta", 4), ("hepta", 10), ("unbalance", 8)],
)
def test_k_alone_finds_the_published_groups(con, shared_data, name, k):
    path = shared_data / f"{name}.parquet"
    labels, truth = (
        run_on(con, "isodata", features_of(path), k=k)["cluster"],
        pq.read_table(path)["label"].to_pylist(),
    )
    assert len(set(labels)) == len(set(truth))
    assert adjusted_rand_score(labels, truth) > 0.98


def test_wide_clusters_split(con):
    values = groups_at(0, 10, 100, 200)
    assert count(con, values, k=3, max_std=6, min_distance=0) == 3
    assert count(con, values, k=3, max_std=4, min_distance=0) == 4


def test_close_clusters_merge(con):
    values = groups_at(0, 10, 100, 200)
    assert count(con, values, k=4, max_std=50, min_distance=9) == 4
    assert count(con, values, k=4, max_std=50, min_distance=11) == 3
    assert count(con, values, k=4, max_std=50, min_distance=11, max_merges=0) == 4


def test_small_clusters_are_discarded(con):
    values = np.append(groups_at(0, 10), [14, 14.1])
    assert count(con, values, k=3, max_std=5, min_distance=0, min_size=2) == 3
    assert count(con, values, k=3, max_std=5, min_distance=0, min_size=3) == 2


@pytest.mark.parametrize("max_iter", [1, 2, 30])
@pytest.mark.parametrize(
    "options",
    [
        {"max_std": 0, "min_distance": 0},
        {"min_distance": 1e6},
        {"min_size": 1e6},
        {"max_std": 1e6, "init": [0]},
    ],
)
def test_the_count_stays_between_half_and_twice_k(con, options, max_iter):
    values = np.random.default_rng(0).exponential(size=400)
    assert 4 <= count(con, values, k=7, max_iter=max_iter, **options) <= 14


def test_limits_are_metres_under_haversine(con):
    values = np.column_stack([groups_at(0, 0.01, 1, 2, spread=1e-4), np.zeros(120)])
    for min_distance, clusters in ((1000, 4), (1200, 3)):
        assert (
            count(con, values, k=4, metric="haversine", max_std=5000, min_distance=min_distance) == clusters
        )


def test_too_many_given_centres_are_refused(con):
    with pytest.raises(duckdb.Error, match="init lists 3 centres, but k := 1 allows at most 2"):
        count(con, [0, 1, 2], k=1, init=[0, 1, 2])
