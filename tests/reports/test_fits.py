"""Reports on labels measure as the fit did, or refuse."""

import re

import duckdb
import numpy as np
import pytest

import dbclust
from dbclust.functions.registry import all_methods
from dbclust.functions.spelling import BEFORE_THE_CALL
from dbclust.runtime.messages import show
from tests.helpers import blobs, call, call_sql, make_table
from tests.reports.explained import rows_of

OPTIONS = """columns := ['x0', 'x1', 'colour'], scale := 'standard', weight := 'w', partition_by := 'g',
    missing := 'impute', column_weights := {'x1': 2.5}"""
KEYWORDS = {
    "columns": ["x0", "x1", "colour"],
    "scale": "standard",
    "weight": "w",
    "partition_by": "g",
    "missing": "impute",
    "column_weights": {"x1": 2.5},
}
FIT = f"kmeans('t', 3, {OPTIONS})"
REPORTS = ("cluster_scores", "cluster_summary")


@pytest.fixture
def table(con):
    values, steps = blobs(300, 3) * [1, 1000, 50], np.arange(300)
    values[::29, 0] = np.nan
    colours = np.where(values[:, 2] > 0, "red", "blue")
    make_table(con, values, colour=colours, w=1.0 + steps % 3, g=np.where(steps % 2, "a", "b"))
    return con


@pytest.mark.parametrize("report", REPORTS)
def test_a_call_a_comment_or_a_model_tells_the_fits_options(table, report):
    con = table
    con.execute(f"CREATE TABLE stored AS FROM {FIT}; CREATE VIEW seen AS FROM {FIT}")
    con.execute(f"CREATE TABLE m AS FROM cluster_model('t', 'kmeans', k := 3, {OPTIONS})")
    expected = con.sql(f"FROM {report}('stored', {OPTIONS})").fetchall()
    assert {row[0] for row in expected} == {"a", "b"}
    earlier = FIT.replace("'t'", "'FROM dbscan(''t'', 1, columns := ''x2'')'")
    for query in (
        f"FROM {report}({show(FIT)})",
        f"FROM {report}({show(earlier)})",
        f"FROM {report}('seen')",
        f"WITH made AS (FROM {FIT}) FROM {report}('made')",
        f"FROM {report}('stored', model := 'm')",
        f"FROM {report}('FROM cluster_predict(''t'', ''m'')')",
    ):
        assert con.sql(query).fetchall() == expected, query
    for rows in (con.table("t"), con.table("t").to_arrow_table()):
        labelled = dbclust.cluster(rows, "kmeans", k=3, connection=con, **KEYWORDS)
        assert dbclust.cluster(labelled, report, connection=con).fetchall() == expected

    dbclust.label(con, "t", "kmeans", k=3, **KEYWORDS)
    for source in ("t", "FROM main.t WHERE true", con.table("t")):
        assert dbclust.cluster(source, report, connection=con).fetchall() == expected
    assert con.sql("SELECT count(*) FROM t").fetchall() == [(300,)]


def test_a_comment_outlives_new_columns_and_is_read_from_a_read_only_file(tmp_path):
    with dbclust.connect(tmp_path / "shop.duckdb") as con:
        make_table(con, blobs(100))
        dbclust.label(con, "t", "dbscan", eps=0.5, scale="minmax", output="seg")
        con.execute("ALTER TABLE t ADD later DOUBLE DEFAULT 1")
    with dbclust.connect(tmp_path / "shop.duckdb", read_only=True) as con:
        con.execute("BEGIN")
        [row] = rows_of(con, "cluster_scores", output="seg")
        assert (row["features"], row["scale"]) == (["x0", "x1"], "minmax")
        assert dbclust.plot(con.table("t")).axes[0].get_xlabel() == "x0"


def test_given_options_win_and_explanations_take_the_groups_and_weights(table):
    [row, _] = rows_of(table, "cluster_scores", FIT, columns="x2")
    assert (row["features"], row["scale"]) == (["x2"], "standard")
    assert rows_of(table, "cluster_scores", FIT, scale="none", exclude="x1")[0]["scale"] == "none"
    assert rows_of(table, "cluster_scores", f"SELECT x2, cluster FROM {FIT}")[0]["features"] == ["x2"]
    rules = rows_of(table, "cluster_rules", FIT)
    assert [rule["g"] for rule in rules] == list("aaabbb") and sum(rule["size"] for rule in rules) == 600
    assert "x2" in call(table, "cluster_profile", FIT)["column_name"]


@pytest.mark.parametrize("report", REPORTS)
@pytest.mark.parametrize("given", [{}, {"columns": ["x0", "x1"]}, {"scale": "standard"}])
def test_stored_distances_that_differ_are_refused_with_the_fits_options(con, report, given):
    make_table(con, blobs(400, 3) * [1, 3000, 2])
    con.execute("CREATE TABLE stored AS FROM kmeans('t', 4, columns := ['x0', 'x1'], scale := 'standard')")
    with pytest.raises(duckdb.Error, match="'cluster_distance' shows") as refusal:
        call(con, report, "stored", **given)
    remedy, as_it_is = re.findall(r"columns := \[.*?\], scale := '\w+'", str(refusal.value))[:2]
    assert con.sql(f"FROM {str(refusal.value).partition(BEFORE_THE_CALL)[2].splitlines()[0]}").fetchall()
    assert remedy == "columns := ['x0', 'x1'], scale := 'standard'"
    for options in (remedy, as_it_is):
        assert con.sql(f"FROM {report}('stored', {options})").fetchall()
    assert call(con, report, "stored", columns="x2")["features"][0] == ["x2"]


