import csv
import gzip
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

from dbclust.cli import main
from dbclust.cli.flags import flag_name
from dbclust.functions.registry import all_functions

HEADER = ["name", "x", "y"]
ROWS = [[f"n{i}", f"{i % 2 * 9 + i / 100:.2f}", f"{i % 2 * -7 + i % 5 / 10:.1f}"] for i in range(25)]
LABELS = [i % 2 for i in range(25)]
DBSCAN = ("dbscan", "points.csv", "--eps", "1")
COMMAND = [sys.executable, "-m", "dbclust"]


def as_csv(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


CLEAN = as_csv([HEADER, *ROWS])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("points.csv").write_text(CLEAN)
    return tmp_path


def run(*arguments, code=0, stdin=None):
    result = CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def labels(result, column="cluster"):
    header, *rows = (line.split(",") for line in result.stdout.splitlines())
    return [int(row[header.index(column)]) for row in rows]


def stored_labels(source):
    return [label for (label,) in duckdb.sql(f"SELECT cluster FROM {source}").fetchall()]


@pytest.mark.parametrize("name", all_functions())
def test_every_function_has_a_command_with_its_options(name):
    text = run(name, "--help").stdout
    options = all_functions()[name].all_options[1:]
    assert all((flag_name(option.name) in text) != bool(option.same_as) for option in options)


def test_the_help_lists_every_command_once_under_its_family():
    text = run("--help").stdout
    assert sorted(re.findall(r"^  ([a-z_]+)  ", text, re.MULTILINE)) == sorted(main.commands)
    assert re.search(
        "Commands:.*sql.*Methods:.*kmeans.*Reports:.*choose_k.*Models.*cluster_model", text, re.DOTALL
    )


def test_a_file_given_as_the_label_column_is_refused():
    assert "use -o 'my out.csv'" in run(*DBSCAN, "--output", "my out.csv", code=2).stderr
    assert labels(run(*DBSCAN, "--output", "run.2"), "run.2") == LABELS


def test_a_true_or_false_option_is_a_flag_without_a_value():
    Path("uneven.csv").write_text("x\n1\n2\n3\n50\n")
    assert labels(run("kmeans", "--balanced", "uneven.csv", "--k", "2")) == [0, 0, 1, 1]
    assert labels(run("kmeans", "--no-balanced", "uneven.csv", "--k", "2")) == [0, 0, 0, 1]


@pytest.mark.parametrize("switch", ["--allow-single-cluster", "--no-allow-single-cluster"])
def test_the_call_that_ends_a_refusal_keeps_such_a_flag(switch):
    Path("wide.csv").write_text("x,y\n" + "".join(f"{i * i * 1000.5},{i % 3}\n" for i in range(30)))
    refusal = run("hdbscan", "wide.csv", switch, code=1).stderr
    call = shlex.split(refusal.splitlines()[-1])
    assert switch in call
    run(*call[1:])


def test_a_method_and_its_query_give_the_same():
    query = "FROM dbscan('points.csv', 1)"
    assert labels(run(*DBSCAN)) == LABELS
    assert run("sql", query).stdout == run("sql", "-", stdin=query).stdout == run(*DBSCAN).stdout
    assert labels(run("dbscan", "-", "--eps", "1", stdin=CLEAN)) == LABELS
    assert labels(run("dbscan", "SELECT x FROM 'points.csv'", "--eps", "1")) == LABELS
    assert labels(run("dbscan", "*.csv", "--eps", "1")) == LABELS


@pytest.mark.parametrize(
    "flags",
    [
        ["--columns", "x, y"],
        ["--columns", "x", "--columns", "Y"],
        ["--columns", "['x', 'y']", "--scale", "Standard"],
        ["--init", "[[0, 0], [9, -7]]", "--tol", ".001"],
        ["--init", "random", "--seed", "3", "--threads", "1", "--memory-limit", "1GB"],
    ],
)
def test_values_as_they_are_typed(flags):
    assert labels(run("kmeans", "points.csv", "--k", "2", *flags)) == LABELS


def test_a_model_through_a_file():
    run("cluster_model", "points.csv", "--method", "kmeans", "--k", "2", "-o", "model.parquet")
    assert labels(run("cluster_predict", "points.csv", "--model", "model.parquet")) == LABELS
    run("sql", "CREATE TABLE t AS FROM 'points.csv'", "--db", "shop.duckdb")
    run("label", "shop.duckdb", "t", "cluster_predict", "--model", "model.parquet")
    assert labels(run("sql", "FROM t", "--db", "shop.duckdb")) == LABELS


@pytest.mark.parametrize("flags", [(), ("--method", "kmeans")])
def test_label_takes_a_method_that_has_an_option_called_method(flags):
    run("sql", "CREATE TABLE t AS FROM 'points.csv'", "--db", "shop.duckdb")
    run("label", "shop.duckdb", "t", "auto_cluster", "--k", "2", *flags)
    assert labels(run("sql", "FROM t", "--db", "shop.duckdb")) == LABELS


@pytest.mark.parametrize("point", ["9,-7", "{'y': -7, 'x': 9}"])
def test_an_index_through_a_file(point):
    run("grid_index", "points.csv", "--eps", "1", "-o", "index.parquet")
    assert (
        len(run("region_query", "index.parquet", "--point", point, "--radius", "2").stdout.split()) == 1 + 12
    )


def test_a_name_that_looks_like_a_number_stays_a_name():
    assert labels(run("density-peaks", "points.csv", "--k", "2", "--output", "2024"), "2024") == LABELS


def test_a_length_of_time():
    rows = "SELECT 0.0 AS x, make_timestamp(unnest([0, 600, 1201]) * 1000000::BIGINT) AS seen"
    flags = ["--eps", "1", "--min-pts", "2", "--time", "seen", "--max-gap", "10 minutes"]
    assert labels(run("dbscan", rows, *flags)) == [0, 0, -1]


@pytest.mark.parametrize(
    "name", ["o.csv", "o.tsv", "o.parquet", "o.json", "o.jsonl", "it's.csv.gz", "points.csv"]
)
def test_output_files(name):
    assert run(*DBSCAN, "-o", name).stdout == ""
    assert stored_labels(f'"{name}"') == LABELS
    assert set(os.listdir()) == {name, "points.csv"}
    assert labels(run("dbscan", name, "--eps", "1")) == LABELS


def test_formats_on_standard_output():
    assert [row["cluster"] for row in json.loads(run(*DBSCAN, "--format", "json").stdout)] == LABELS
    assert "│ cluster │" in run(*DBSCAN, "--format", "table").stdout
    assert run(*DBSCAN, "--format", "parquet").stdout_bytes.startswith(b"PAR1")


def test_a_plot_beside_the_rows():
    run(*DBSCAN, "--plot", "out.png", "-o", "out.csv")
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    assert stored_labels("'out.csv'") == LABELS
    run("sql", "FROM dendrogram('points.csv')", "--plot", "tree.svg")
    assert "<svg" in Path("tree.svg").read_text()


def test_a_result_that_cannot_be_drawn_leaves_both_old_files():
    for name in ("out.csv", "out.png"):
        Path(name).write_text("old")
    run("sql", "SELECT 'no label' AS note", "--plot", "out.png", "-o", "out.csv", code=2)
    assert Path("out.csv").read_text() == Path("out.png").read_text() == "old"


def test_a_failed_run_leaves_the_old_file():
    Path("out.csv").write_text("old")
    late_failure = "SELECT CASE WHEN i < 500000 THEN i ELSE error('late') END FROM range(600000) AS r(i)"
    assert "late" in run("sql", late_failure, "-o", "out.csv", code=1).stderr
    assert run("sql", late_failure, code=1).stdout == ""
    assert Path("out.csv").read_text() == "old"
    assert set(os.listdir()) == {"out.csv", "points.csv"}


@pytest.mark.skipif(sys.platform == "win32", reason="links and modes")
def test_a_replaced_file_keeps_its_mode_and_links():
    Path("real.csv").touch(0o600)
    Path("link.csv").symlink_to("real.csv")
    run(*DBSCAN, "-o", "link.csv")
    assert Path("link.csv").is_symlink()
    assert Path("real.csv").stat().st_mode & 0o777 == 0o600
    assert stored_labels("'real.csv'") == LABELS


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["dbscan", "points.csv"], 2, "Missing option '--eps'. Rows at most this far apart"),
        (["dbscan", "points.csv", "--eps", "0,5"], 2, "eps must be a finite number"),
        (["dbscan", "absent.csv", "--eps", "1"], 2, "there is no file absent.csv"),
        (["dbscan", "t", "--eps", "1", "--db", "absent.duckdb"], 2, "there is no database"),
        ([*DBSCAN, "--columns", "z"], 2, "columns names 'z'"),
        ([*DBSCAN, "--time", "x"], 2, "--time ts, --max-gap '10 minute'"),
        ([*DBSCAN, "--weight", "y"], 1, "a weight cannot be negative"),
        ([*DBSCAN, "-o", "out.xlsx"], 2, "does not say what to write"),
        ([*DBSCAN, "-o", "absent/out.csv"], 2, "there is no folder absent"),
        ([*DBSCAN, "--plot", "out.csv"], 2, "--plot takes a file that ends in"),
        ([*DBSCAN, "--memory-limit", "lots"], 2, "1GB"),
        (["sql", "SELEC 1"], 2, "syntax error"),
        (["sql", " "], 2, "the query is empty"),
        (["sql", "FROM dbscan('points.csv', -1)"], 2, "Error: dbscan: eps must be"),
        (["sql", "CREATE TABLE t (x INT)", "-o", "out.csv"], 2, "gives no rows"),
        (["sql", "SELECT 1", "--db", "a.csv", "-o", "a.csv"], 2, "is the database"),
        (["label", "absent.duckdb", "t", "kmeans", "--k", "2"], 2, "does not exist"),
    ],
)
def test_mistakes(arguments, code, message):
    result = run(*arguments, code=code)
    assert message in result.stderr
    assert result.stdout == ""
    assert os.listdir() == ["points.csv"]


