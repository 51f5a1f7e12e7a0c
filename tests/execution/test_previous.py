"""`previous` changes the numbers and nothing else, in memory and in blocks."""

from collections import Counter
from itertools import permutations

import duckdb
import numpy as np
import pytest

from dbclust.execution.out_of_core import sizes
from tests.execution.test_blocks import both_ways
from tests.helpers import blobs, call, make_table

OLD = [3, 4, 8, 11, 20]


def labels(con, method="dbscan", source="t", **options):
    return call(con, method, source, **options)["cluster"]


def clumps(con, *rows):
    """Each row is a place on a line and an old number, and perhaps a weight and a group."""
    padded = [(*row, *(1, "a")[len(row) - 2 :]) for row in rows]
    con.execute("CREATE OR REPLACE TABLE t (x DOUBLE, old DOUBLE, w DOUBLE, g VARCHAR)")
    con.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", padded)
    return {"eps": 1, "min_pts": 1, "previous": "old", "weight": "w", "partition_by": "g"}


@pytest.mark.parametrize("seed", range(8))
def test_no_numbering_keeps_more_weight(con, seed):
    random = np.random.default_rng(seed)
    old, weights = random.choice([-1, *OLD], 40), random.integers(0, 9, 40) / 4
    make_table(con, blobs(40, seed=seed), old=old, w=weights)
    plain = labels(con, "kmeans", k=5, weight="w", exclude="old")
    kept = labels(con, "kmeans", k=5, weight="w", previous="old")
    best = max(weights[np.array(order)[plain] == old].sum() for order in permutations(OLD))
    assert weights[kept == old].sum() == best


def test_new_clusters_come_above_every_old_number_of_their_group(con):
    rows = [
        (0, 2),
        (10, None),
        (20, -1),
        (20, -1),
        (None, 6),
        (0, 0, 1, "b"),
        (10, None, 1, "b"),
        (5, None, 1, "c"),
    ]
    options = clumps(con, *rows)
    assert labels(con, **options) == [2, 8, 7, 7, None, 0, 1, 0]
    assert labels(con, **options, next_number=5) == [2, 8, 7, 7, None, 0, 5, 5]


def test_weight_decides_and_a_row_without_any_has_no_say(con):
    options = clumps(con, (0, 1), (0, 1), (0, 2, 3), (10, 5, 0), (10, None))
    assert labels(con, **options) == [2, 2, 2, 6, 6]


@pytest.mark.parametrize("value", [1.5, -2, 2**31, float("inf")])
def test_what_is_no_number_of_a_cluster_is_refused(con, value):
    with pytest.raises(duckdb.Error, match=r"previous names 'old', which holds .* Name a column of labels"):
        labels(con, **clumps(con, (0, 1), (None, value)))


def test_misuse_is_refused(con):
    options = clumps(con, (0, 1), (5, 2))
    with pytest.raises(duckdb.Error, match="cannot be a feature too"):
        labels(con, **options, columns=["x", "old"])
    with pytest.raises(duckdb.Error, match="next_number goes with previous"):
        labels(con, eps=1, next_number=3)


@pytest.mark.parametrize("partition_by", [None, "g"])
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("dbscan", {"eps": 0.05, "min_pts": 3}),
        ("dbscan", {"eps": 2.0, "min_pts": 3}),
        ("kmeans", {"k": 6}),
        ("gaussian_mixture", {"k": 3, "covariance": "full", "probabilities": True}),
    ],
)
def test_blocks_give_the_numbers_that_memory_gives(con, method, options, partition_by):
    random, values = np.random.default_rng(0), blobs(1_500)
    old = (np.abs(values[:, 0]) * 4).round() + random.integers(-1, 2, 1_500)
    groups = np.where(np.arange(1_500) < 1_000, 0, random.integers(1, 12, 1_500))
    values[::97], old[::97], old[::13] = np.nan, 200 + np.arange(16), np.nan
    make_table(con, values, old=old, g=groups, w=random.integers(0, 4, 1_500))
    options = options | {"columns": ["x0", "x1"], "weight": "w", "partition_by": partition_by}
    found = both_ways(con, method, previous="old", **options)
    assert len({number for number in found["cluster"] if number is not None and 0 <= number < 200}) > 0

    if "cluster_probabilities" in found:
        for number, own, each in zip(*found.values(), strict=True):
            assert number is each is None or (each[number] == own and sum(each) == pytest.approx(1))


def test_a_list_too_long_to_hold_is_refused(con):
    make_table(con, blobs(200), old=np.full(200, 2_000_000_000))
    with pytest.raises(duckdb.Error, match="leave the list out"):
        labels(con, "gaussian_mixture", k=2, probabilities=True, previous="old")


@pytest.mark.parametrize("limits", [None, sizes.Sizes(100_000, 30_000, 30_000)])
def test_many_clusters_on_many_threads(con, monkeypatch, limits):
    if limits:
        monkeypatch.setattr(sizes, "for_width", lambda width: limits)
    con.execute(
        "CREATE OR REPLACE TABLE t AS SELECT i // 3 * 10.0 + i % 3 AS x, "
        "CASE WHEN i % 3 = 0 THEN i // 3 ELSE i // 3 * 7 % 50_000 END AS old FROM range(150_000) AS r(i)"
    )
    assert labels(con, eps=1, min_pts=1, previous="old") == (np.arange(150_000) // 3 * 7 % 50_000).tolist()


def test_a_grid_index_older_than_the_labels_still_serves(con):
    make_table(con, blobs(300), cluster=np.zeros(300, int))
    con.execute("CREATE OR REPLACE TABLE grid AS FROM grid_index('t', 0.3); UPDATE t SET cluster = 7")
    found = labels(con, eps=0.3, previous="cluster", index="grid")
    assert found == labels(con, eps=0.3, previous="cluster")
    assert Counter(found).most_common(1)[0][0] == 7


def test_a_report_does_not_take_the_old_numbers_for_a_feature(con):
    make_table(con, blobs(300), old=np.arange(300) % 5)
    scores = call(con, "cluster_scores", "FROM kmeans('t', 3, previous := 'old')")
    assert scores["features"] == [["x0", "x1"]]


@pytest.mark.parametrize("key", ["id", "name"])
def test_clusters_of_given_pairs_keep_their_numbers(con, key):
    con.execute("""CREATE OR REPLACE TABLE t AS SELECT *, 'n' || id AS name
        FROM (VALUES (3, 4, 'a'), (2, NULL, 'a'), (1, NULL, 'a'), (NULL, 8, 'a'), (5, NULL, 'b')) AS v(id, old, g)""")
    pairs = f"SELECT a.{key}, b.{key} FROM t AS a, t AS b WHERE a.id = 2 AND b.id = 3"
    found = labels(con, "connected_components", pairs=pairs, key=key, previous="old", partition_by="g")
    assert found == [4, 4, 9, None, 0]
