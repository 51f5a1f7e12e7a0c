"""Finding the calls in a Spark statement. None of this needs Spark."""

import subprocess
import sys

import pytest

import dbclust
from dbclust.engines.common.call_sites import Argument, replace_calls
from dbclust.engines.spark.syntax import SPARK, defines_a_view


def rewritten(text):
    sites = []
    return replace_calls(text, SPARK, lambda site: sites.append(site) or f"v{len(sites)}"), sites


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SELECT * FROM dbscan('t', 1)", "SELECT * FROM v1 "),
        ("from DBSCAN('t', f(1, 2))a join dbclust.kmeans('t', 2) b", "from v1 a join v2  b"),
        ("SELECT 1 FROM t JOIN u ON a = b, kmeans('t', 2)", "SELECT 1 FROM t JOIN u ON a = b, v1 "),
        ("SELECT (SELECT 1 FROM (kmeans('t', 2) JOIN u))", "SELECT (SELECT 1 FROM (v1  JOIN u))"),
        ("MERGE INTO t USING kmeans('t', 2) ON true", "MERGE INTO t USING v1  ON true"),
        ("explain FROM kmeans('t', 2) |> WHERE x > 1L", "explain FROM v1  |> WHERE x > 1L"),
        (
            "SELECT /*+ MERGE(a) */ 'é' FROM kmeans(')', 2) -- end",
            "SELECT /*+ MERGE(a) */ 'é' FROM v1  -- end",
        ),
    ],
)
def test_only_the_calls_change(text, expected):
    assert rewritten(text)[0] == expected


@pytest.mark.parametrize(
    "text",
    [
        "SELECT a, kmeans(x) FROM t GROUP BY a, kmeans(x) ORDER BY 1, kmeans(x)",
        "SELECT 'FROM kmeans(1)', `FROM kmeans(1)` FROM kmeans /* FROM kmeans(1) */",
        "SELECT a IS DISTINCT FROM kmeans(x), extract(year FROM d), kmeans(x) FROM other.kmeans(1)",
        "WITH a AS (FROM t), kmeans(x) AS (FROM a) FROM kmeans",
    ],
)
def test_what_is_no_call_stays(text):
    assert rewritten(text) == (text, [])


def test_arguments():
    [site] = rewritten(
        "FROM kmeans(TABLE(FROM t), 1 + 2, Init := [[1, 2], [a[0], 4]], `output` => '[a, b]')"
    )[1]
    assert site.arguments == [
        Argument(None, "FROM t", True),
        Argument(None, "1 + 2", False),
        Argument("init", "array(array(1, 2), array(a[0], 4))", False),
        Argument("output", "'[a, b]'", False),
    ]


def test_a_call_sees_the_ctes_before_it_and_around_it():
    _, sites = rewritten(
        "WITH a(x) AS (SELECT 1), b AS (FROM kmeans('a', 1)) "
        "SELECT * FROM (WITH c AS (FROM b) FROM kmeans('c', 1)), kmeans('b', 1)"
    )
    outer = "WITH a(x) AS (SELECT 1), b AS (FROM v1 )"
    assert [site.ctes for site in sites] == [
        ("WITH a(x) AS (SELECT 1)",),
        (outer, "WITH c AS (FROM b)"),
        (outer,),
    ]


@pytest.mark.parametrize(
    "text", ["FROM kmeans('t', 2", "FROM kmeans('t, 2)", "FROM kmeans('t',, 2)", "FROM kmeans(k :=)"]
)
def test_a_broken_call_is_refused(text):
    with pytest.raises(dbclust.ArgumentError, match=r"never closed|has no value"):
        rewritten(text)


def test_statements_that_keep_their_text():
    assert defines_a_view("/* x */ create or replace global temporary view v as select 1")
    assert defines_a_view("CACHE LAZY TABLE v AS SELECT 1")
    assert not defines_a_view("CREATE TABLE view AS SELECT 1")


def test_only_a_call_imports_pyspark_and_without_it_says_so():
    script = """
import sys, dbclust
dbclust.spark.sql, dbclust.connect()
assert "pyspark" not in sys.modules
sys.modules["pyspark"] = None
dbclust.spark.sql(None, "SELECT 1")
"""
    failure = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "DbclustError: dbclust.spark needs PySpark" in failure
