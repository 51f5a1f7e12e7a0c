"""`label` on a table that it has labelled before."""

import json
import pickle

import pytest
from click.testing import CliRunner

import dbclust
from dbclust.cli import main
from dbclust.engines.duckdb.in_place import writing

DBSCAN = {"eps": 1, "min_pts": 1}
PREDICT = {"model": "m", "where": "cluster IS NULL"}


@pytest.fixture(autouse=True)
def _table(con):
    con.execute("CREATE TABLE t (g VARCHAR DEFAULT 'a', x DOUBLE)")
    add(con, {0: 3, 10: 2, 20: 1})


def add(con, counts, group="a"):
    for place, count in counts.items():
        con.execute("INSERT INTO t (g, x) SELECT ?, ? FROM range(?)", [group, place, count])


def numbers(con, group="a"):
    return dict(con.execute("SELECT DISTINCT x, cluster FROM t WHERE g = ?", [group]).fetchall())


def test_a_rerun_keeps_numbers_and_writes_only_what_changed(con):
    assert dbclust.label(con, "t", "dbscan", **DBSCAN).changed == 6
    assert dbclust.label(con, "t", "dbscan", **DBSCAN).changed == 0
    add(con, {20: 9, 30: 20})
    done = dbclust.label(con, "t", "dbscan", **DBSCAN)
    rows, columns = done
    assert (rows, columns, done.changed) == (35, ["cluster", "cluster_role"], 29)
    assert repr(pickle.loads(pickle.dumps(done))).endswith("changed=29)")
    assert numbers(con) == {0: 0, 10: 1, 20: 2, 30: 3}


@pytest.mark.parametrize(
    ("method", "options", "is_kept"),
    [
        ("dbscan", DBSCAN | {"eps": 1.0, "metric": "euclidean", "output": "CLUSTER", "exclude": []}, True),
        ("dbscan", DBSCAN | {"keep_numbers": False}, False),
        ("dbscan", DBSCAN | {"eps": 2}, False),
        ("kmeans", {"k": 3}, False),
        ("kmeans", {"k": 3, "keep_numbers": True}, True),
        ("kmeans", {"k": 3, "previous": "cluster"}, True),
    ],
)
def test_which_runs_keep_numbers(con, method, options, is_kept):
    dbclust.label(con, "t", "dbscan", **DBSCAN)
    add(con, {20: 9})
    dbclust.label(con, "t", method, **options)
    assert numbers(con) == ({0: 0, 10: 1, 20: 2} if is_kept else {0: 1, 10: 2, 20: 0})


@pytest.mark.parametrize("lost", ["x = 20", "true"])
def test_a_row_that_moves_brings_no_retired_number_back(con, lost):
    add(con, {0: 3, 10: 2, 20: 1}, "b")
    for night in ("", f"DELETE FROM t WHERE g = 'b' AND {lost}", "", "UPDATE t SET g = 'b' WHERE x = 20"):
        con.execute(night)
        dbclust.label(con, "t", "dbscan", **DBSCAN, partition_by="G")
    assert numbers(con) == {0: 0, 10: 1}
    assert numbers(con, "b") == ({20: 3} if lost == "true" else {0: 0, 10: 1, 20: 3})


def test_a_retired_number_is_never_given_again_in_any_group(con):
    add(con, {0: 2, 10: 1}, "b")
    for night in ("", "DELETE FROM t WHERE x = 20 OR g = 'b'", ""):
        con.execute(night)
        dbclust.label(con, "t", "dbscan", **DBSCAN, partition_by="g")
    add(con, {30: 1})
    add(con, {40: 1}, "b")
    dbclust.label(con, "t", "dbscan", **DBSCAN, partition_by="g")
    assert (numbers(con), numbers(con, "b")) == ({0: 0, 10: 1, 30: 3}, {40: 3})
    con.execute("DELETE FROM t")
    assert dbclust.label(con, "t", "dbscan", **DBSCAN, partition_by="g").rows == 0
    add(con, {0: 1})
    dbclust.label(con, "t", "dbscan", **DBSCAN, partition_by="g")
    assert numbers(con) == {0: 4}


def test_the_first_releases_comment_counts_as_an_earlier_run(con):
    con.execute("ALTER TABLE t ADD cluster INTEGER; UPDATE t SET cluster = 7 - x // 10")
    fields = {
        "format": 1,
        "column": "cluster",
        "output": "cluster",
        "method": "agnes",
        "options": {"cut": 1.0},
    }
    con.execute(f"COMMENT ON COLUMN t.cluster IS 'dbclust label {json.dumps(fields)}'")
    con.execute("DELETE FROM t WHERE x = 0; UPDATE t SET x = NULL WHERE x = 10")
    dbclust.label(con, "t", "agnes", cut=1)
    add(con, {30: 5})
    dbclust.label(con, "t", "agnes", cut=1)
    assert numbers(con) == {None: None, 20: 5, 30: 7}


def test_numbers_along_an_order_are_kept_only_on_request(con):
    options = {"k": 3, "order_by": "x"}
    dbclust.label(con, "t", "ordered_clusters", **options)
    con.execute("UPDATE t SET x = 30 WHERE x = 0")
    dbclust.label(con, "t", "ordered_clusters", **options, keep_numbers=True)
    assert numbers(con) == {10: 1, 20: 2, 30: 0}
    dbclust.label(con, "t", "ordered_clusters", **options)
    assert numbers(con) == {10: 0, 20: 1, 30: 2}


