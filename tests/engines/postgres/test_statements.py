"""`dbclust.postgres.sql` gives what DuckDB gives for the same rows."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import dbclust
from dbclust.engines.postgres import session
from dbclust.functions.declarations import FunctionKind
from dbclust.functions.options import Column
from dbclust.functions.registry import all_functions
from tests.engines.postgres.subject import POINTS, ROWS, rows_of
from tests.helpers import call_sql

NEEDS_MORE = ("cluster_model", "cluster_predict", "cluster_drift", "connected_components")
GRIDS = (FunctionKind.GRID_INDEX, FunctionKind.GRID_SEARCH)
QUICK = ("dbscan", "dendrogram", "cluster_summary", "cluster_profile")
FUNCTIONS = [
    pytest.param(function, id=name, marks=() if name in QUICK else pytest.mark.slow)
    for name, function in all_functions().items()
    if name not in NEEDS_MORE and function.kind not in GRIDS
]


@pytest.fixture
def duck(con):
    con.register("arrow_points", POINTS)
    con.execute("CREATE TABLE points AS FROM arrow_points")
    return lambda query: rows_of(con.sql(query).to_arrow_table())


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_function_gives_what_it_does_on_duckdb(function, db, con, duck):
    is_report = "labelled" in [option.name for option in function.all_options]
    labels = ", (x > 0)::int AS cluster, id % 3 AS previous_cluster" * is_report
    making = (
        f"CREATE TABLE t AS SELECT *, id % 2 AS shop_id, 'word' || (x > 0)::int AS note {labels} FROM points"
    )
    db.run(making), con.execute(making)
    options = dict(function.example) | {"partition_by": "shop_id"}
    options |= {
        o.name: "id"
        for o in function.options
        if isinstance(o.kind, Column) and (o.required or o.name in options)
    }
    options |= {"text": "note"} if "text" in options else {}
    options |= {"previous": "previous_cluster"} if "previous" in options else {}
    query = f"SELECT * FROM {call_sql(function.name, **options)}"
    found, expected = dbclust.postgres.sql(db.url, query), con.sql(query)
    assert found.column_names == expected.columns and found.num_rows
    for name, type_ in zip(expected.columns, expected.types, strict=True):
        values, wanted = (
            found[name].to_pylist(),
            [value for (value,) in expected.select(f'"{name}"').fetchall()],
        )
        if type_.id == "map":
            assert list(map(json.loads, values)) == wanted
        elif name not in ("outline", "column_type", "call"):
            assert repr(values) == repr(wanted), name


def test_a_table_is_made_and_joined_in_one_transaction(db, duck):
    found = db.sql(
        """CREATE TABLE kept AS SELECT * FROM dbscan('points', 0.2, 5); -- a ; in a comment
        DO $x$ BEGIN PERFORM 'FROM dbscan(';  END $x$;
        SELECT id, kept.cluster, kmeans.cluster FROM kept JOIN kmeans($$points$$, k => 1 + 2) USING (id)
        WHERE E'it\\'s; FROM kmeans(' <> '' ORDER BY id; -- the end"""
    )
    assert found == duck(
        "SELECT id, a.cluster, b.cluster FROM dbscan('points', 0.2, 5) a JOIN kmeans('points', 3) b "
        "USING (id) ORDER BY id"
    )
    assert list(db.types("kept").values())[3:] == ["integer", "text"]
    with pytest.raises(dbclust.ArgumentError, match=r'"nothing" does not exist\. Nothing was changed'):
        db.sql("DROP TABLE kept; SELECT nothing FROM kmeans('points', 3)")
    assert db.types("kept")


