"""A path as a source. The command line reads it in the same way, so most cases go through both."""

import csv
import datetime
import gc
import gzip
import io
import json
import re
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

import dbclust
from dbclust.cli import main

HEADER = "name,x,y\n"
BODY = "".join(f"n{i},{i % 2 * 9}.5,{i % 2 * 7}.5\n" for i in range(6))
PAST_THE_SAMPLE = 30_000
# For variations on what another test has shown to be the same both ways.
ONE_WAY = pytest.mark.parametrize("run", ["sql"], indirect=True)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, name="p.csv"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    content = text if isinstance(text, bytes) else text.encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)


@pytest.fixture(params=["command", "sql"])
def run(request):
    """Calls a function on a path, and gives click's result."""

    def call(function, path, *more, **options):
        if request.param == "command":
            flags = [(f"--{name.replace('_', '-')}", str(value)) for name, value in options.items()]
            arguments = [function, path, *(word for flag in flags for word in flag)]
        else:
            named = "".join(f", {name} := {value!r}" for name, value in options.items())
            arguments = ["sql", f"FROM {function}({path!r}{named})"]
        return CliRunner().invoke(main, [*arguments, *more], catch_exceptions=False)

    return call


def column(result, name):
    assert result.exit_code == 0, result.stderr
    return [row[name] for row in csv.DictReader(io.StringIO(result.stdout))]


def source_in(error):
    """The source that a message advises."""
    return re.search(r"Give ('.*') as the source", str(error.value))[1]


@pytest.mark.parametrize(
    ("run", "odd"),
    [("command", "Smith, Inc,3.5,4.5"), ("sql", "short,3.5"), ("command", '"open,3.5,4.5')],
    indirect=["run"],
)
@pytest.mark.parametrize(("above", "below"), [(0, 0), (166, 0), (5_000, 1)])
def test_a_ragged_line_is_refused_and_nothing_is_overwritten(run, odd, above, below):
    write(text := f"{HEADER}{BODY * above}{odd}\n{BODY * below}")
    result = run("dbscan", "p.csv", "-o", "p.csv", eps=1)
    assert result.exit_code == 1
    assert f"Line {6 * above + 2} has" in result.stderr
    assert odd in result.stderr
    assert Path("p.csv").read_text() == text


@pytest.mark.parametrize(
    "text",
    [
        f"Sales report\n\n{HEADER}{BODY}",
        f"# exported, by a tool\n{HEADER}{BODY}",
        f"\n\n{HEADER}{BODY}\n",
        f"Sales, by shop\nIn euros\n{(HEADER + BODY).replace(',', ';')}",
        f"sep=;\n{(HEADER + BODY).replace(',', ';')}",
    ],
)
@ONE_WAY
def test_a_title_is_skipped(run, text):
    write(text)
    assert column(run("dbscan", "p.csv", eps=1), "name") == [f"n{i}" for i in range(6)]


@pytest.mark.parametrize(
    "content",
    [
        f"Sales report,,\n,,\n{HEADER}{BODY}".encode(),
        f"a,b\n1,2\n{HEADER}{BODY}".encode(),
        f"{HEADER}{BODY}".replace("n3", "ü").encode("latin-1"),
        f"{HEADER}{BODY}".encode("utf-16"),
    ],
)
def test_the_source_that_a_refusal_gives_runs(con, content):
    write(content, "it's [1].csv")
    with pytest.raises(dbclust.DataError) as error:
        dbclust.cluster("it's [1].csv", "dbscan", eps=1, connection=con)
    assert con.sql(f"SELECT cluster FROM dbscan({source_in(error)}, 1, 2)").fetchall() == [(0,), (1,)] * 3


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("country,2023,2024\na,7,8\nb,9,9\n", 2),
        ("0,1\n0.5,1.5\n2.5,3.5\n", 2),
        ("a,1950,2020\nb,1960,2010\n", 2),
        ("0,1\n1,1\n2,3\n", 3),
        ('name,x\n"a\nb; c\n\nd; e\nf; g\nh; i",1\n', 1),
    ],
)
def test_a_header_is_told_from_a_row(con, text, rows):
    write(text)
    assert len(con.sql("FROM dbscan('p.csv', 1)").fetchall()) == rows


