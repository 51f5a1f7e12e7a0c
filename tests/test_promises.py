"""What every method promises. A newly declared method is tested here without a line being added."""

import duckdb
import numpy as np
import pytest

import dbclust
from dbclust.functions.options import Column, Relation
from dbclust.functions.registry import all_methods
from tests.helpers import blobs, call, call_sql, make_table, same_partition, shrink_memory

ROWS = 240
METRES_PER_DEGREE = 111_195
# Equal rows follow one another in an ordering, so they cannot have equal values in these.
POSITIONAL = ("cluster_order", "cluster_reachability")
METHODS = [
    method
    for method in all_methods().values()
    if method.makes_clusters
    and not any(option.required and isinstance(option.kind, Relation) for option in method.options)
]


class Subject:
    """One method, called with its example options on tables that a test makes."""

    def __init__(self, method, con):
        self.method, self.con = method, con
        self.side_options = [o.name for o in method.options if o.required and isinstance(o.kind, Column)]
        self.options = {**method.example, **dict.fromkeys(self.side_options, "step")}
        self.added = method.added_names("cluster")

    def run(self, values, steps=None, extra=None, **options):
        """`steps` orders the rows for a method that needs an order. By default it follows the first feature."""
        values = np.asarray(values, float)
        steps = np.nan_to_num(values[:, 0]) if steps is None else steps
        features = make_table(self.con, values, step=steps, **(extra or {}))
        return self.call(**{"columns": features, **options})

    def call(self, source="t", **options):
        return call(self.con, self.method.name, source, **{**self.options, **options})

    def sql(self, source="t", **options):
        return call_sql(self.method.name, source, **{**self.options, **options})

    def answers(self, result, rows=slice(None)):
        """The added columns that are a function of a row's values, as tuples."""
        columns = [np.array(result[name], object)[rows] for name in self.added if name not in POSITIONAL]
        return list(zip(*columns, strict=True))

    def in_units_of(self, metric):
        """The example's lengths, for points a degree apart where it expects them 1 apart."""
        convert = {
            "haversine": lambda length: length * METRES_PER_DEGREE,
            "cosine": lambda length: length**2 / 8,
        }
        lengths = {
            name: self.options[name]
            for name in ("eps", "cut", "dc", "threshold", "radius")
            if name in self.options
        }
        return {name: convert.get(metric, float)(length) for name, length in lengths.items()}


@pytest.fixture(scope="module")
def connection():
    with dbclust.connect() as con:
        yield con


@pytest.fixture(
    params=[pytest.param((method, False), id=method.name) for method in METHODS]
    + [pytest.param((method, True), id=f"{method.name}-in-blocks") for method in METHODS if method.blocks]
)
def subject(request, connection, monkeypatch):
    method, in_blocks = request.param
    if in_blocks:
        shrink_memory(monkeypatch)
    return Subject(method, connection)


def rough_points(seed=0):
    """Blobs rounded to a grid, so that equal rows and equal distances abound."""
    return np.round(blobs(ROWS, seed=seed) * 16) / 16


def test_source_rows_come_back_unchanged_and_in_order(subject):
    values, notes = blobs(ROWS), [f"row {row}" if row % 7 else None for row in range(ROWS)]
    result = subject.run(values, extra={"note": notes})
    assert list(result) == ["x0", "x1", "step", "note", *subject.added]
    assert (result["x0"], result["note"]) == (values[:, 0].tolist(), notes)
    assert subject.con.sql(f"SELECT cluster FROM {subject.sql(columns='x0')}").types == ["INTEGER"]


def test_clusters_are_numbered_from_the_largest_down(subject):
    values = rough_points()
    labels = np.array(subject.run(values)["cluster"])
    assert labels.min() >= -1 and labels.max() >= 1
    members = [values[labels == number] for number in range(labels.max() + 1)]
    if subject.side_options:
        keys = [group[:, 0].min() for group in members]
    else:
        keys = [(-len(group), min(map(tuple, group))) for group in members]
    assert keys == sorted(keys)


def test_k_is_the_number_of_clusters_or_of_distinct_rows(subject):
    if "k" not in [option.name for option in subject.method.options]:
        pytest.skip("the method has no k")
    found = set(subject.run(blobs(ROWS), k=7)["cluster"])
    # ISODATA splits and merges, so its k is only what it aims for.
    assert found == set(range(len(found) if subject.method.name == "isodata" else 7))
    assert subject.run([[1], [1], [1], [9], [9]], k=3)["cluster"] == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("scale", ["none", "standard", "robust"])