@pytest.mark.parametrize(
    "query",
    [
        "WITH east AS (SELECT * FROM points WHERE x > 0) SELECT * FROM kmeans('east', 2) AS e",
        "WITH points AS (SELECT id, x FROM points) SELECT * FROM kmeans('points', 2) e",
        "SELECT * FROM kmeans('SELECT id, y FROM points ORDER BY y DESC;', 2)",
        "SELECT * FROM kmeans('points', 2, init := [[0, 1], [0.5, -1]], exclude := [], column_weights := {'x': 2})",
        "SELECT id, cluster_probabilities FROM gaussian_mixture('points', 2, probabilities := true)",
        "SELECT * FROM dbscan('SELECT * FROM points WHERE false', 1)",
        "SELECT * FROM dbscan('points', 0.1, key := 'id', "
        "pairs := 'SELECT id, id + 1 AS id, abs(x) FROM points LIMIT 599', min_pts := 2)",
        "SELECT sse, scale FROM cluster_scores('FROM kmeans(''points'', 3, scale := ''standard'', columns := ''x'')')",
        "WITH points AS (SELECT x FROM points) SELECT * "
        "FROM (WITH b AS (SELECT * FROM points) SELECT * FROM kmeans('b', 2)) c",
        "WITH a AS (SELECT * FROM kmeans('points', 3)) SELECT * FROM kmeans('a', 2, previous := 'cluster')",
    ],
)
@pytest.mark.slow
def test_sources_and_arguments(query, db, duck):
    assert db.sql(query) == duck(query)


@pytest.mark.slow
def test_writing_statements(db, duck):
    db.run("ALTER TABLE points ADD cluster int")
    update = "UPDATE points p SET cluster = k.cluster FROM kmeans('points', 3) k WHERE k.id = p.id"
    assert sorted(db.sql(f"{update} RETURNING p.id, p.cluster")) == duck(
        "SELECT id, cluster FROM kmeans('points', 3)"
    )
    assert db.sql("EXPLAIN SELECT * FROM kmeans('points', 3)") and db.sql("SHOW lock_timeout") == [("30s",)]
    gone = "WITH gone AS (DELETE FROM points p USING kmeans('points', 3) k WHERE k.id = p.id RETURNING 1)"
    assert db.sql(f"{gone} SELECT count(*) FROM gone") == [(ROWS,)]


def test_a_volatile_source_is_evaluated_once(db):
    db.run(
        "CREATE SEQUENCE s; CREATE VIEW v AS SELECT nextval('s') AS id, round(random()) AS x, 'a' AS t FROM points"
    )
    assert len(set(db.sql("SELECT x, cluster FROM kmeans('v', 2)"))) == 2
    assert db.ask("SELECT last_value FROM s") == [(ROWS,)]


def test_partitions_and_rows_that_have_moved(db, duck, monkeypatch):
    monkeypatch.setattr(session, "ROWS_A_BATCH", 70)
    db.run(
        """CREATE TABLE parts (LIKE points) PARTITION BY HASH (id);
        CREATE TABLE p0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE p1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO parts TABLE points; UPDATE points SET x = x WHERE id % 3 = 0;
        CREATE TABLE narrow AS SELECT (i % 7 * 100)::int2 AS x FROM generate_series(1, 2000) AS i"""
    )
    for table in ("parts", "points"):
        assert db.sql(f"SELECT * FROM kmeans('{table}', 3) ORDER BY id") == duck("FROM kmeans('points', 3)")
    found = db.sql("SELECT x, cluster FROM kmeans('narrow', 7)")
    assert len(found) == 2000 and len(set(found)) == 7


def test_a_write_between_the_two_reads_is_not_seen(db, duck, monkeypatch):
    send = session.Session.send

    def late(*arguments):
        db.run("UPDATE points SET x = -x; DELETE FROM points WHERE id < 300")
        db.run("VACUUM points")
        return send(*arguments)

    monkeypatch.setattr(session.Session, "send", late)
    assert db.sql("SELECT * FROM kmeans('points', 3)") == duck("FROM kmeans('points', 3)")


def test_a_table_that_is_reloaded_as_the_call_begins_does_not_look_empty(db):
    with psycopg.connect(db.url) as loader, ThreadPoolExecutor() as pool:
        loader.execute("TRUNCATE points; INSERT INTO points VALUES (1, 1, 1), (2, 1, 1)")
        found = pool.submit(db.sql, "SELECT id, cluster FROM dbscan('points', 1, 2, columns := 'x')")
        db.wait_until("wait_event_type = 'Lock'")
        loader.commit()
        assert found.result() == [(1, 0), (2, 0)]


