"""A session's macros and settings change no answer, and a refusal reads the same wherever it arises."""

import re

import duckdb
import pyarrow as pa
import pytest

import dbclust
from dbclust.engines.common.layouts import plain_column
from dbclust.engines.duckdb import rewriting
from dbclust.execution.out_of_core import sizes
from dbclust.functions.registry import all_functions
from dbclust.runtime.errors import ArgumentError, DataError, TooLargeError
from tests.helpers import call_sql
from tests.test_docs import ROOT

pytestmark = pytest.mark.usefixtures("new_con")

TABLES = """
CREATE TABLE t AS SELECT i AS id, i % 3 * 5 + sin(i) AS x, i % 2 * 7 + cos(i * 1.7) AS y, 1 + i % 2 AS w,
    ['a long word for north', 'A LONG WORD FOR NORTH', NULL][i % 3 + 1] AS Word, i % 2 = 0 AS flag,
    (i % 2 / 4)::DECIMAL(4, 2) AS price, (i % 3)::INTEGER AS cluster,
    ('POINT(' || x || ' ' || y || ')')::GEOMETRY AS spot,
    TIMESTAMPTZ '2024-03-30 00:00:00+00' + INTERVAL (i) HOUR AS _seen,
    CASE i % 20 WHEN 0 THEN [0, 0] WHEN 1 THEN NULL WHEN 2 THEN ['nan'::DOUBLE, 1] ELSE [x, y] END::FLOAT[] AS v,
    [x, y]::DOUBLE[2] AS pair
FROM range(90) AS numbers(i);
CREATE TABLE one AS SELECT x, y FROM t;
CREATE VIEW seen AS SELECT x, y FROM t;
CREATE TABLE stored AS FROM cluster_model('t', 'dbscan', eps := 1, columns := ['x', 'y'],
    partition_by := ['flag', 'price']);
CREATE TABLE centers AS FROM cluster_model('one', 'kmeans', k := 3);
CREATE TABLE ix AS FROM grid_index('t', 0.1, columns := 'v', metric := 'cosine');
"""
# Lists are variables, since the brackets in a user's own statement are the user's to shadow.
LISTS = """SET VARIABLE xy = ['x', 'y']; SET VARIABLE mixed = ['x', '_seen', 'flag', 'pair'];
SET VARIABLE spot = [1, 2]; SET VARIABLE described = ['x', 'word', 'flag', 'price']"""
XY = "columns := getvariable('xy')"
CALLS = [
    "dbscan('one', 1)",
    "dbscan('seen', 1)",
    "dbscan(getvariable('file'), 1)",
    "dbscan('t', 1, columns := 'v', partition_by := 'word')",
    "dbscan('t', 1, columns := 'spot', metric := 'euclidean', partition_by := 'w')",
    "dbscan('t', 1, columns := getvariable('mixed'), scale := 'standard', weight := 'w')",
    f"dbscan('t', 2, 2, {XY}, time := '_seen', max_gap := '6 hours')",
    "dbscan('t', 0.1, columns := 'v', metric := 'cosine', index := 'ix')",
    "connected_components('t', 'SELECT id, id FROM t', 'id', partition_by := 'word')",
    "dbscan('t', 1, 2, pairs := 'SELECT x, 0, w FROM t', key := 'x', weight := 'w')",
    "auto_cluster('t', 2, exclude := 'v')",
    "gaussian_mixture('one', 2, probabilities := true)",
    "kmeans('one', 3, init := 'centers')",
    "kmeans('t', 2, columns := 'word')",
    "ordered_clusters('t', k := 3, columns := 'x', order_by := '_seen')",
    f"cluster_model('t', 'kmeans', k := 2, {XY}, partition_by := 'word')",
    "cluster_predict('t', 'stored')",
    "cluster_drift('t', 'stored')",
    "cluster_model('t', 'agnes', init := 'SELECT *, cluster AS name FROM stored')",
    f"cluster_summary('t', {XY})",
    f"cluster_outlines('t', {XY})",
    "cluster_profile('t')",
    "cluster_changes('t', 'id')",
    "cluster_rules('t', partition_by := 'word', weight := 'w')",
    "cluster_terms('t', 'word', weight := 'w')",
    "cluster_features('one')",
    "cluster_profile('t', columns := getvariable('described'))",
    "cluster_rules('t', columns := getvariable('described'))",
    f"grid_index('t', 1, {XY}, scale := 'standard', partition_by := 'word')",
    f"grid_index('t', 9000, {XY}, metric := 'haversine')",
    "grid_index('t', 0.1, columns := 'v', metric := 'cosine')",
    "region_query('ix', getvariable('spot'), 0.1)",
]
IN_BLOCKS = ["dbscan('one', 1)", "kmeans('one', 3)"]


def answers(con):
    def rows(call):
        result = con.execute(f"SELECT COLUMNS('^[^_]') FROM {call}")
        return [column[0].lower() for column in result.description], repr(result.fetchall())

    found = {call: rows(call) for call in CALLS}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            sizes, "for_width", lambda width: sizes.Sizes(most_rows=60, batch_rows=30, block_rows=50)
        )
        found |= {f"{call} in blocks": rows(call) for call in IN_BLOCKS}
    con.execute("CREATE OR REPLACE TABLE fresh AS FROM cluster_model('one', 'kmeans', k := 2)")
    found["fresh model"] = rows("cluster_predict('one', 'fresh')")
    dbclust.label(con, "one", "dbscan", eps=1, columns=["x", "y"])
    found["label"] = con.execute("FROM one").fetchall()
    con.execute("ALTER TABLE one DROP cluster; ALTER TABLE one DROP cluster_role")
    return found