def test_a_database():
    run("sql", "CREATE TABLE t AS SELECT *, 'mine' AS cluster FROM 'points.csv'", "--db", "shop.duckdb")
    assert labels(run("dbscan", "t", "--eps", "1", "--db", "shop.duckdb")) == LABELS
    label = ["label", "shop.duckdb", "t", "dbscan", "--eps", "1"]
    assert "--output segment" in run(*label, code=2).stderr
    assert "in 25 rows of t" in run(*label, "--replace").stderr
    run(*label)
    assert labels(run("sql", "FROM t", "--db", "shop.duckdb")) == LABELS


@pytest.mark.parametrize(
    "text",
    [
        as_csv([HEADER, *ROWS], ";"),
        as_csv([HEADER, *ROWS], "\t", "\r\n"),
        "\ufeff" + CLEAN,
        "Sales report\n\n" + CLEAN,
        as_csv([HEADER, *ROWS[:5], [], ["", "", ""], *ROWS[5:], ["", "", ""], []]),
    ],
)
def test_files_that_give_the_clean_result(text):
    Path("saved.txt").write_bytes(text.encode())
    assert run("dbscan", "saved.txt", "--eps", "1").stdout == run(*DBSCAN).stdout


def with_last_x(cell, text=CLEAN):
    return f"{text}last,{cell},\n"


