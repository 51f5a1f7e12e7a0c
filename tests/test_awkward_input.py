"""Awkward but honest input, through SQL, on every function that it can touch."""

import re

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import dbclust
from dbclust.features import names
from dbclust.functions.options import Whole
from dbclust.functions.registry import all_methods
from tests.helpers import call, call_sql

TWO_TRIPLES = [0, 0, 0, 1, 1, 1]
# Options with which each method finds them.
METHODS = {
    "dbscan": {"eps": 1.5, "min_pts": 2},
    "optics": {"min_pts": 2},
    "hdbscan": {"min_cluster_size": 2},
    "ordered_clusters": {"k": 2, "order_by": "id"},
} | {
    name: {"k": 2}
    for name in (
        "density_peaks",
        "gaussian_mixture",
        "kmeans",
        "bisecting_kmeans",
        "kmedoids",
        "isodata",
        "birch",
        "agnes",
        "diana",
    )
}
every_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(scope="module")
def con():
    with dbclust.connect() as con:
        con.execute(
            "CREATE TABLE t AS FROM (VALUES (1, 0), (2, 1), (3, 2), (4, 10), (5, 11), (6, 12)) AS v(id, x)"
        )
        yield con


def labels(con, method, source="t", **options):
    return call(con, method, source, **METHODS[method] | options)["cluster"]


@every_method
def test_the_type_and_name_of_a_feature_change_nothing(con, method):
    con.execute("""CREATE OR REPLACE TABLE "My Points" AS SELECT id, x::HUGEINT AS "Größe (cm)",
        x::DECIMAL(38, 20) + 1700000000 AS "it's", TIMESTAMPTZ '2024-03-31 00:59:59+00' + to_seconds(x) AS "a""b",
        [x] AS "select" FROM t""")
    for column in ("Größe (cm)", "IT'S", 'a"b', "select"):
        assert labels(con, method, "My Points", columns=column) == TWO_TRIPLES


@every_method
def test_groups_follow_their_collation_and_null_is_one(con, method):
    source = "SELECT *, ['a', 'A'][id % 2 + 1] COLLATE NOCASE AS letter, NULL::INTEGER AS absent FROM t"
    assert labels(con, method, source, partition_by=["letter", "absent"]) == TWO_TRIPLES


@every_method
def test_an_empty_list_is_a_missing_value(con, method):
    source = "SELECT id, [x] AS v FROM t UNION ALL VALUES (7, []), (8, [NULL]), (9, NULL)"
    assert labels(con, method, source) == [*TWO_TRIPLES, None, None, None]


@every_method
def test_the_largest_count_that_an_option_takes(con, method):
    for option in all_methods()[method].options:
        if isinstance(option.kind, Whole) and option.name != "n_init":
            expected = {"k": list(range(6)), "min_pts": [-1] * 6, "min_cluster_size": [-1] * 6}
            assert labels(con, method, **{option.name: option.kind.most}) == expected.get(
                option.name, TWO_TRIPLES
            )


def test_columns_with_one_name_and_ours_in_another_case_are_all_kept(con):
    result = call(
        con, "kmeans", 'SELECT x, x, \'a\' AS "CLUSTER", 1e9 * id AS "Cluster_Distance" FROM t', k=2
    )
    assert list(result)[:4] == ["x", "x_1", "previous_CLUSTER", "previous_Cluster_Distance"]
    assert result["cluster"] == TWO_TRIPLES


@pytest.mark.parametrize("method", [name for name in METHODS if all_methods()[name].outputs])
def test_a_run_under_another_output_is_not_taken_for_features(con, method):
    first = "FROM " + call_sql(method, output="seg", **METHODS[method])
    assert call(con, "cluster_scores", first, output="seg")["features"] == [["x"]]
    with pytest.raises(duckdb.Error, match=r"'seg'.* may come from an earlier run") as refusal:
        labels(con, "agnes", first)
    [option] = set(re.findall(r"exclude := \[.*?\]", str(refusal.value)))
    pasted = call_sql("cluster_features", first)[:-1]
    assert con.sql(f"SELECT column_name FROM {pasted}, {option}) WHERE used").fetchall() == [("x",)]


def test_columns_that_only_resemble_a_run_are_features(con):
    source = "SELECT x AS staff, 'cook' AS staff_role, 0 AS route, 0 AS route_distance FROM t"
    assert labels(con, "kmeans", source) == TWO_TRIPLES


@pytest.mark.parametrize("source", ["kmeans('t', 2)", " dbclust.DBSCAN('t', 1.5, 2) "])
def test_a_call_is_a_source(con, source):
    assert call(con, "cluster_summary", source)["center"] == [[("x", 1)], [("x", 11)]]


