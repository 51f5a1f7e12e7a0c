import json
import signal
import subprocess
import sys

import duckdb
import pytest

import dbclust
from dbclust.engines.duckdb.in_place import catalog, writing
from dbclust.functions.registry import all_methods
from tests.helpers import blobs, call, make_table

DBSCAN = {"eps": 0.2, "min_pts": 5}
ROWS = "SELECT i AS id, i % 3 * 5 + hash(i) % 97 / 200 AS x, i % 2 * 4 + hash(i, 1) % 89 / 200 AS y"


def create(con, name="t", rows=300, more=""):
    con.execute(f"CREATE TABLE {name} AS {ROWS} {more} FROM range({rows}) AS r(i)")


def contents(con, name="t"):
    return con.sql(f"FROM {name}").to_arrow_table().to_pydict()


def definitions(con):
    return [
        con.sql(query).fetchall()
        for query in (
            "SELECT table_name, constraint_text FROM duckdb_constraints() ORDER BY ALL",
            "SELECT sql FROM duckdb_indexes() ORDER BY ALL",
            "SELECT table_name, comment FROM duckdb_tables() ORDER BY ALL",
            "SELECT comment, column_default FROM duckdb_columns() WHERE column_name = 'x' ORDER BY ALL",
        )
    ]


@pytest.mark.parametrize("method", all_methods())
def test_every_method_writes_what_its_query_returns(con, method):
    declared = all_methods()[method]
    make_table(con, blobs(200))
    options = dict(declared.example)
    for option in declared.options:
        if option.name == "model" and option.required:
            con.execute("CREATE TABLE model AS FROM cluster_model('t', 'kmeans', k := 3)")
            options[option.name] = "model"
    expected = call(con, method, **options)
    for _ in range(2):
        assert dbclust.label(con, "t", method, **options) == (
            200,
            declared.added_names(declared.added[0].name),
        )
        assert contents(con) == expected


def test_another_method_leaves_no_column_of_the_last(con):
    create(con)
    expected = {method: call(con, method, k=3) for method in ("kmeans", "density_peaks", "agnes")}
    dbclust.label(con, "t", "optics", **DBSCAN)
    for method in expected:
        dbclust.label(con, "t", method, k=3)
        assert contents(con) == expected[method]


def test_labels_under_another_name_stay_and_are_no_features(con):
    create(con)
    expected = call(con, "kmeans", k=4)
    dbclust.label(con, "t", "kmeans", k=2, output="segment")
    before = contents(con)
    dbclust.label(con, "t", "kmeans", k=4)
    assert contents(con) == before | expected


def test_one_run_can_partition_by_anothers_labels_but_not_its_own(con):
    create(con)
    dbclust.label(con, "t", "kmeans", k=3)
    dbclust.label(con, "t", "kmeans", k=2, partition_by="cluster", output="part")
    assert con.sql("SELECT count(DISTINCT (cluster, part)) FROM t").fetchall() == [(6,)]
    with pytest.raises(
        dbclust.ArgumentError, match="partition_by names 'cluster', which this run would replace"
    ):
        dbclust.label(con, "t", "kmeans", k=2, partition_by="cluster")


def test_a_renamed_label_column_is_the_users(con):
    create(con)
    dbclust.label(con, "t", "kmeans", k=2)
    con.execute("ALTER TABLE t RENAME cluster TO last_week")
    kept = contents(con)["last_week"]
    dbclust.label(con, "t", "dbscan", **DBSCAN)
    assert list(contents(con)) == ["id", "x", "y", "last_week", "cluster", "cluster_role"]
    assert contents(con)["last_week"] == kept


@pytest.mark.parametrize("column", ["'mine' AS cluster", "0.5::DOUBLE AS CLUSTER", "7 AS cluster_role"])
def test_someone_elses_column_needs_replace(con, column):
    create(con, "plain")
    create(con, more=f", {column}")
    before = contents(con)
    with pytest.raises(dbclust.ArgumentError, match="output='segment', or overwrite it with replace=True"):
        dbclust.label(con, "t", "dbscan", **DBSCAN)
    assert contents(con) == before
    dbclust.label(con, "t", "dbscan", replace=True, **DBSCAN)
    assert {name.lower(): values for name, values in contents(con).items()} == call(
        con, "dbscan", "plain", **DBSCAN
    )