@pytest.mark.parametrize("name", ["p.csv", "p.csv.gz"])
def test_a_last_line_of_totals_is_refused(run, name):
    write(f"{HEADER}{BODY}Total,30,24\n,,\n", name)
    message = run("dbscan", name, eps=1).stderr
    assert "looks like a total" in message
    assert "Total" in column(run("dbscan", message.split("as a query: ")[1].strip(), eps=1), "name")
    write(f"{HEADER}Total,30,24\n{BODY}", name)
    assert len(column(run("dbscan", name, eps=1), "name")) == 7


@pytest.mark.parametrize("names", [["#N/A", "b", "c"], ["a", "#N/A", "c"], ["'t Hooft", "Jones'", "c"]])
@ONE_WAY
def test_no_row_is_taken_for_a_comment_or_a_quotation(run, names):
    write(HEADER + "".join(f"{name},1.5,2.5\n" for name in names) + BODY)
    assert column(run("dbscan", "p.csv", eps=1), "name")[:3] == names


@pytest.mark.parametrize("above", [0, PAST_THE_SAMPLE])
def test_columns_that_are_no_features_keep_their_text(run, above):
    pairs = {
        "us": ("03/04/2024", "03/05/2024"),
        "iso": ("2024-03-04", "2024-3-5"),
        "stamp": ("2024-03-04T10:00:00+02:00", "2024-03-04T10:00:00Z"),
        "clock": ("10:00", "9:30"),
        "word": ("yes", "no"),
        "truth": ("true", "TRUE"),
        "hex": ("31", "0x1F"),
        "zip": ("12345", "01234"),
        "phone": ("4912345", "+4912345"),
        "real": ("1.5", "01.5"),
        "grouped": ("1.5", "1_000"),
        "long": ("1", "123456789012345678901234567890"),
        "quoted": ("a", 'b, "c"'),
    }
    usual, last = zip(*pairs.values(), strict=True)
    with open("p.csv", "w", newline="") as file:
        csv.writer(file).writerows([["x", *pairs], *[[0.5, *usual]] * (above + 1), [0.5, *last]])
    result = run("dbscan", "p.csv", eps=1, columns="x")
    assert result.exit_code == 0, result.stderr
    rows = list(csv.reader(io.StringIO(result.stdout)))
    assert [tuple(row[1:-2]) for row in rows[-2:]] == [usual, last]


def test_a_type_that_keeps_the_text_is_given(con):
    write(
        "n,x,day,seen,ok,late\n"
        + "1,0.5,2024-03-04,2024-03-04 10:00:00,true,\n" * PAST_THE_SAMPLE
        + ",,,,,7\n"
    )
    types = con.sql("FROM dbscan('p.csv', 1, columns := ['x'])").types[:6]
    assert types == ["BIGINT", "DOUBLE", "DATE", "TIMESTAMP", "BOOLEAN", "BIGINT"]


def test_a_column_that_the_call_needs_is_read_for_its_values(con):
    write("x,ok,day\n0,yes,28/02/2024\n0,yes,29/02/2024\n0,no,13/03/2024\n")
    options = "columns := ['x', 'OK'], time := 'day', max_gap := INTERVAL 1 DAY"
    rows = con.sql(f"SELECT ok, day, cluster FROM dbscan('p.csv', 1, 2, {options})").fetchall()
    assert rows[1:] == [(True, datetime.date(2024, 2, 29), 0), (False, datetime.date(2024, 3, 13), -1)]
    con.execute(f"CREATE TABLE m AS FROM cluster_model('p.csv', 'dbscan', eps := 1, min_pts := 2, {options})")
    assert con.sql("SELECT cluster FROM cluster_predict('p.csv', 'm')").fetchall() == [(0,), (0,), (-1,)]