def test_a_server_that_only_reads(db, duck):
    db.url += "&options=-c%20default_transaction_read_only%3Don"
    for query in ("SELECT * FROM optics('points', 5)", "SELECT * FROM choose_eps('points')"):
        assert db.sql(query) == duck(query)
    with pytest.raises(dbclust.DbclustError, match="Name a plain table"):
        db.sql("SELECT * FROM kmeans('SELECT x FROM points', 3)")
    with pytest.raises(dbclust.postgres.ServerError, match="only reads"):
        db.sql("CREATE TABLE kept AS SELECT * FROM kmeans('points', 3)")


def test_row_level_security_hides_rows_from_a_call(db, duck):
    db.url = db.as_role(
        "GRANT SELECT ON points TO analyst; ALTER TABLE points ENABLE ROW LEVEL SECURITY; "
        "CREATE POLICY even ON points USING (id % 2 = 0)"
    )
    assert db.sql("SELECT * FROM kmeans('points', 3)") == duck(
        "FROM kmeans('FROM points WHERE id % 2 = 0', 3)"
    )


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("-- nothing", "the query is empty"),
        ("SELECT * FROM kmeans('pints', 3)", "no table 'pints'"),
        ("SELECT * FROM kmeans(points, 3)", "source must be a constant"),
        ("SELECT * FROM kmeans('points', 3, columns := 'z')", r"It has \['id', 'x', 'y'\]"),
        ("SELECT * FROM kmeans('SELECT x, y AS \"X\" FROM points', 3)", "differ only in case"),
        (
            "SELECT * FROM kmeans('SELECT x, jsonb ''1'' AS j FROM points', 3, include := 'j')",
            "of type jsonb",
        ),
        ("SELECT * FROM grid_index('points', 1)", "DuckDB only"),
        ("CREATE VIEW v AS SELECT * FROM kmeans('points', 3)", "CREATE TABLE"),
        ("COMMIT; SELECT * FROM kmeans('points', 3)", "one transaction"),
        ("COPY points TO STDOUT", "end with a SELECT"),
        (
            "WITH points AS (DELETE FROM points RETURNING x) SELECT * FROM kmeans('points', 3)",
            "data-modifying",
        ),
    ],
)
@pytest.mark.slow
def test_refusals(query, message, db):
    with pytest.raises(dbclust.DbclustError, match=message):
        db.sql(query)
    assert db.ask("SELECT count(*) FROM points") == [(ROWS,)]


@pytest.mark.parametrize(
    ("column", "call"),
    [
        ("'$' || round(y::numeric + 5, 2)", "kmeans('t', 3)"),
        ("'[' || x || ', ' || y || ']'", "kmeans('SELECT c FROM t', 3)"),
        (
            "to_char(date '2024-01-13' + id * interval '1 hour', 'DD/MM/YYYY HH24:MI')",
            "stops('t', 9, '1 hour', 'c')",
        ),
        ("(timestamp '2024-01-13' + id * interval '1 hour')::text", "stops('t', 9, INTERVAL 1 HOUR, 'c')"),
    ],
)
@pytest.mark.slow
def test_the_call_that_ends_a_refusal_runs(column, call, db):
    db.run(f"CREATE TABLE t AS SELECT id, x, {column} AS c FROM points")
    with pytest.raises(dbclust.DbclustError, match="This call runs") as refusal:
        db.sql(f"SELECT * FROM {call}")
    remedy = re.split("This call runs:\n", str(refusal.value))[1]
    assert db.sql(f"SELECT count(parsed_c), count(cluster) FROM {remedy}") == [(ROWS, ROWS)]


@pytest.mark.slow
def test_a_table_past_memory(db, con):
    rows = "SELECT i AS id, (i * 7919 % 1000 + i % 3 * 5000)::float8 AS x, (i % 977)::float8 AS y "
    rows += "FROM generate_series(1::bigint, 1200000) AS g(i)"
    db.run(f"CREATE UNLOGGED TABLE big AS {rows}"), con.execute(f"CREATE TABLE big AS {rows}")
    query = "SELECT cluster, count(*), sum(id)::bigint FROM kmeans('big', 3) GROUP BY 1 ORDER BY 1"
    assert db.sql(query, config={"memory_limit": "150MB", "threads": 2}) == con.sql(query).fetchall()


def test_without_the_driver_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql", None)
    with pytest.raises(dbclust.DbclustError, match=r"dbclust\[postgres\]"):
        dbclust.postgres.sql("postgresql:///shop", "SELECT 1")