def test_row_order_changes_nothing(subject, scale):
    values, weights = rough_points(1), np.random.default_rng(1).uniform(0, 2, ROWS)
    order = np.random.default_rng(2).permutation(ROWS)
    for weight in (None, "w"):
        result = subject.run(values, extra={"w": weights}, weight=weight, scale=scale)
        shuffled = subject.run(values[order], extra={"w": weights[order]}, weight=weight, scale=scale)
        assert subject.answers(shuffled) == subject.answers(result, order)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine", "haversine"])
def test_each_metric_works_in_any_row_order_or_is_refused(subject, metric):
    values, order = rough_points(3) + 1 / 32, np.random.default_rng(2).permutation(ROWS)
    if metric not in [own.name for own in subject.method.metrics]:
        with pytest.raises(duckdb.Error, match=f"metric must be 'euclidean'.*not '{metric}'"):
            subject.run(values, metric=metric)
        return
    options = {"metric": metric, **subject.in_units_of(metric)}
    result = subject.run(values, **options)
    assert max(result["cluster"]) >= 1
    assert subject.answers(subject.run(values[order], **options)) == subject.answers(result, order)


def test_threads_change_nothing(subject):
    values, results = blobs(5000, spread=0.3), []
    for threads in (1, 3):
        subject.con.execute(f"SET threads = {threads}")
        results.append(subject.run(values))
    subject.con.execute("RESET threads")
    assert results[0] == results[1]


def test_equal_rows_get_equal_answers(subject):
    values = np.tile(rough_points(4), (2, 1))
    result = subject.run(values)
    answers = subject.answers(result)
    if "medoid" in result.get("cluster_role", ()) or "center" in result.get("cluster_role", ()):
        answers = result["cluster"]
    assert answers[:ROWS] == answers[ROWS:]


@pytest.mark.parametrize("scale", ["none", "standard", "robust"])
def test_a_whole_weight_is_that_many_copies(subject, scale):
    values, weights = blobs(ROWS, seed=5), np.random.default_rng(5).integers(1, 4, ROWS)
    weighted = subject.run(values, extra={"w": weights}, weight="w", scale=scale)
    copied = subject.run(values.repeat(weights, axis=0), scale=scale)
    assert np.repeat(weighted["cluster"], weights).tolist() == copied["cluster"]


@pytest.mark.parametrize("scale", ["none", "minmax"])
def test_weight_zero_is_labelled_but_has_no_pull(subject, scale):
    values = blobs(ROWS, seed=6)
    idle = np.vstack([np.random.default_rng(6).uniform(-3, 3, (150, 2)), [[900, 900]]])
    weights = np.r_[np.zeros(len(idle)), np.ones(ROWS)]
    result = subject.run(np.vstack([idle, values]), extra={"w": weights}, weight="w", scale=scale)
    assert result["cluster"][len(idle) :] == subject.run(values, scale=scale)["cluster"]
    assert set(result["cluster"][: len(idle)]) <= {-1, *result["cluster"][len(idle) :]}


def test_a_negative_weight_is_refused(subject):
    with pytest.raises(duckdb.Error, match=f"{subject.method.name}: weight 'w' holds -2.*negative"):
        subject.run([[0], [1]], extra={"w": [1, -2]}, weight="w")


def test_groups_are_clustered_apart(subject):
    sizes = {"a": 150, None: 80, "b": 3, "c": 1}
    groups = np.random.default_rng(7).permutation(
        np.repeat(np.array(list(sizes), object), list(sizes.values()))
    )
    values = blobs(len(groups), seed=7) * np.where(groups == "a", 1, 3)[:, None]
    together = subject.run(values, extra={"g": groups}, partition_by="g", scale="standard")
    for group in sizes:
        rows = np.flatnonzero(groups == group)
        assert subject.answers(together, rows) == subject.answers(subject.run(values[rows], scale="standard"))


def test_missing_rows_get_null_and_affect_no_other(subject):
    values = blobs(ROWS, seed=8)
    expected = subject.answers(subject.run(values, scale="standard"))
    source = """SELECT *, 1.0::DOUBLE AS w FROM t UNION ALL VALUES (NULL, 50, 0, 1), ('nan'::DOUBLE, 50, 0, 1),
        (50, '-inf'::DOUBLE, 0, 1), (50, 50, 0, NULL), (50, 50, 0, 'inf'::DOUBLE)"""
    result = subject.call(source, columns=["x0", "x1"], weight="w", scale="standard")
    assert subject.answers(result)[:ROWS] == expected
    assert all(result[name][ROWS:] == [None] * 5 for name in subject.added)


def test_no_rows_one_row_and_only_missing_rows(subject):
    assert subject.run([[1.0, 2.0]])["cluster"] in ([0], [-1])
    assert subject.call("FROM t LIMIT 0", columns="x0") == {
        name: [] for name in ["x0", "x1", "step", *subject.added]
    }
    assert subject.run([[np.nan, 1], [2, np.inf]])["cluster"] == [None, None]
    assert len(set(subject.run(np.ones((30, 2)))["cluster"])) == 1


