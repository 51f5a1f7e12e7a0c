"""Run as a program, since the functions are found once in a process. Give it "spark" to try that engine."""

import sys
from pathlib import Path
from unittest import mock

import dbclust.functions.methods

dbclust.functions.methods.__path__.append(str(Path(__file__).with_name("declarations")))

ROWS = "SELECT id, id % 10 * 1.0 AS x, 0.5 AS y FROM range(400) AS r(id)"
EXPECTED = [(int(row % 10 > 7), abs((row % 10) ** 3 - 364.5)) for row in range(400)]
OPTIONS = "columns := ['x', 'y'], metric := 'cubic'"


def check_sql(fetch):
    from dbclust.execution.out_of_core import sizes

    model = f"SELECT * FROM cluster_model('t', 'halves', {OPTIONS})".replace("'", "''")
    for rows in (1000, 100):
        with mock.patch.object(sizes, "for_width", return_value=sizes.Sizes(rows, 20, rows)):
            for call in (f"halves('t', {OPTIONS})", f"cluster_predict('t', '{model}')"):
                assert fetch(f"SELECT cluster, cluster_margin FROM {call}") == EXPECTED, call


def on_duckdb():
    from click.testing import CliRunner

    from dbclust.cli import main

    con, added = dbclust.connect(), "cluster, cluster_margin"
    con.execute(f"CREATE TABLE t AS {ROWS}")
    check_sql(lambda query: con.sql(query).fetchall())
    result = dbclust.cluster(con.sql("FROM t").to_arrow_table(), "halves", metric="cubic")
    assert result.select(added).fetchall() == EXPECTED and dbclust.plot(result).axes
    printed = CliRunner().invoke(main, ["halves", ROWS, "--metric", "cubic"]).stdout.splitlines()
    assert [line.split(",")[-2:] for line in printed[1:]] == [list(map(str, row)) for row in EXPECTED]
    con.execute(f"CREATE TABLE m AS FROM cluster_model('t', 'halves', {OPTIONS})")
    for method, options in (("halves", {"metric": "cubic"}), ("cluster_predict", {"model": "m"})):
        con.execute("CREATE OR REPLACE TABLE u AS FROM t")
        dbclust.label(con, "u", method, **options)
        assert con.sql(f"SELECT {added} FROM u").fetchall() == EXPECTED


def on_spark():
    from tests.engines.spark import applications

    workers = {"spark.python.daemon.module": "tests.example_method.daemon"}
    spark = applications.start("local[2]", applications.QUICK_SETTINGS | workers)
    spark.sql(ROWS).createTempView("t")
    check_sql(lambda query: list(map(tuple, dbclust.spark.sql(spark, query.replace("''", "\\'")).collect())))


if __name__ == "__main__":
    on_spark() if sys.argv[1:] == ["spark"] else on_duckdb()
