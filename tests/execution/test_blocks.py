"""A table over the memory budget gets the answers that it would get in memory. Here blocks are tiny."""

import io
import pickle
import sys

import duckdb
import numpy as np
import pytest

import dbclust
from dbclust.algorithms.birch import method as birch
from dbclust.algorithms.birch import waves
from dbclust.algorithms.birch.cf_growth import build_tree
from dbclust.algorithms.isodata import method as isodata
from dbclust.algorithms.primitives.blocks import Block, Group
from dbclust.algorithms.primitives.points import Points
from dbclust.execution.out_of_core import driver, sizes
from dbclust.execution.out_of_core import groups as large_groups
from dbclust.functions.declarations import load
from dbclust.functions.options import Column
from dbclust.functions.registry import all_methods
from dbclust.runtime import progress
from dbclust.runtime.passes import drive, summarize_all
from dbclust.udfs import inboxes
from tests.algorithms.center_definitions import cut
from tests.helpers import blobs, call_sql, make_table
from tests.test_promises import METHODS

CENTRE_METHODS = ["kmeans", "birch", "bisecting_kmeans", "isodata", "kmedoids"]
TINY = sizes.Sizes(most_rows=300, batch_rows=80, block_rows=250)


@pytest.fixture(scope="module")
def con():
    with dbclust.connect() as connection:
        yield connection


def outcome(con, sql):
    try:
        return con.sql(sql).to_arrow_table().to_pydict()
    except duckdb.Error as error:
        return str(error)


def both_ways(con, function, source="t", limits=TINY, **options):
    """The added columns, or the error, which must be the same in memory and in blocks."""
    sql = f"SELECT COLUMNS('^cluster') FROM {call_sql(function, source, **options)}"
    whole, started = outcome(con, sql), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sizes, "for_width", lambda width: limits)
        patch.setattr(driver, "label", lambda *given, label=driver.label: started.append(1) or label(*given))
        in_blocks = outcome(con, sql)
    assert started
    assert in_blocks == whole
    return whole


def labels_both_ways(con, function, source="t", **options):
    found = both_ways(con, function, source, **options)
    assert isinstance(found, dict), found
    return found["cluster"]


@pytest.mark.parametrize("method", CENTRE_METHODS)
def test_more_rows_than_a_sample_holds(con, method):
    weights = np.random.default_rng(0).uniform(0, 3, 40_000).round(1)
    make_table(con, blobs(40_000, count=7, spread=0.3), w=weights)
    limits = sizes.Sizes(9000, 2000, 9000)
    assert len(set(labels_both_ways(con, method, limits=limits, k=6, weight="w"))) >= 3


@pytest.mark.parametrize(("method", "most_passes"), [("birch", 3), ("isodata", 6)])
def test_what_the_first_passes_hold_saves_later_ones(method, most_passes):
    """BIRCH runs its early waves on held rows, and ISODATA its first plain rounds on a grown sample."""
    points, passes = Points.of(blobs(400_000, count=7, spread=0.3)), []
    options = {option.name: option.default for option in all_methods()[method].options} | {"k": 6}
    blocks = [Block(part, part.values, {}, np.arange(80_000)) for part in cut(points, 5)]
    steps = load(f"dbclust.algorithms.{method}.passes:fit_{method}")(
        Group(count=400_000, metric=0, width=2, spare_share=0.25), **options
    )
    found = drive(steps, lambda step: passes.append(step) or summarize_all(step, blocks))
    whole = getattr({"birch": birch, "isodata": isodata}[method], f"fit_{method}")(points, **options)
    assert found.values.tolist() == whole.centers.values.tolist()
    assert len(passes) <= most_passes


def test_birch_holds_no_more_rows_than_its_share():
    points, held = Points.of(blobs(100_000, count=7, spread=0.3)), []
    blocks = [Block(part, part.values, {}, np.arange(20_000)) for part in cut(points, 5)]

    def summarize(step):
        summary = summarize_all(step, blocks)
        held.append((sum(len(piece.keys) for piece in summary[1].pieces), summary[1].last_key))
        return summary

    group = Group(count=100_000, metric=0, width=2, spare_share=0.04)
    tree, _ = drive(waves.grow_tree(group, 6, None, 50, 50), summarize)
    assert 1000 < max(rows for rows, _ in held) <= 2000
    assert any(last_key < np.inf for _, last_key in held[1:]), "no wave had more rows than fit"
    np.testing.assert_equal(tuple(tree.entries()), tuple(build_tree(points, 6, None, 50, 50).entries()))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