def test_the_mark_says_how_the_column_was_made(con):
    create(con)
    dbclust.label(con, "t", "dbscan", **DBSCAN)
    [(comment,)] = con.sql("SELECT comment FROM duckdb_columns() WHERE column_name = 'cluster'").fetchall()
    assert comment.startswith('dbclust label {"format": 1, "column": "cluster", "output": "cluster"')
    assert json.loads(comment.removeprefix("dbclust label "))["options"] == DBSCAN


def test_constraints_indexes_and_comments_survive_reruns_and_a_reopen(tmp_path):
    with dbclust.connect(tmp_path / "shop.duckdb") as con:
        con.execute(f"""
            CREATE TABLE t (id INT PRIMARY KEY, x DOUBLE NOT NULL DEFAULT 1 CHECK (x >= 0), y DOUBLE);
            INSERT INTO t {ROWS} FROM range(300) AS r(i);
            CREATE INDEX by_x ON t (x);
            COMMENT ON TABLE t IS 'points'; COMMENT ON COLUMN t.x IS 'east';
            CREATE TABLE child (id INT REFERENCES t (id), z DOUBLE);
            INSERT INTO child VALUES (1, 0), (2, 1), (3, 9)""")
        before, expected = definitions(con), call(con, "kmeans", k=3)
        dbclust.label(con, "t", "dbscan", **DBSCAN)
        dbclust.label(con, "child", "kmeans", k=2)
    with dbclust.connect(tmp_path / "shop.duckdb") as con:
        dbclust.label(con, "t", "density_peaks", k=3)
        dbclust.label(con, "t", "kmeans", k=3)
        undroppable = dict.fromkeys(["cluster_role", "cluster_rho", "cluster_delta"], [None] * 300)
        assert contents(con) == expected | undroppable
        assert contents(con, "child")["cluster"] == [0, 0, 1]
        assert definitions(con) == before
        for violation in ("INSERT INTO t (id) VALUES (1)", "DELETE FROM t WHERE id = 1"):
            with pytest.raises(duckdb.ConstraintException):
                con.execute(violation)


def test_generated_columns_are_read_and_never_written(con):
    con.execute(
        "CREATE TABLE t (x DOUBLE, y AS (-x), cluster_role AS (x::TEXT)); INSERT INTO t VALUES (0), (0), (3)"
    )
    dbclust.label(con, "t", "kmeans", k=2, exclude="cluster_role")
    assert contents(con)["cluster"] == [0, 0, 1]
    with pytest.raises(dbclust.ArgumentError, match="generated"):
        dbclust.label(con, "t", "dbscan", eps=1, replace=True)


@pytest.mark.parametrize("index", ["", "CREATE INDEX by_x ON t (x)"])
def test_a_column_called_rowid_is_an_ordinary_one(con, index):
    create(con, more=", 7 AS RowID, NULL::TEXT AS note, [1] > [i] AS flag")
    con.execute(f"INSERT INTO t FROM t LIMIT 20; {index}")
    expected = call(con, "dbscan", **DBSCAN)
    dbclust.label(con, "t", "dbscan", **DBSCAN)
    assert contents(con) == expected


@pytest.mark.parametrize("keeps_order", [True, False])
def test_deleted_and_uncommitted_rows_in_many_batches(con, monkeypatch, keeps_order):
    monkeypatch.setattr(writing, "ROWS_A_BATCH", 50_000)
    create(con, rows=300_000)
    con.execute(f"DELETE FROM t WHERE id % 7 = 0; SET preserve_insertion_order = {keeps_order}; BEGIN")
    con.execute(f"INSERT INTO t {ROWS} FROM range(300000, 430000) AS r(i); DELETE FROM t WHERE id % 11 = 0")
    con.execute("UPDATE t SET x = NULL WHERE id % 13 = 0")
    con.execute("CREATE TEMP TABLE expected AS FROM dbscan('t', 0.2)")
    assert dbclust.label(con, "t", "dbscan", eps=0.2).rows == len(con.table("expected"))
    con.commit()
    assert not con.sql("FROM t EXCEPT ALL FROM expected").fetchall()


def test_committed_rows_in_many_batches(con, monkeypatch):
    monkeypatch.setattr(writing, "ROWS_A_BATCH", 100)
    create(con, rows=301)
    expected = call(con, "dbscan", **DBSCAN)
    dbclust.label(con, "t", "dbscan", **DBSCAN)
    assert contents(con) == expected