def test_a_far_origin_changes_nothing(subject):
    values = np.round(blobs(ROWS, seed=9) * 2**20) / 2**20
    assert subject.run(values + 1e9)["cluster"] == subject.run(values)["cluster"]


def test_values_whose_squares_overflow_are_refused_or_scaled(subject):
    values = blobs(ROWS, seed=10)
    with pytest.raises(duckdb.Error, match=r"range of float64.*scale := 'standard'"):
        subject.run(values * 2.0**600)
    assert (
        subject.run(values * 2.0**600, values[:, 0], scale="standard")["cluster"]
        == subject.run(values, scale="standard")["cluster"]
    )


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
def test_scaling_is_that_done_by_hand(subject, scale):
    values = blobs(ROWS, seed=11) * [1000, 0.01] + [5, 70]
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    by_hand = {
        "standard": (values - values.mean(axis=0)) / values.std(axis=0),
        "minmax": (values - values.min(axis=0)) / np.ptp(values, axis=0),
        "robust": (values - median) / (upper - lower),
    }[scale]
    assert same_partition(
        subject.run(values, by_hand[:, 0], scale=scale)["cluster"], subject.run(by_hand)["cluster"]
    )


def test_embeddings_and_points_are_their_elements(subject):
    expected = subject.answers(subject.run(blobs(ROWS, seed=12)))
    for packed in ("[x0, x1]", "[x0, x1]::DOUBLE[2]", "format('POINT({} {})', x0, x1)::GEOMETRY"):
        assert subject.answers(subject.call(f"SELECT {packed} AS v, step FROM t", exclude="step")) == expected


def test_output_names_the_added_columns_and_no_column_is_lost(subject):
    first = subject.run(blobs(ROWS, seed=13), output="my group")
    assert list(first)[3:] == subject.method.added_names("my group")
    subject.con.execute(f"CREATE OR REPLACE TABLE once AS FROM {subject.sql(exclude='step')}")
    subject.con.execute(f"CREATE OR REPLACE TABLE twice AS FROM {subject.sql('once', exclude='step')}")
    third = subject.call("twice", exclude="step")
    assert list(third)[3:] == [
        f"{prefix}{name}" for prefix in ("previous_" * 2, "previous_", "") for name in subject.added
    ]
    assert (
        third["cluster"]
        == third["previous_cluster"]
        == third["previous_previous_cluster"]
        == first["my group"]
    )


def test_a_filter_outside_does_not_reach_inside(subject):
    whole = subject.run(blobs(ROWS, seed=14))
    labelled = f"SELECT cluster FROM {subject.sql(columns=['x0', 'x1'])}"
    right = [(label,) for x, label in zip(whole["x0"], whole["cluster"], strict=True) if x > 0]
    assert subject.con.sql(f"{labelled} WHERE x0 > 0").fetchall() == right
    assert subject.con.sql(f"{labelled} LIMIT 5").fetchall() == [(label,) for label in whole["cluster"][:5]]


def test_bad_arguments_fail_before_the_scan(subject):
    unreadable = "SELECT error('scanned')::DOUBLE AS x, 1 AS step, {'a': 1} AS nested"
    name = subject.method.name
    for options, message in [
        ({"columns": "y"}, "columns names 'y', but the source has no such column"),
        ({"columns": "nested"}, r"columns names 'nested', of type STRUCT"),
        ({"scale": "big"}, "scale must be 'none', 'standard', 'minmax', 'robust' or 'auto', not 'big'"),
        *(({option.name: -1}, f"{option.name} must be .*, not -1") for option in subject.method.options),
    ]:
        with pytest.raises(duckdb.Error, match=f"{name}: {message}"):
            subject.call(unreadable, **options)
    assert subject.con.sql("SELECT 1").fetchall() == [(1,)]


def test_previous_changes_only_the_numbers(subject):
    values, order = rough_points(), np.random.default_rng(0).permutation(ROWS)
    plain = np.array(subject.run(values)["cluster"])
    old = np.where(plain < 0, -1, 3 * (plain.max() - plain) + 1)
    assert subject.run(values, extra={"old": old}, previous="old")["cluster"] == old.tolist()

    tied = np.where(np.arange(ROWS) % 5, np.arange(ROWS) % 4 - 1, np.nan)
    found = np.array(subject.run(values, extra={"old": tied}, previous="old")["cluster"])
    assert same_partition(found, plain) and np.array_equal(found < 0, plain < 0)
    shuffled = subject.run(values[order], extra={"old": tied[order]}, previous="old")
    assert shuffled["cluster"] == found[order].tolist()