def test_a_late_word_in_a_named_feature_does_not_make_it_categories(run):
    write("x\n" + "1\n" * PAST_THE_SAMPLE + "NA\n")
    result = run("kmeans", "p.csv", k=1, columns="x")
    assert result.exit_code == 1
    assert str(PAST_THE_SAMPLE + 2) in result.stderr


@pytest.mark.parametrize(
    ("run", "name"),
    [("command", "p.csv.gz"), ("sql", "p.csv"), ("sql", "p.jsonl"), ("command", "*.csv")],
    indirect=["run"],
)
def test_a_late_fraction_is_not_rounded(con, run, name):
    values = [0] * PAST_THE_SAMPLE + [0.4]
    if "json" in name:
        write("".join(json.dumps({"x": value, "other": value}) + "\n" for value in values), name)
    else:
        write("x,other\n" + "0,0\n" * 3_000, "a.csv")
        write("x,other\n" + "".join(f"{value},{value}\n" for value in values), name.replace("*", "p"))
    con.execute(
        "COPY (FROM cluster_model('FROM (VALUES (0.0), (0.5)) t(x)', 'kmeans', k := 2)) TO 'm.parquet'"
    )
    for result in (
        run("cluster_predict", name, model="m.parquet"),
        run("dbscan", name, eps=0.1, columns="x"),
    ):
        assert column(result, "x")[-1] == column(result, "other")[-1] == "0.4"
        assert column(result, "cluster")[-1] != column(result, "cluster")[0]


@pytest.mark.parametrize("ending", ["csv", "parquet", "json"])
@pytest.mark.parametrize(("name", "other"), [("run[1]", "run1"), ("x=5/p", "q"), ("a[1]/p", "a1/p")])
@ONE_WAY
def test_the_named_file_is_read_as_it_is(con, run, name, other, ending):
    for path, x in ((name, 1), (other, 2)):
        Path(path).parent.mkdir(exist_ok=True)
        con.execute(f"COPY (SELECT {x} AS x) TO '{path}.{ending}'")
    assert column(run("dbscan", f"{name}.{ending}", eps=1), "x") == ["1"]


def test_so_is_a_model(con, run):
    write("x\n0\n")
    for name, x in (("m[1]", 3), ("m1", 4)):
        con.execute(f"COPY (FROM cluster_model('SELECT {x} AS x', 'kmeans', k := 1)) TO '{name}.parquet'")
    assert column(run("cluster_predict", "p.csv", model="m[1].parquet"), "cluster_distance") == ["3.0"]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_glob_reads_hive_folders(con, run, ending):
    con.execute(
        f"COPY (SELECT range AS x, range % 2 AS g FROM range(4)) TO 'd' (FORMAT {ending}, PARTITION_BY g)"
    )
    result = run("dbscan", f"d/g=[01]/*.{ending}", eps=1)
    assert (column(result, "x"), column(result, "g")) == (list("0213"), list("0011"))


def test_a_globs_files_are_matched_by_their_headers(run):
    for name, text in {"a": "x,y\n", "b": "x,y\n1,2\n", "c": "y;x\n4;3\n", "d": ""}.items():
        write(text, f"{name}.csv")
    assert column(run("dbscan", "*.csv", eps=1), "x") == ["1", "3"]
    write("x,z\n5,6\n", "e.csv")
    source = run("dbscan", "[be].csv", eps=1).stderr.split("as a query: ")[1].strip()
    assert column(run("dbscan", source, eps=1), "x") == ["1", "5"]