def test_the_callers_transaction_decides(con):
    create(con)
    before = contents(con)
    con.begin()
    for mistake in ({"eps": -1}, {"eps": 1, "columns": ["z"]}):
        with pytest.raises(dbclust.ArgumentError):
            dbclust.label(con, "t", "dbscan", **mistake)
    dbclust.label(con, "t", "dbscan", **DBSCAN)
    assert "cluster" in contents(con)
    con.rollback()
    assert contents(con) == before


@pytest.mark.parametrize("start", ["", "BEGIN"])
def test_a_plain_connection_needs_no_registering(start):
    with duckdb.connect() as con:
        con.execute(f"{start}; CREATE TABLE t AS SELECT unnest([0.0, 0.1, 5]) AS x")
        dbclust.label(con, "t", "kmeans", k=2)
        assert contents(con)["cluster"] == [0, 0, 1]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("t", "temp.t"),
        ("memory.t", "memory.t"),
        ("other.T", "other.t"),
        ("s.t", "memory.s.t"),
        ("other.s.t", "other.s.t"),
        ('"It\'s ""x"""', '"It\'s ""x"""'),
        ("My Points", '"My Points"'),
    ],
)
def test_a_name_means_what_it_does_to_duckdb(con, name, meant):
    con.execute("ATTACH ':memory:' AS other; CREATE SCHEMA s; CREATE SCHEMA other.s")
    tables = ["memory.t", "other.t", "memory.s.t", "other.s.t", '"It\'s ""x"""', '"My Points"']
    for table in tables:
        create(con, table, 30, ', 1 AS "a""b", 2 AS c0, 3 AS "select"')
    con.execute("CREATE TEMP TABLE t AS FROM memory.t")
    dbclust.label(con, name, "kmeans", k=2, output='Größe "1"')
    assert [table for table in [*tables, "temp.t"] if 'Größe "1"' in contents(con, table)] == [meant]


def test_an_empty_table_gets_the_columns(con):
    create(con, rows=0)
    assert dbclust.label(con, "t", "dbscan", eps=1).rows == 0
    assert list(contents(con)) == ["id", "x", "y", "cluster", "cluster_role"]


def test_what_cannot_be_labelled_is_refused(con, tmp_path):
    with duckdb.connect(tmp_path / "kept.duckdb") as other:
        create(other)
    con.execute(f"ATTACH '{tmp_path / 'kept.duckdb'}' (READ_ONLY); CREATE VIEW v AS FROM kept.t")
    for table, method, message in [
        ("v", "kmeans", "is a view"),
        ("absent", "kmeans", "no table 'absent'"),
        ("kept.t", "kmeans", "read-only"),
        ("kept.t", "dendrogram", "takes a method that labels rows"),
    ]:
        with pytest.raises(dbclust.ArgumentError, match=message):
            dbclust.label(con, table, method, k=2)


def test_an_error_leaves_the_table_as_it_was(con):
    create(con, more=", -1 AS w")
    before = contents(con)
    with pytest.raises(dbclust.DataError, match=r"^dbscan: weight 'w' holds -1"):
        dbclust.label(con, "t", "dbscan", weight="w", **DBSCAN)
    assert contents(con) == before

    con.execute("CREATE TABLE checked (x DOUBLE, cluster INT CHECK (cluster = 0))")
    con.execute("INSERT INTO checked VALUES (0, 0), (9, 0)")
    with pytest.raises(duckdb.ConstraintException):
        dbclust.label(con, "checked", "kmeans", k=2, replace=True)
    assert contents(con, "checked") == {"x": [0, 9], "cluster": [0, 0]}
    assert not con.sql("FROM duckdb_tables() WHERE temporary").fetchall()


@pytest.mark.parametrize("in_transaction", [False, True])
def test_ctrl_c_between_batches_leaves_nothing_to_commit(con, monkeypatch, in_transaction):
    def interrupted(connection, row_count):
        yield f"{writing.KEY} < 100"
        signal.raise_signal(signal.SIGINT)

    create(con)
    before = contents(con)
    monkeypatch.setattr(writing, "_batches", interrupted)
    if in_transaction:
        con.begin()
    with pytest.raises(KeyboardInterrupt):
        dbclust.label(con, "t", "dbscan", **DBSCAN)
    if in_transaction:
        con.commit()
    assert contents(con) == before