@pytest.mark.parametrize("source", ["points.csv", "-"])
@pytest.mark.parametrize(
    ("content", "cause", "last_x"),
    [
        (with_last_x("800.5").replace(",", ";").replace(".", ","), "Line 2 has '0,00' in 'x'", "800.5"),
        (with_last_x('"1,800.5"'), "Line 27 has '1,800.5' in 'x'", "1800.5"),
        (with_last_x("1!800.5").replace(",", ";").replace(".", ",").replace("!", "."), "Line 2", "1800.5"),
        (with_last_x("NA", f"{CLEAN}\n"), "Line 28 has 'NA' in 'x'", ""),
        (with_last_x("#DIV/0!", with_last_x("n/a")), "Line 27 has 'n/a' in 'x'", ""),
        (with_last_x("8", f"Sales report,,\n,,\n{CLEAN}"), "below a title. Add --skip 2", "8.0"),
        (with_last_x("8").replace("n3", "ü").encode("latin-1"), "Line 5 is not in UTF-8", "8.0"),
        (with_last_x("8").encode("utf-16"), "UTF-16", "8.0"),
    ],
)
def test_the_flags_that_a_refusal_gives_work(content, cause, last_x, source):
    content = content if isinstance(content, bytes) else content.encode()
    Path("points.csv").write_bytes(content)
    command = ["dbscan", source, "--eps", "1", "--scale", "none"]
    message = CliRunner().invoke(main, command, input=content, catch_exceptions=False).stderr
    assert cause in message
    flags = re.findall(r"Add (--.*?)( if .*)?\.$", message, re.MULTILINE)[-1][0]
    rows = list(csv.DictReader(run(*command, *shlex.split(flags), stdin=content).stdout.splitlines()))
    assert [int(row["cluster"]) for row in rows[:25]] == LABELS
    assert rows[-1]["x"] == last_x