def test_files_that_share_a_header_are_each_checked(run):
    for name, text in {"a": BODY * 2, "b": "", "c": "007,1,2\r\n", "d": "8,0.25,2\n"}.items():
        write(HEADER.replace("\n", "\r\n" if name == "c" else "\n") + text, f"{name}.csv")
    result = run("dbscan", "*.csv", eps=1)
    assert (column(result, "name")[12:], column(result, "x")[12:]) == (["007", "8"], ["1.0", "0.25"])
    for odd, cause in (
        ("short,1", "e.csv cannot be read. Line 3"),
        ("Total,1,2", "e.csv looks like a total"),
    ):
        write(f"{HEADER}a,1,2\n{odd}\n", "e.csv")
        write(f"{HEADER}{BODY}{odd[0]},1,2\n", "f.csv")
        assert cause in run("dbscan", "*.csv", eps=1).stderr


@pytest.mark.parametrize(("rows", "expected"), [("", []), ("a,,2.5\n", [""]), (",,\n", [""])])
def test_a_file_with_no_value_in_a_feature(con, run, rows, expected):
    write(HEADER + BODY, "fit.csv")
    con.execute("COPY (FROM cluster_model('fit.csv', 'kmeans', k := 2)) TO 'm.parquet'")
    write(HEADER + rows)
    assert column(run("cluster_predict", "p.csv", model="m.parquet"), "cluster") == expected
    assert column(run("kmeans", "p.csv", k=2), "cluster") == expected
    assert column(run("kmeans", "p.csv", k=2, columns=["x", "y"]), "cluster") == expected


def test_a_model_says_which_columns_are_text_or_keys(con):
    rows = "FROM (VALUES (DATE '2024-01-01', 'a', 0), (DATE '2024-01-01', '7', 9)) AS t(day, kind, x)"
    options = "k := 2, columns := ['kind', 'x'], partition_by := 'day'"
    con.execute(f"CREATE TABLE m AS FROM cluster_model(?, 'kmeans', {options})", [rows])
    for row, expected in (("", []), ("2024-01-01,7,9\n", [(0,)]), (",,9\n", [(None,)])):
        write(f"day,kind,x\n{row}")
        assert con.sql("SELECT cluster_distance FROM cluster_predict('p.csv', 'm')").fetchall() == expected


def test_an_empty_column_among_many_rows_is_no_feature(run):
    write("name,x,y,note\n" + BODY.replace("\n", ",\n"))
    assert column(run("kmeans", "p.csv", k=2), "cluster") == ["0", "1"] * 3


def test_a_changed_file_is_looked_at_again(con):
    con.execute("PREPARE labelled AS SELECT x FROM dbscan($1, 1)")
    write("x\n1\n")
    con.execute("CREATE VIEW v AS SELECT x FROM dbscan('p.csv', 1); PREPARE fixed AS FROM v")
    for value in (100, 0.4):
        write(f"x\n{value}\n")
        for statement in ("FROM v", "EXECUTE labelled('p.csv')", "EXECUTE fixed"):
            assert con.execute(statement).fetchall() == [(value,)]


def test_a_query_is_read_as_written(con):
    write("x,ok\n1,yes\n")
    assert con.sql("SELECT ok FROM dbscan('FROM ''p.csv''', 1)").fetchall() == [(True,)]


def test_a_table_may_be_named_like_a_file(con):
    con.execute("CREATE SCHEMA staging; CREATE TABLE staging.csv AS SELECT 1 AS x")
    assert con.sql("SELECT x FROM dbscan('staging.csv', 1)").fetchall() == [(1,)]


@pytest.mark.parametrize("outlives", [False, True])
def test_a_file_is_read_with_the_databases_permissions(outlives):
    write(f"{HEADER}private\n")
    write(HEADER + BODY, "good.csv")
    first = dbclust.connect("shop.duckdb")
    with duckdb.connect("shop.duckdb") as second:
        if outlives:
            first.close()
            gc.collect()
        assert len(second.sql("FROM dbclust.dbscan('good.csv', 1)").fetchall()) == 6
        second.execute("SET enable_external_access = false")
        with pytest.raises(duckdb.PermissionException):
            second.sql("FROM dbclust.dbscan('p.csv', 1)")
    first.close()