KILLED = """
import os, signal, sys
import dbclust
from dbclust.engines.duckdb.in_place import catalog, writing

def half(connection, row_count):
    yield f"{writing.KEY} < 100"
    os.kill(os.getpid(), signal.SIGKILL)

if sys.argv[2] == "midway":
    writing._batches = half
con = dbclust.connect(sys.argv[1])
dbclust.label(con, "t", "dbscan", eps=0.2, min_pts=5)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("when", ["midway", "before a checkpoint"])
def test_a_killed_process_leaves_all_or_nothing(tmp_path, when):
    path = tmp_path / "shop.duckdb"
    with dbclust.connect(path) as con:
        create(con)
        con.execute("CREATE INDEX by_x ON t (x)")
        before, labelled = contents(con), call(con, "dbscan", **DBSCAN)
    assert subprocess.run([sys.executable, "-c", KILLED, path, when]).returncode == -signal.SIGKILL
    with dbclust.connect(path) as con:
        assert contents(con) == (before if when == "midway" else labelled)
        dbclust.label(con, "t", "dbscan", **DBSCAN)
        assert contents(con) == labelled


def test_the_plain_sql_form(con):
    create(con)
    expected = call(con, "dbscan", **DBSCAN)["cluster"]
    con.execute("ALTER TABLE t ADD COLUMN cluster INTEGER")
    for _ in range(2):
        con.execute(
            "UPDATE t SET cluster = found.cluster FROM dbscan('t', 0.2, 5) AS found WHERE t.id = found.id"
        )
        assert contents(con)["cluster"] == expected


@pytest.mark.parametrize(
    "search_path", ["", "a,staging", "staging,a", "other.staging,main", "other.main", "a.nested"]
)
@pytest.mark.parametrize("temporary", ["unrelated", "T"])
def test_a_name_means_the_table_that_it_means_in_sql(con, search_path, temporary):
    con.execute("ATTACH ':memory:' AS other; CREATE SCHEMA other.staging")
    con.execute("CREATE SCHEMA a; CREATE SCHEMA staging; CREATE SCHEMA a.staging; CREATE SCHEMA a.nested")
    tables = [f"temp.main.{temporary}", "other.main.t", "other.staging.t", 'other.main."Ä"', 'other.main."ä"']
    tables += [f"memory.{schema}.t" for schema in ("main", "staging", "a.staging")]
    for table in tables:
        kind = "TEMP TABLE" if table.startswith("temp") else "TABLE"
        con.execute(f"CREATE {kind} {table} AS SELECT ? AS home, i / 2 AS x FROM range(9) AS r(i)", [table])
    con.execute(f"SET search_path = '{search_path}'")
    for name in ("t", "staging.T", "main.t", "other.t", "a.staging.t", 'other."ä"'):
        try:
            [(meant,)] = con.sql(f"SELECT DISTINCT home FROM {name}").fetchall()
        except duckdb.CatalogException:
            with pytest.raises(dbclust.ArgumentError, match="there is no table"):
                dbclust.label(con, name, "kmeans", k=2)
            continue
        con.begin()
        dbclust.label(con, name, "kmeans", k=2, columns="x")
        assert [table for table in tables if "cluster" in con.sql(f"FROM {table}").columns] == [meant]
        con.rollback()


def test_a_view_that_hides_a_table_is_not_passed_over(con):
    con.execute("CREATE TABLE hidden AS SELECT 1.0 AS x; CREATE TEMP VIEW HIDDEN AS SELECT 2.0 AS x; BEGIN")
    for name, fault in (("hidden", "is a view"), ("absent.csv", "there is no table")):
        with pytest.raises(dbclust.ArgumentError, match=fault):
            dbclust.label(con, name, "kmeans", k=1)
    assert con.sql("FROM memory.main.hidden").columns == ["x"]


def test_other_storage_gets_no_enum_and_no_retyping(con, monkeypatch):
    """As DuckLake needs. Its extension is not at hand, so DuckDB's own storage plays the part."""
    monkeypatch.setattr(catalog, "_OWN_STORAGE", "none")
    con.execute("CREATE TABLE lake AS SELECT 'old' AS cluster, x FROM (VALUES (0.0), (1), (9)) AS rows(x)")
    for _ in range(2):
        dbclust.label(con, "lake", "dbscan", eps=1, min_pts=2, replace=True)
        assert list(map(str, con.table("lake").types[1:])) == ["INTEGER", "VARCHAR"]
        assert con.sql("SELECT cluster, cluster_role FROM lake").fetchall() == [(0, "core")] * 2 + [
            (-1, "noise")
        ]