@pytest.mark.parametrize(
    ("method", "options"), [("cluster_predict", {"model": "m"}), ("kmeans", {"k": 3, "init": "m"})]
)
def test_a_model_gives_its_own_numbers(con, method, options):
    for _ in range(2):
        con.execute("CREATE OR REPLACE TABLE m AS FROM cluster_model('t', 'kmeans', k := 3)")
        dbclust.label(con, "t", method, **options)
        add(con, {20: 9})
    assert numbers(con).items() >= {0: 1, 10: 2}.items()


def test_previous_may_name_another_column(con):
    con.execute("ALTER TABLE t ADD old INTEGER; UPDATE t SET old = x + 5")
    dbclust.label(con, "t", "dbscan", **DBSCAN, previous="old")
    assert numbers(con) == {0: 5, 10: 15, 20: 25}
    with pytest.raises(dbclust.ArgumentError, match="Leave one of them out"):
        dbclust.label(con, "t", "dbscan", **DBSCAN, previous="old", keep_numbers=False)


def test_a_refusal_on_a_rerun_ends_with_a_call_that_runs(con):
    add(con, {0: 200})
    dbclust.label(con, "t", "dbscan", **DBSCAN)
    con.execute("ALTER TABLE t ADD y DOUBLE; UPDATE t SET y = 1 WHERE x = 10")
    with pytest.raises(dbclust.DbclustError) as refusal:
        dbclust.label(con, "t", "dbscan", **DBSCAN, keep_numbers=True)
    remedy = str(refusal.value).splitlines()[-1]
    assert "__dbclust" not in str(refusal.value) and "keep_numbers=True" in remedy
    exec(remedy, {"dbclust": dbclust, "con": con})


# where


@pytest.fixture
def model(con):
    con.execute("CREATE TABLE m AS FROM cluster_model('t', 'kmeans', k := 3)")


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    "rowid", ["", "ALTER TABLE t ADD rowid TEXT", "ALTER TABLE t ADD rowid TEXT; CREATE INDEX i ON t (x)"]
)
def test_where_labels_only_its_rows(con, monkeypatch, rowid):
    monkeypatch.setattr(writing, "ROWS_A_BATCH", 2)
    con.execute(rowid)
    assert dbclust.label(con, "t", "cluster_predict", **PREDICT).rows == 6  # the column is not there yet
    con.execute("UPDATE t SET cluster = 9")
    add(con, {0: 2, 19: 1})
    done = dbclust.label(con, "t", "cluster_predict", **PREDICT)
    assert (done.rows, done.changed) == (3, 3)
    assert sorted(con.sql("SELECT cluster FROM t").fetchall()) == [(0,), (0,), (2,)] + [(9,)] * 6
    done = dbclust.label(
        con, "t", "cluster_predict", model="m", where="t.x IN (SELECT min(x) FROM t) -- it's )"
    )
    assert (done.rows, done.changed) == (5, 3)
    assert dbclust.label(con, "t", "cluster_predict", **PREDICT).rows == 0


@pytest.mark.usefixtures("model")
def test_where_leaves_a_fit_its_columns_and_its_numbers(con):
    dbclust.label(con, "t", "dbscan", **DBSCAN)
    for _ in range(2):
        add(con, {20: 9})
        dbclust.label(con, "t", "cluster_predict", **PREDICT)
    assert con.sql("SELECT count(cluster_role), count(cluster_distance) FROM t").fetchall() == [(6, 18)]
    dbclust.label(con, "t", "dbscan", **DBSCAN)
    assert numbers(con) == {0: 0, 10: 1, 20: 2}


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    "where",
    [
        "",
        5,
        "true) OR (true",
        "true; DELETE FROM t",
        "true;",
        "true LIMIT 1",
        "true UNION SELECT 1",
        "true /*",
        "g = 'a",
        "nothing > 1",
        "sum(x) > 1",
        "x > ?",
        "x IN (FROM nowhere)",
    ],
)
def test_what_is_not_one_condition_is_refused_and_harms_nothing(con, where):
    con.begin()
    with pytest.raises(dbclust.ArgumentError, match=r"where (must be one|does not fit)"):
        dbclust.label(con, "t", "cluster_predict", model="m", where=where)
    con.commit()
    assert con.table("t").shape == (6, 2)


@pytest.mark.usefixtures("model")
def test_where_is_refused_for_a_fit_and_where_other_rows_would_lose_values(con):
    with pytest.raises(dbclust.ArgumentError, match="where is for cluster_predict only"):
        dbclust.label(con, "t", "kmeans", k=2, where="x > 0")
    con.execute("ALTER TABLE t ADD cluster DATE")
    with pytest.raises(dbclust.ArgumentError, match="where keeps it from becoming INTEGER"):
        dbclust.label(con, "t", "cluster_predict", **PREDICT, replace=True)


def test_the_command_line(tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(main, ["label", str(tmp_path / "shop.duckdb"), "t", *arguments])
        assert result.exit_code == 0, result.output
        return result.output

    with dbclust.connect(tmp_path / "shop.duckdb") as con:
        con.execute("CREATE TABLE t AS SELECT unnest([0.0, 0, 9]) AS x")
        con.execute("CREATE TABLE m AS FROM cluster_model('t', 'kmeans', k := 2)")
        dbclust.label(con, "t", "kmeans", k=2)
        con.execute("INSERT INTO t (x) VALUES (9), (9)")
    assert "2 rows of t; 2 changed" in run("cluster_predict", "--model", "m", "--where", "cluster IS NULL")
    assert "5 rows of t; 0 changed" in run("kmeans", "--k", "2")
    assert "5 rows of t; 5 changed" in run("kmeans", "--k", "2", "--no-keep-numbers")