def test_a_pivot_is_a_query_and_a_name_with_brackets_is_a_name(con):
    con.execute('CREATE TABLE "sales(2024)" AS FROM t; CREATE TABLE "pivot table" AS FROM t')
    for source in ("UNPIVOT t ON x", "sales(2024)", "pivot table"):
        assert labels(con, "kmeans", source) == TWO_TRIPLES


@pytest.mark.parametrize("factor", ["1e200", "1e-200"])
@pytest.mark.parametrize("function", ["cluster_scores", "choose_k"])
def test_scores_refuse_values_whose_squares_leave_float64_under_any_flat_metric(con, function, factor):
    source = f"SELECT x * {factor} AS x, id // 4 AS cluster FROM t"
    options = {"metric": "manhattan"} | ({"method": "agnes", "k_max": 2} if function == "choose_k" else {})
    with pytest.raises(duckdb.Error, match=r"range of float64.*scale := 'standard'"):
        call(con, function, source, **options)
    assert call(con, function, source, scale="standard", **options)["davies_bouldin"] == [
        pytest.approx(2 / 15)
    ]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("t", {"columns": "x * 2"}, "For an expression or a field, select it under a name"),
        ("SELECT {'a': x} AS s FROM t", {"columns": "s.a"}, "For an expression or a field"),
        ("t", {"output": "x"}, r"'id' INTEGER \(named like a key\), 'x' INTEGER \(added by an earlier run\)"),
        ("SELECT '[1, 2]' AS embedding", {}, "lists were read as text, cast them.*read as categories"),
        ("t", {"k": None}, "k is required.* as in k := "),
    ],
)
def test_errors_name_the_way_out(con, source, options, message):
    with pytest.raises(duckdb.Error, match=message):
        labels(con, "kmeans", source, **options)


def test_a_word_after_an_acronym_is_a_word():
    assert names.is_key("SKUId") and names.is_latitude("GPSLat") and names.is_longitude("GPSLon")
    assert not names.is_key("PAID")


@pytest.mark.parametrize("keeps_order", [True, False])
def test_a_descending_default_order_changes_no_label(keeps_order):
    with dbclust.connect() as con:
        con.execute(f"SET default_order = 'desc'; SET preserve_insertion_order = {keeps_order}")
        con.execute("CREATE TABLE t AS SELECT i AS id, i // 3 * 10 + i % 3 AS x FROM range(6) AS r(i)")
        found = con.sql("SELECT cluster FROM ordered_clusters('t', 2, 'id') ORDER BY id ASC").fetchall()
        assert [label for (label,) in found] == TWO_TRIPLES
        con.execute("CREATE TEMP TABLE t AS FROM t LIMIT 4")
        assert dbclust.label(con, "t", "kmeans", k=2).rows == 4


def test_half_precision_embeddings(con):
    matrix = np.array([[0, 1], [0.5, 1], [9, 9]], np.float16)
    arrays = pa.FixedSizeListArray.from_arrays(matrix.ravel(), 2)
    for data in (matrix, pa.table({"v": list(matrix)}), pa.table({"v": arrays})):
        result = dbclust.cluster(data, "kmeans", k=2, connection=con)
        assert result.select("cluster, cluster_distance").fetchall() == [(0, 0.25), (0, 0.25), (1, 0)]


TOO_CLOSE = "SELECT unnest([0, 1e-200, 3e-200, 1, 2]) AS x"


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("kmeans", {"k": 4}),
        ("agnes", {"k": 4}),
        ("agnes", {"cut": 0}),
        ("hdbscan", {"min_cluster_size": 2}),
        ("dendrogram", {}),
        ("cluster_model", {"method": "kmedoids", "k": 4}),
    ],
)
def test_a_result_that_turns_on_distances_too_small_to_square_is_refused(con, function, options):
    with pytest.raises(duckdb.Error, match="rows differ only in values under 1e-137"):
        call(con, function, TOO_CLOSE, **options)
    assert call(con, function, f"SELECT round(x, 100) AS x FROM ({TOO_CLOSE})", **options)


def test_distances_too_small_to_square_do_no_harm_beside_larger_ones(con):
    assert call(con, "kmeans", TOO_CLOSE, k=3)["cluster"] == [0, 0, 0, 1, 2]
    assert call(con, "dbscan", TOO_CLOSE, eps=0.5, min_pts=2)["cluster"] == [0, 0, 0, -1, -1]
    assert call(con, "agnes", TOO_CLOSE, k=4, metric="manhattan")["cluster"] == [0, 0, 1, 2, 3]
    with pytest.raises(duckdb.Error, match="rows differ only in"):
        call(con, "kmeans", f"SELECT x, x < 1 AS g FROM ({TOO_CLOSE})", k=2, partition_by="g")