def test_a_mark_that_could_mean_either_is_not_guessed():
    Path("points.csv").write_text('x\n"1,200"\n"3,400"\n')
    assert "Add --thousands ',' or --decimal ','" in run(*DBSCAN, code=2).stderr
    assert run(*DBSCAN, "--thousands", ",").stdout.split()[1].startswith("1200,")
    assert run(*DBSCAN, "--decimal", ",").stdout.split()[1].startswith("1.2,")


@pytest.mark.parametrize("cell", ["(800.5)", "−800.5", "<0.5"])
def test_no_number_is_advised_away_as_missing(cell):
    Path("points.csv").write_text(with_last_x(cell), encoding="utf-8")
    assert "--null" not in run(*DBSCAN, code=1).stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("n3,", "  \nn3,").encode(), "Line 5 has 1 of 3 fields"),
        (CLEAN.replace("\n", "\r\n", 9).encode(), "CRLF"),
        (gzip.compress(CLEAN.encode()), ".csv.gz"),
        (b"", "no rows"),
    ],
)
def test_files_that_get_their_cause_named(content, cause):
    Path("points.csv").write_bytes(content)
    assert cause in run(*DBSCAN, code=1).stderr


@pytest.mark.parametrize("name", ["p.csv.gz", "p.csv.zst", "p.parquet"])
def test_standard_input_may_be_compressed_or_parquet(name):
    duckdb.sql(f"COPY (FROM 'points.csv') TO '{name}'")
    assert labels(run("dbscan", "-", "--eps", "1", stdin=Path(name).read_bytes())) == LABELS


@pytest.mark.parametrize(
    "flags", [["--columns", "lat,lon"], ["--exclude", "price"], ["--metric", "haversine"]]
)
def test_a_number_that_is_no_feature_keeps_its_digits(flags):
    Path("points.csv").write_text("lat,lon,price\n1,2,1.50\n1,2,3\n1,2,1e3\n")
    flags = flags if "--metric" in flags else [*flags, "--metric", "euclidean"]
    assert [line.split(",")[2] for line in run(*DBSCAN, *flags).stdout.split()[1:]] == ["1.50", "3", "1e3"]
    run(*DBSCAN, *flags, "-o", "out.parquet")
    assert duckdb.sql("SELECT price FROM 'out.parquet'").fetchall() == [(1.5,), (3,), (1000,)]


def test_a_fraction_after_many_whole_numbers_leaves_long_keys_whole():
    Path("late.csv").write_text("x,id\n" + "0,9007199254740993\n" * 30_000 + "0.4,1\n")
    assert run("dbscan", "late.csv", "--eps", "0.1").stdout.endswith(
        "0.0,9007199254740993,0,core\n0.4,1,-1,noise\n"
    )


def test_a_reader_that_stops_early_sees_no_traceback():
    with subprocess.Popen(
        [*COMMAND, "sql", "FROM range(500000)"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"range\n"
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_leaves_the_old_file(folder):
    Path("out.csv").write_text("old")
    endless = [*COMMAND, "sql", "SELECT max(hash(i)) FROM range(10000000000000) AS r(i)", "-o", "out.csv"]
    with subprocess.Popen(
        endless, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            while process.poll() is None and not list(folder.glob(".dbclust-*")):
                time.sleep(0.02)
            time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
        assert process.stderr.read() == b"Error: interrupted\n"
    assert Path("out.csv").read_text() == "old"
    assert set(os.listdir()) == {"out.csv", "points.csv"}


def test_after_warmup_a_new_process_compiles_nothing():
    names = ["cluster_features", "cluster_summary", "dbscan"]
    report = subprocess.run([*COMMAND, "warmup", *names], check=True, capture_output=True, text=True).stderr
    assert sorted(report.splitlines()) == [f"{name} is ready" for name in names]
    flags = ["--scale", "robust", "--metric", "chebyshev", "--partition-by", "name"]
    assert subprocess.run([*COMMAND, *DBSCAN, *flags], check=True, capture_output=True).stderr == b""


def test_a_read_only_folder_is_refused_before_the_work(monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # no permission stops root
    assert "cannot write out.csv: its folder is read-only" in run(*DBSCAN, "-o", "out.csv", code=1).stderr


def test_show_tables_lists_only_the_users():
    assert run("sql", "CREATE TABLE mine (x INTEGER); SHOW TABLES; -- all").stdout.split() == ["name", "mine"]