def session():
    con = dbclust.connect()
    con.execute(TABLES + LISTS)
    con.execute("SET VARIABLE file = ?", [str(ROOT / "examples" / "points.csv")])
    return con


@pytest.fixture(scope="module")
def expected():
    with session() as con:
        return answers(con)


@pytest.mark.parametrize("scope", ["", "TEMP"])
def test_macros_that_shadow_every_built_in_have_no_effect(expected, scope):
    with session() as con:
        listed = (
            "SELECT DISTINCT function_name, function_type LIKE 'table%' FROM system.main.duckdb_functions()"
        )
        spared = {*all_functions(), "getvariable", "struct_extract", "array_extract"}
        for name, is_table in con.sql(listed).fetchall():
            if name not in spared and not name.startswith("_dbclust"):
                body = "TABLE SELECT 1" if is_table else "1"
                con.execute(f'CREATE OR REPLACE {scope} MACRO "{name}"(a, b, c, d, e, f, g, h) AS {body}')
        assert answers(dbclust.register(con)) == expected


SETTINGS = [
    "SET arrow_output_version = '1.4'",
    "SET arrow_output_version = '1.5'; SET arrow_output_list_view = true; SET arrow_lossless_conversion = true",
    "SET arrow_output_version = '1.4'; SET arrow_output_list_view = true; SET arrow_large_buffer_size = true",
    "PRAGMA disable_optimizer",
    "SET integer_division = true; SET ieee_floating_point_ops = false; SET disable_timestamptz_casts = true",
    "SET default_order = 'DESC'; SET default_null_order = 'NULLS_FIRST'; SET TimeZone = 'Europe/Berlin'",
    "SET scalar_subquery_error_on_multiple_rows = false; SET errors_as_json = true",
    "SET old_implicit_casting = true; SET lambda_syntax = 'DISABLE_SINGLE_ARROW'",
    "SET preserve_identifier_case = 'lowercase'",
    "SET preserve_identifier_case = 'uppercase'",
    "SET prefer_range_joins = true; SET Calendar = 'japanese'; SET order_by_non_integer_literal = true",
]


@pytest.mark.parametrize("settings", SETTINGS)
def test_settings_change_no_answer(expected, settings):
    with session() as con:
        con.execute(settings)
        assert answers(dbclust.register(con)) == expected


def test_any_layout_becomes_the_default_one(con):
    query = """SELECT bool, dec_4_1, dec_18_6, varchar, blob, int_array, nested_int_array, varchar_array, struct,
        array_of_structs, struct_of_arrays, fixed_varchar_array, list_of_fixed_int_array FROM test_all_types()"""
    default = con.sql(query).to_arrow_table()
    con.execute(";".join(SETTINGS[2:0:-1]))
    for other, column in zip(con.sql(query).to_arrow_table(), default, strict=True):
        assert other.type != column.type
        assert plain_column(other).equals(column) and plain_column(other[1:]).equals(column[1:])
    views = pa.ListViewArray.from_arrays([2, 0, 1], [2, 1, 2], [1.0, 2.0, 3.0, 4.0])
    assert plain_column(pa.chunked_array([views])).to_pylist() == [[3, 4], [1], [2, 3]]


@pytest.mark.parametrize(
    ("kind", "method", "options"),
    [
        (ArgumentError, "dbscan", {"eps": 1, "columns": "absent"}),
        (DataError, "dbscan", {"eps": 1, "columns": "x", "weight": "debt"}),
        (DataError, "kmeans", {"k": 2, "columns": "ragged"}),
        (TooLargeError, "agnes", {"k": 2, "columns": "x"}),
    ],
)
@pytest.mark.parametrize("errors_as_json", [False, True])
def test_a_refusal_starts_with_our_words(con, kind, method, options, errors_as_json):
    con.execute("""CREATE TABLE t AS SELECT sin(i) AS x, -1 AS debt, if(i < 299000, [1.0], [1.0, 2.0]) AS ragged
        FROM range(300000) AS numbers(i); SET threads = 4""")
    if kind is TooLargeError:
        con.execute("SET memory_limit = '40MB'")
    con.execute(f"SET errors_as_json = {errors_as_json}")
    with pytest.raises(kind, match=f"^{method}: ") as raised:
        dbclust.label(con, "t", method, **options)
    with pytest.raises(duckdb.InvalidInputException) as in_sql:
        con.execute(f"FROM {call_sql(method, **options)}").fetchall()
    assert errors_as_json or re.match(f"Invalid Input Error: {str(raised.value)[:20]}", str(in_sql.value))
    assert "LINE" not in str(raised.value)


@pytest.mark.parametrize(
    "value",
    ["'#stand-in 0'", "'it''s -- (1) \"long\" " + "x" * 50 + "'", "'a'\n'b'", "(-1.5e0)::VARCHAR", "2 -(-3)"],
)
def test_rewriting_keeps_every_constant(con, value):
    query = f"""SELECT {value} AS "a'b (2)", {{'{"k" * 50}': (7)}} AS s, 1::DECIMAL(4) AS d -- it's"""
    for text in (query, f"SELECT {value} AS a, (8) AS b"):
        rewritten, original = con.sql(rewriting.with_builtins(text)), con.sql(text)
        assert (rewritten.description, rewritten.fetchall()) == (original.description, original.fetchall())


def test_a_call_with_other_values_is_not_rewritten_again(con):
    con.execute(
        "CREATE TABLE t AS SELECT i / 2 AS x FROM range(9) AS r(i); CREATE TABLE ix AS FROM grid_index('t', 1)"
    )
    counts = []
    for value in (0.7, 12.9):
        con.sql(f"FROM dbscan('t', {value}), region_query('ix', [{-value}], {value})")
        counts.append(rewriting._rewritten_pieces.cache_info().misses)
    assert counts[0] == counts[1]
