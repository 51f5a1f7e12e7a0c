from itertools import combinations, pairwise

import duckdb
import numpy as np
import pytest

from dbclust import runtime
from dbclust.algorithms.ordered.natural_breaks import narrow_windows
from dbclust.algorithms.ordered.partition import ordered_clusters, partitions_up_to
from dbclust.algorithms.primitives.points import Points
from tests.helpers import call, make_table, run_on

SEQUENCES = {
    "noise": lambda random, n: random.normal(size=(n, 3)),
    "steps": lambda random, n: random.normal(size=(n, 2)) + np.sort(random.integers(0, 4, (n, 1)), 0) % 2,
    "wide": lambda random, n: random.normal(size=(n, 19)) + np.arange(n)[:, None] // 300 % 2 / 4,
    "walk": lambda random, n: random.normal(size=(n, 1)).cumsum(0),
    "wave": lambda random, n: np.sin(np.arange(n) / 40)[:, None],
    "heavy tails": lambda random, n: random.standard_cauchy((n, 2)),
    "ties": lambda random, n: random.integers(0, 2, (n, 1)).astype(float),
    "constant": lambda random, n: np.full((n, 1), 0.1),
    "far values": lambda random, n: (
        random.normal(size=(n, 1)) + 1e15 * np.isin(np.arange(n), [5, n // 2])[:, None]
    ),
}
SORTED = {
    "uniform": lambda random, n: random.random(n),
    "lattice": lambda random, n: np.arange(float(n)),
    "heavy tails": lambda random, n: random.standard_cauchy(n),
    "modes": lambda random, n: random.normal(size=n) * 0.05 + random.integers(0, 7, n),
    "spike": lambda random, n: random.normal(size=n) * random.choice([1e-9, 1], n, p=[0.7, 0.3]),
    "far values": lambda random, n: np.r_[random.random(n - 2), 1e15, -1e15],
}


def error(values, weights, labels):
    total = 0.0
    for label in np.unique(labels):
        rows = values[labels == label] - values[labels == label][0]
        own = weights[labels == label]
        total += own @ ((rows - np.average(rows, 0, own)) ** 2).sum(1)
    return total


def least_errors(values, weights, k, min_size=0):
    """Fisher's recurrence in full, for 1 to k runs."""
    best = np.full((k + 1, len(values) + 1), np.inf)
    best[0, 0] = 0
    for end in range(1, len(values) + 1):
        rows, own = values[:end][::-1] - values[end - 1], weights[:end][::-1]
        sums, sizes = np.cumsum(own[:, None] * rows, 0), np.cumsum(own)
        costs = np.cumsum(own * (rows**2).sum(1)) - (sums**2).sum(1) / sizes
        best[1:, end] = (best[:-1, :end] + np.where(sizes >= min_size, costs, np.inf)[::-1]).min(1)
    return best[1:, -1]


@pytest.mark.parametrize("seed", range(60))
def test_equals_exhaustive_search(seed):
    random = np.random.default_rng(seed)
    count, k, min_size = random.integers(1, 12), random.integers(1, 6), random.choice([0, 0, 2, 3.5])
    values, weights = random.normal(size=(count, 1 + seed % 3)), random.choice([0.5, 1, 2], count)
    keys = random.integers(0, 9, count).astype(float)
    best = {1: error(values, weights, np.zeros(count))}
    for runs in range(2, k + 1):
        for cuts in combinations(np.unique(keys)[1:], runs - 1):
            labels = np.searchsorted(cuts, keys, side="right")
            if np.bincount(labels, weights).min() >= min_size:
                best[runs] = min(best.get(runs, np.inf), error(values, weights, labels))
    labels = ordered_clusters(Points.of(values, weights), k, keys, min_size).labels
    assert set(labels) == set(range(max(best)))
    assert error(values, weights, labels) == pytest.approx(best[max(best)])
    assert np.all((labels[:, None] <= labels) | (keys[:, None] > keys))


@pytest.mark.parametrize("shape", SEQUENCES)
@pytest.mark.parametrize("min_size", [0, 150])
def test_pruning_loses_nothing(shape, min_size):
    random, count = np.random.default_rng(1), 1300
    values, weights = SEQUENCES[shape](random, count), random.choice([0.25, 1, 3], count)
    points, keys = Points.of(values, weights), np.arange(float(count))
    expected = least_errors(values, weights, 7, min_size)
    found = [*partitions_up_to(points, 7, keys, min_size), ordered_clusters(points, 7, keys, min_size).labels]
    assert [error(values, weights, labels) for labels in found] == pytest.approx(
        [*expected, expected[-1]], 1e-9
    )
    assert [len(set(labels)) for labels in found] == [1, 2, 3, 4, 5, 6, 7, 7]
    assert min(np.bincount(labels, weights).min() for labels in found) >= min_size


@pytest.mark.parametrize("shape", SORTED)
def test_natural_breaks_lose_nothing_by_narrowing(shape):
    random, count = np.random.default_rng(2), 20_000
    keys = np.sort(SORTED[shape](random, count))
    for sign, weights in ((1, np.ones(count)), (-1, random.choice([0.25, 1, 30], count))):
        points = Points.of(sign * keys[:, None], weights)
        unnarrowed = partitions_up_to(points, 9, keys)
        for k in (3, 5, 9):
            found = error(points.values, weights, ordered_clusters(points, k, keys).labels)
            assert found == pytest.approx(error(points.values, weights, unnarrowed[k - 1]), 1e-12)
    assert sum(map(len, narrow_windows(keys, np.ones(count), 5))) < count


def test_natural_breaks_keep_min_size():
    keys = np.sort(np.random.default_rng(0).lognormal(size=1000))
    values, weights = keys[:, None], np.ones(1000)
    labels = ordered_clusters(Points.of(values), 4, keys, 100).labels
    assert error(values, weights, labels) == pytest.approx(least_errors(values, weights, 4, 100)[-1])


def test_the_textbook_example(con, shared_data):
    source = str(shared_data / "expected" / "fisher_boys_data.parquet")
    answers = (
        con.read_parquet(source.replace("_data.", "_answers.")).select("k, segment_start_ids").fetchall()
    )
    for k in range(1, 12):
        labels = call(con, "ordered_clusters", source, k=k, order_by="id")["cluster"]
        assert (k, [labels.index(run) + 1 for run in range(k)]) in answers


def test_small_cases(con):
    def labels(values, weights=None, **options):
        return run_on(con, "ordered_clusters", values, weights, order_by="x0", **options)["cluster"]

    assert labels([0, 10, 11], k=2) == [0, 1, 1]
    assert labels([9, 1, 1, 9, 1], k=3) == [1, 0, 0, 1, 0]
    assert (
        labels([0, 10, 11, 12], k=2, min_size=2) == labels([0, 10, 11, 12], k=3, min_size=2) == [0, 0, 1, 1]
    )
    assert labels(1.7e9 + np.array([0, 0.25, 10, 10.25, 20, 20.25]), k=3) == [0, 0, 1, 1, 2, 2]
    assert labels([-5, 0, 1, 3, 4, 1000], [0, 1, 0, 0, 1, 0], k=2) == [0, 0, 0, 1, 1, 1]
    assert labels(np.arange(50), k=50) == list(range(50))


@pytest.mark.parametrize(
    "key", ["i", "DATE '2024-01-01' + i", "chr(97 + i)", "9007199254740992 + i::BIGINT", "to_hours(i)"]
)
def test_any_type_orders_ties_stay_together_and_null_gets_null(con, key):
    con.execute(f"""
        CREATE TABLE t AS SELECT {key} AS moment, x::DOUBLE AS x
        FROM (VALUES (3, 0), (NULL, 5), (0, 0), (1, 9), (2, 9), (1, 2), (2, 9)) AS rows(i, x)""")
    assert call(con, "ordered_clusters", k=3, order_by="moment")["cluster"] == [2, None, 0, 1, 1, 1, 1]


def test_the_order_column_is_the_feature_when_there_is_no_other(con):
    make_table(con, [10, 0, 11])
    assert call(con, "ordered_clusters", k=2, order_by="x0")["cluster"] == [1, 0, 1]


def test_a_long_shuffled_series_in_groups(con):
    con.execute("""
        CREATE TABLE t AS
        SELECT i % 2 AS g, i AS moment, i // 50000 AS truth, truth % 2 * 5 + hash(i) % 100 / 100 AS x
        FROM range(200000) AS numbers(i) ORDER BY hash(i, 1)""")
    found = "ordered_clusters('t', 4, 'moment', columns := 'x', partition_by := 'g')"
    assert con.sql(f"SELECT count(*) FROM {found} WHERE cluster = truth").fetchall() == [(200000,)]


@pytest.mark.parametrize("min_size", [None, 4])
def test_each_group_is_cut_as_it_would_be_without_the_others_or_weightless_rows(min_size):
    random, bounds = np.random.default_rng(5), np.cumsum([0, 1, 60, 1500, 3, 900, 200, 2])
    values, keys = (
        random.integers(0, 3, (bounds[-1], 1)) * 0.1,
        random.integers(0, 700, bounds[-1]).astype(float),
    )
    weights = np.where(np.arange(bounds[-1]) % 9 > 0, 1.0, 0.0)
    weights[:61] = weights[-202:] = 1
    labels = ordered_clusters(Points(values, weights, 0, bounds), 6, keys, min_size).labels
    for low, high in pairwise(bounds):
        rows = low + np.flatnonzero(weights[low:high])
        assert np.array_equal(
            ordered_clusters(Points.of(values[rows]), 6, keys[rows], min_size).labels, labels[rows]
        )


def test_threads_and_row_order_change_nothing():
    random = np.random.default_rng(4)
    values, keys = random.integers(0, 3, (9000, 2)) * 0.1, random.integers(0, 5000, 9000).astype(float)
    order = random.permutation(9000)
    with runtime.running(runtime.Job(threads=1)):
        labels = ordered_clusters(Points.of(values), 8, keys).labels
    with runtime.running(runtime.Job(threads=3)):
        assert np.array_equal(
            ordered_clusters(Points.of(values[order]), 8, keys[order]).labels, labels[order]
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0, "order_by": "x0"}, "k must be a whole number from 1 up"),
        ({"k": 2, "order_by": "nowhere"}, "order_by.*nowhere"),
        ({"k": 2, "order_by": "x0", "min_size": -1}, "min_size must be"),
        ({"k": 2, "order_by": "x0", "metric": "manhattan"}, "'euclidean', 'cosine' or 'haversine'"),
    ],
)
def test_bad_options(con, options, message):
    with pytest.raises(duckdb.Error, match=message):
        run_on(con, "ordered_clusters", [0, 1, 2], **options)


def test_a_programme_that_cannot_fit_is_refused(con):
    con.execute("SET memory_limit = '1GB'")
    make_table(con, np.arange(100_000) % 7, moment=np.arange(100_000))
    with pytest.raises(duckdb.Error, match=r"50,000 runs needs about 10 GB.*lower k"):
        call(con, "ordered_clusters", k=50_000, order_by="moment", columns="x0")