def test_lloyd_from_the_same_centres_in_every_round(con, metric):
    make_table(con, blobs(1500, spread=0.6))
    start = [[1, 1], [1, 1], [-1, 0.5], [80, 80]]
    for rounds in (1, 2, 7):
        labels = labels_both_ways(
            con, "kmeans", k=4, columns=["x0", "x1"], init=start, max_iter=rounds, tol=0, metric=metric
        )
        assert set(labels) == {0, 1, 2, 3}


@pytest.mark.parametrize("shape", ["smooth", "lattice", "sorted", "wide"])
def test_rounds_on_the_border_rows_alone_are_exact(con, shape):
    values = np.random.default_rng(4).uniform(0, 30, (6000, 50 if shape == "wide" else 2))
    values = {"lattice": values.round(), "sorted": values[values[:, 0].argsort()]}.get(shape, values)
    make_table(con, values[: 1500 if shape == "wide" else None])
    options = {"k": 16, "init": "random", "tol": 0, "max_iter": 40}
    assert len(set(labels_both_ways(con, "kmeans", limits=sizes.Sizes(1400, 300, 1400), **options))) == 16


@pytest.mark.parametrize("options", [{"threshold": 0.2}, {"k": 5, "min_size": 30}, {"k": 2000}])
def test_birch_with_its_own_options(con, options):
    make_table(con, blobs(1200).round(1))
    assert max(labels_both_ways(con, "birch", **options)) >= 4


@pytest.mark.parametrize("options", [{"threshold": 0.01}, {"k": 40}])
def test_birch_fetches_more_new_entries_than_it_can_hold(con, options):
    make_table(con, np.tile(blobs(7000, spread=0.5), (2, 1)))
    assert max(labels_both_ways(con, "birch", limits=sizes.Sizes(1000, 250, 5000), **options)) >= 39


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_every_method_takes_many_small_groups(con, method):
    random = np.random.default_rng(2)
    groups = random.permutation(np.repeat(np.arange(23), [250, 100, 1, *[20] * 20]))
    values, weights = blobs(len(groups)), random.uniform(0, 2, len(groups)) * (groups != 5)
    values[::37, 1] = np.nan
    make_table(con, values, g=[f"g{g}" if g else None for g in groups], w=weights, step=values[:, 0].copy())
    sides = {o.name: "step" for o in method.options if o.required and isinstance(o.kind, Column)}
    options = {**method.example, **sides, "columns": ["x0", "x1"], "weight": "w", "scale": "standard"}
    assert {None, -1, 0, 1} <= set(labels_both_ways(con, method.name, partition_by="g", **options))


@pytest.mark.parametrize("order", ["true", "false"])
@pytest.mark.parametrize("method", [name for name, method in all_methods().items() if method.blocks])
def test_large_groups_among_small_ones(con, method, order, monkeypatch):
    """Of the large ones, group 2 has no weight and group 3 no whole row."""
    monkeypatch.setattr(large_groups, "ROWS_HELD_FOR_A_GROUP", TINY.most_rows // 3)
    groups = np.random.default_rng(3).permutation(np.repeat(np.arange(14), [700, 500, 400, 400, *[30] * 10]))
    values = blobs(len(groups)) * (1 + groups[:, None])
    values[groups == 3, 0] = np.inf
    make_table(con, values, g=groups, w=(groups != 2) * 1.5, place=np.arange(len(groups)))
    con.execute(f"SET preserve_insertion_order = {order}")
    options = {**all_methods()[method].example, "columns": ["x0", "x1"], "weight": "w", "scale": "minmax"}
    labels = np.array(labels_both_ways(con, method, "FROM t ORDER BY place", partition_by="g", **options))
    con.execute("RESET preserve_insertion_order")
    assert (set(labels[groups == 2]), set(labels[groups == 3])) == ({-1}, {None})
    assert {0, 1} <= set(labels[groups == 0]) & set(labels[groups == 1])


@pytest.mark.parametrize(
    "features",
    [
        "x0::FLOAT AS a, x1::FLOAT AS b",
        "x0 AS a, if(i % 50 = 0, NULL, ['red', 'green', 'Größe'][i // 2000 + 1]) AS b",
        "if(i < 2500, NULL, [x0, x1, x0 * x1]::FLOAT[]) AS a, x0 > 0 AS b",
        "[x0, if(i % 9 = 0, NULL, x1)]::DOUBLE[2] AS a, DATE '2020-01-01' AS b",
        "format('POINT({} {})', x0, x1)::GEOMETRY AS a, (i % 2)::VARCHAR::ENUM('0', '1') AS b",
    ],
)
def test_each_kind_of_feature(con, features):
    make_table(con, blobs(5000), i=np.arange(5000))
    limits = sizes.Sizes(900, 200, 900)
    assert 2 in labels_both_ways(
        con, "kmeans", f"SELECT {features} FROM t", limits=limits, k=3, columns=["a", "b"]
    )


def test_rows_that_scaling_leaves_without_a_direction(con):
    make_table(con, np.vstack([blobs(400) + 9, np.zeros((3, 2)) + 1]))
    assert labels_both_ways(con, "kmeans", k=3, metric="cosine", scale="minmax")[-3:] == [None] * 3
    make_table(con, np.ones((400, 2)))
    assert set(labels_both_ways(con, "kmeans", k=3, metric="cosine", scale="standard")) == {None}


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("i * 7 % 5000 AS n", "'n' numbers the rows"),
        ("i * 3 AS userid", "'userid' is unique and named like a key"),
        ("i % 9 AS zip", "'zip' is named like a code"),
        ("(i % 3)::DOUBLE AS user_id", "'user_id' is named like a key"),
        ("i // 3000 + x0 / 9 AS z, i // 3000 AS mine", "'mine' looks like the labels"),
        ("45292 + i % 2 AS date", "'date' looks like dates"),
        ("if(i < 1500, NULL, x0) AS gappy", "'gappy' has no value in 30% of the rows"),
        ("x0 + 99 * (i < 2500)::INTEGER AS income", "'income' holds 99."),
        ("i || ',5-' AS price", "'price' is text, but holds numbers"),
    ],
)
def test_guesses_are_refused_alike(con, column, message):
    make_table(con, blobs(5000), i=np.arange(5000))
    assert message in both_ways(con, "kmeans", f"SELECT x0, x1, {column} FROM t", k=2)


