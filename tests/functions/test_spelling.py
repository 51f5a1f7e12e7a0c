"""The call that ends a refusal is spelt for the interface that the user is in, and runs there as it is."""

import shlex

import duckdb
import pytest
from click.testing import CliRunner

import dbclust
from dbclust.cli.commands import main
from dbclust.functions.spelling import BEFORE_THE_CALL
from tests.features.test_diagnostics import UNTIDY
from tests.features.test_features import PLAIN, rows

TABLES = pytest.mark.parametrize("columns", [UNTIDY, f'{PLAIN}, i AS "2, a\'s"'], ids=["casts", "options"])


def closing_call(attempt):
    with pytest.raises((dbclust.DbclustError, duckdb.Error)) as error:
        attempt()
    return str(error.value).split(BEFORE_THE_CALL)[1]


@TABLES
@pytest.mark.parametrize("form", ["frame", "relation", "table", "query", "file"])
def test_python(con, tmp_path, columns, form):
    con.execute(f"CREATE TABLE t AS {rows(columns)}; COPY t TO '{tmp_path}/t.csv'")
    data = {
        "frame": con.table("t").to_arrow_table(),
        "relation": con.table("t"),
        "table": "t",
        "query": "FROM birch('t', k := 2, scale := 'standard', columns := 'x')",
        "file": tmp_path / "t.csv",
    }[form]
    closing = closing_call(lambda: dbclust.cluster(data, "kmeans", k=3, connection=con).fetchall())
    assert closing.startswith("dbclust.cluster(") and "__dbclust" not in closing
    result = eval(closing, {"dbclust": dbclust, "duckdb": duckdb, "con": con, "data": data})
    assert set(result.to_arrow_table()["cluster"].to_pylist()) == {0, 1, 2}


@TABLES
def test_label(con, columns):
    con.execute(f'CREATE TABLE "my t" AS {rows(columns)}')
    before = con.sql('FROM "my t"').to_arrow_table()
    closing = closing_call(lambda: dbclust.label(con, "my t", "kmeans", k=3, replace=True))
    assert closing.endswith("replace=True)")
    exec(closing, {"dbclust": dbclust, "con": con})
    after = con.sql('FROM "my t"').to_arrow_table()
    assert after.select(before.column_names) == before and set(after["cluster"].to_pylist()) == {0, 1, 2}


def test_label_reads_times_from_text(con):
    con.execute("CREATE TABLE t AS SELECT 0.0 AS x, '05/14/2014 09:0' || i AS seen FROM range(5) AS v(i)")
    closing = closing_call(
        lambda: dbclust.label(con, "t", "dbscan", eps=1, min_pts=2, time="SEEN", max_gap="1 minute")
    )
    exec(closing, {"dbclust": dbclust, "con": con})
    assert con.sql("SELECT DISTINCT cluster FROM t").fetchall() == [(0,)]


def run_refused_then_pasted(*words):
    refused = CliRunner().invoke(main, words)
    assert refused.exit_code
    closing = shlex.split(refused.output.split(BEFORE_THE_CALL)[1])
    for command in shlex.join(closing).split(" '&&' "):
        program, *arguments = shlex.split(command)
        result = CliRunner().invoke(main, arguments)
        assert (program, result.exit_code) == ("dbclust", 0), result.output


@pytest.mark.parametrize(
    "columns", [UNTIDY, f'{PLAIN}, i AS "2, a\'s"', f"{PLAIN}, '(' || i % 2 || ')' AS loss"]
)
def test_command_line(con, tmp_path, columns):
    con.execute(f"COPY ({rows(columns)}) TO '{tmp_path}/my t.csv'")
    out = str(tmp_path / "out.parquet")
    run_refused_then_pasted("kmeans", str(tmp_path / "my t.csv"), "--k", "3", "-o", out, "--threads", "1")
    assert con.execute("SELECT count(DISTINCT cluster) FROM read_parquet(?)", [out]).fetchall() == [(3,)]


@TABLES
def test_label_on_the_command_line(tmp_path, columns):
    with duckdb.connect(database := str(tmp_path / "my shop.duckdb")) as con:
        con.execute(f"CREATE TABLE t AS {rows(columns)}")
    run_refused_then_pasted("label", database, "t", "kmeans", "--k", "3")
    with duckdb.connect(database) as con:
        assert con.sql("SELECT count(DISTINCT cluster) FROM t").fetchall() == [(3,)]