def test_a_fit_that_cannot_be_worked_out_is_refused_too(table):
    table.execute(f"CREATE TABLE stored AS FROM {FIT}")
    with pytest.raises(duckdb.Error, match=r"Give the fit's own.*model := "):
        call(table, "cluster_scores", "stored")


@pytest.mark.parametrize(
    "method",
    [m for m in all_methods().values() if "cluster_distance" in m.added_names("cluster") and m.run],
    ids=lambda method: method.name,
)
def test_distances_that_agree_are_not_refused_even_for_some_of_the_rows(con, method):
    make_table(con, blobs(600, spread=0.4) * [1, 2])
    con.execute(f"CREATE TABLE stored AS FROM {call_sql(method.name, **method.example)}")
    for source in ("stored", "FROM stored WHERE sin(9 * x0) > 0 AND x1 > (SELECT median(x1) FROM t)"):
        assert call(con, "cluster_scores", source)["clusters"][0] >= 1
    by_pairs = "SELECT *, row_number() OVER () // 2 AS pair FROM stored"
    assert len(call(con, "cluster_scores", by_pairs, partition_by="pair")["clusters"]) == 301


def test_a_dbscan_models_distances_are_no_ground_for_a_refusal(con):
    make_table(con, blobs(600))
    con.execute("CREATE TABLE m AS FROM cluster_model('t', 'dbscan', eps := 2)")
    con.execute("CREATE TABLE stored AS FROM cluster_predict('t', 'm')")
    assert call(con, "cluster_scores", "stored")["clusters"][0] >= 1


def suggested(con, options=""):
    return [
        text
        for (text,) in con.sql(f"SELECT call FROM choose_method('t'{options}) WHERE suggested").fetchall()
    ]


@pytest.mark.parametrize("report", REPORTS)
def test_auto_clusters_labels_are_measured_as_it_chose(con, report):
    values = blobs(150, 3) * [1, 1000, 50]
    values[::29, 0] = np.nan
    prices, notes = [f"${value:,.2f}" for value in values[:, 1] + 90_000], [f"note {i}" for i in range(150)]
    make_table(con, values[:, [0, 2]], price=prices, note=notes, kind=np.resize(["a", "b"], 150))
    [named] = suggested(con, ", 3")
    expected = con.sql(f"FROM {report}({show(named)})").fetchall()
    assert expected[0][-3:] == (["x0", "x1", "price"], "auto", "euclidean")
    con.execute("CREATE TABLE stored AS FROM auto_cluster('t', 3)")
    con.execute("CREATE TABLE m AS FROM cluster_model('t', 'auto_cluster', k := 3)")
    for source in (
        "'SELECT *, random() AS later FROM auto_cluster(''t'', 3)'",
        "'stored'",
        "'stored', model := 'm'",
    ):
        assert con.sql(f"FROM {report}({source})").fetchall() == expected, source
    labelled = dbclust.cluster(con.table("t").to_arrow_table(), k=3, connection=con)
    assert dbclust.cluster(labelled, report, connection=con).fetchall() == expected
    dbclust.label(con, "t", "auto_cluster", k=3)
    assert con.sql(f"FROM {report}('t')").fetchall() == expected
    assert rows_of(con, report, scale="minmax")[0]["scale"] == "minmax"
    assert con.sql(f"FROM {report}('FROM t WHERE false')").fetchall() == []


def test_each_group_is_measured_as_auto_cluster_chose_for_it(con):
    values = np.vstack([blobs(100), blobs(100) * [1, 1000]])
    make_table(con, values, g=np.repeat(["a", "b"], 100))
    rows = rows_of(con, "cluster_scores", "auto_cluster('t', partition_by := 'g')", truth="g")
    assert [row["scale"] for row in rows] == ["none", "auto"]
    for place, named in enumerate(suggested(con, ", partition_by := 'g'")):
        assert rows[place] == rows_of(con, "cluster_scores", named, truth="g")[place]


def test_places_that_auto_cluster_found_are_measured_in_metres(con):
    make_table(con, blobs(100))
    points = "SELECT ('POINT(' || 100 + x0 || ' ' || x1 || ')')::GEOMETRY('OGC:CRS84') AS place FROM t"
    for places in ("SELECT 100 + x0 AS lon, x1 AS lat FROM t", points):
        con.execute(f"CREATE OR REPLACE TABLE stored AS FROM auto_cluster({show(places)})")
        rows = rows_of(con, "cluster_summary", "stored")
        assert rows == rows_of(con, "cluster_summary", "stored", metric="haversine", scale="none")
        assert rows[0]["metric"] == "haversine" and rows[0]["radius"] > 1000
        noted = "SELECT *, 'ab'[1 + cluster % 2] AS kind FROM stored"
        assert len(rows_of(con, "cluster_outlines", noted)) == len(rows)