def test_one_repeat_makes_a_column_no_key(con):
    source = "SELECT if(i = 700, 3, i) AS n, sin(i) AS x FROM range(1000) AS r(i)"
    assert set(labels_both_ways(con, "kmeans", source, k=2, scale="standard")) == {0, 1}


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ("[i / 50, 0]", {"metric": "haversine"}, "outside ±90"),
        ("[i * 1e200, 0]", {}, "leave the range of float64"),
        ("if(i < 4096, [1.0], [1.0, 2.0])", {}, "1 elements in one row and 2 in another"),
        ("[i, 0]", {"init": [[0], [1]]}, "init has a point with 1 values"),
        ("[i, 0]", {"weight": "tiny"}, "the largest weight is 1e-200"),
    ],
)
def test_bad_rows_are_refused_alike(con, values, options, message):
    source = f"SELECT {values} AS v, 1e-200 AS tiny FROM range(5000) AS r(i)"
    assert message in both_ways(con, "kmeans", source, k=2, columns="v", **options)
    assert not any(entry.inbox for entry in inboxes._entries.values())


@pytest.mark.parametrize(
    "settings",
    [
        "threads = 1",
        "threads = 8",
        "threads = 8; SET preserve_insertion_order = false",
        "default_order = 'desc'",
    ],
)
def test_two_large_calls_in_one_statement_under_any_setting(monkeypatch, settings):
    first = "kmeans('t', 4, columns := ['x0', 'x1'])"
    second = "dbscan('t', 0.1, columns := ['x0', 'x1'], partition_by := 'g')"
    sql = f"SELECT sum(hash(i, a.cluster, b.cluster)) FROM {first} AS a JOIN {second} AS b USING (i)"
    with dbclust.connect() as con:
        make_table(con, blobs(260_000), i=np.arange(260_000), g=np.arange(260_000) % 3000)
        expected = con.sql(sql).fetchall()
        monkeypatch.setattr(sizes, "for_width", lambda width: sizes.Sizes(50_000, 20_000, 20_000))
        assert con.execute(f"SET {settings}; {sql}").fetchall() == expected


def test_a_terminal_sees_each_round(con, monkeypatch):
    make_table(con, blobs(1000))
    stream = io.StringIO()
    stream.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    labels_both_ways(con, "kmeans", k=3)
    assert all(stage in stream.getvalue() for stage in ("packing", "moving centres, round", "labelling"))


def test_passes_and_endings_survive_pickling(con, monkeypatch):
    def shipped(passes):
        summary = None
        try:
            while True:
                summary = pickle.loads(pickle.dumps((yield pickle.loads(pickle.dumps(passes.send(summary))))))
        except StopIteration as stop:
            return pickle.loads(pickle.dumps(stop.value))

    monkeypatch.setattr(driver, "label", lambda *given, label=driver.label: shipped(label(*given)))
    make_table(con, blobs(700), g=np.arange(700) % 9 < 1)
    for method in CENTRE_METHODS:
        assert 2 in labels_both_ways(con, method, k=3, partition_by="g", scale="robust")


def test_a_udf_called_by_hand_reaches_no_statement(con):
    with pytest.raises(duckdb.Error, match="Run it again"):
        con.sql("SELECT coalesce(_dbclust_summarize(0, 'bytes'::BLOB), error(_dbclust_refusal()))").fetchall()
