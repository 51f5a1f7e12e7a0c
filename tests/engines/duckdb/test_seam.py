"""The functions behave like any table, on any connection."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import pytest

import dbclust
from dbclust.engines.duckdb.planning import routes
from dbclust.udfs import inboxes
from tests.helpers import call

pytestmark = pytest.mark.usefixtures("new_con")

POINTS = "SELECT * FROM (VALUES (1, 0.0), (2, 1.0), (3, 2.0), (4, 10.0)) AS points(id, x)"
SHAPES = "SELECT if(i < 9000, 'POINT(0 0)', 'LINESTRING(0 0, 1 1)')::GEOMETRY AS g FROM range(9001) AS r(i)"
LABELS = [(0,), (0,), (0,), (-1,)]


def labels(con, source="points", function="dbscan"):
    return con.execute(f"SELECT cluster FROM {function}(?, 1, 2)", [source]).fetchall()


@pytest.fixture
def con(con):
    con.execute(f"CREATE TABLE points AS {POINTS}")
    return con


@pytest.mark.parametrize("keeps_order", [True, False])
@pytest.mark.parametrize(
    ("source", "options"),
    [("big", ""), ("FROM big WHERE id % 7 > 0", ""), ("big", ", partition_by := 'shop'")],
)
def test_labels_stay_with_their_rows_under_threads(con, keeps_order, source, options):
    # Island i has 1 / 2^(i + 1) of the rows, so its number is known from a row's own x.
    con.execute("""CREATE TABLE big AS SELECT i AS id, (i % 3)::VARCHAR || 'a' AS shop,
        10 * least(5, floor(-log2((hash(i) % 1000003 + 1) / 1000004))) + (hash(i, 1) % 1000) / 1000 AS x
        FROM range(1000000) AS numbers(i)""")
    con.execute("DELETE FROM big WHERE x >= 50 AND id % 2 = 0")
    con.execute(f"SET threads = 4; SET preserve_insertion_order = {keeps_order}")
    con.execute(f"CREATE TABLE labelled AS FROM dbscan('{source}', 0.5, 5{options})")
    counts = con.sql("SELECT count(*), count(DISTINCT id), count_if(cluster = floor(x / 10)) FROM labelled")
    [(expected,)] = con.sql(f"SELECT count(*) FROM ({'FROM big' if source == 'big' else source})").fetchall()
    assert counts.fetchall() == [(expected,) * 3]
    if keeps_order:
        ids = con.sql("SELECT id FROM labelled").fetchnumpy()["id"]
        assert (ids[1:] > ids[:-1]).all()


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ('"My Points"', "My Points"),
        ('"My Points"', '"My Points"'),
        ('"My Points"', 'memory.main."my points"'),
        ("shop.sales", "shop.sales"),
        ('"a.b"', '"a.b"'),
        ('"order"', "order"),
        ('"it\'s"', "it's"),
        ('"a--b"', "a--b"),
        ('"with tax"', "with tax"),
        ('"x; DROP TABLE points"', "x; DROP TABLE points"),
        ("from_web", "from_web"),
        ("größe", "größe"),
        *((name, name) for name in ("numbered", "answer", "opened", "blocks", "finished", "source")),
    ],
)
def test_names_as_people_type_them(con, name, source):
    con.execute(f"CREATE SCHEMA shop; CREATE TABLE {name} AS FROM points")
    assert labels(con, source) == LABELS


@pytest.mark.parametrize(
    "source",
    [
        "FROM points",
        "  select * from points;",
        "-- the points\nSELECT x FROM points -- all of them",
        "(FROM points)",
        "WITH p AS (FROM points) FROM p",
        "VALUES (0.0), (1.0), (2.0), (10.0)",
    ],
)
def test_queries_as_sources(con, source):
    con.execute('CREATE TABLE "FROM points" AS SELECT 1 AS x')
    assert labels(con, source) == LABELS


def test_a_source_is_one_query_and_nothing_more(con):
    for source in ("FROM points; DROP TABLE points", "FROM points) SELECT (1"):
        with pytest.raises(duckdb.ParserException):
            labels(con, source)
    assert labels(con) == LABELS


def test_files_and_globs(con, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("p.csv", "it's 2.0.parquet", "p.csv.gz", "select.json"):
        con.execute("COPY points TO ?", [name])
        assert labels(con, name) == labels(con, str(tmp_path / name)) == LABELS
    assert labels(con, "*.parquet") == labels(con, "read_csv('p.csv', header := true)") == LABELS


def test_a_fraction_late_in_a_csv_file_is_not_rounded(con, tmp_path):
    (tmp_path / "late.csv").write_text("x\n" + "1\n" * 30_000 + "1.4\n")
    last = con.execute("FROM dbscan(?, 0.1) OFFSET 30000", [str(tmp_path / "late.csv")]).fetchall()
    assert last == [(1.4, -1, "noise")]


def test_ctes_views_temp_tables_and_frames(con):
    con.execute("CREATE VIEW seen AS FROM points; CREATE TEMP TABLE brief AS FROM points")
    con.register("frame", pd.DataFrame({"x": [0.0, 1, 2, 10]}))
    con.register("stream", con.cursor().sql("FROM points").to_arrow_reader())
    for source in ("seen", "brief", "frame", "stream"):
        assert labels(con, source) == LABELS
    assert con.sql("WITH p AS (FROM points) SELECT cluster FROM dbscan('p', 1, 2)").fetchall() == LABELS


def test_the_source_is_evaluated_once(con):
    con.execute(
        "CREATE SEQUENCE counter; CREATE VIEW counting AS SELECT nextval('counter') / 1 AS x FROM range(5)"
    )
    assert call(con, "dbscan", "counting", eps=1)["x"] == [1, 2, 3, 4, 5]
    assert call(con, "dbscan", "FROM counting", eps=1)["x"] == [6, 7, 8, 9, 10]


@pytest.mark.parametrize("kind", ["TABLE", "TEMP TABLE"])
def test_a_volatile_generated_column_is_evaluated_once(con, kind):
    con.execute(f"BEGIN; CREATE {kind} dice (id INTEGER, x AS (floor(random() * 3)))")
    con.execute("INSERT INTO dice FROM range(300)")
    found = call(con, "dbscan", "dice", eps=0.1)
    assert len(set(zip(found["x"], found["cluster"], strict=True))) == 3
    con.execute("COMMIT")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["t", "temp", "Memory", "main", 'a"b.c'])
@pytest.mark.parametrize("kind", ["TABLE", "TEMP TABLE", "VIEW"])
@pytest.mark.parametrize("column", ["temp", "memory", "main", "t", "rowid"])
def test_no_name_passes_a_view_off_as_a_table(con, name, kind, column):
    name = '"' + name.replace('"', '""') + '"'
    con.execute(f"CREATE SEQUENCE s; CREATE {kind} {name} AS SELECT nextval('s') AS {column} FROM range(3)")
    assert call(con, "dbscan", name, eps=1, columns=column)[column] == [1, 2, 3]


def test_a_stored_table_is_not_copied(con):
    con.execute("CREATE SCHEMA shop; CREATE TABLE shop.sales AS FROM points; CREATE VIEW seen AS FROM points")
    con.execute("CREATE TEMP TABLE brief AS FROM points")
    for source in ("points", "memory.points", "shop.sales", "memory.shop.sales", "brief", "seen"):
        [(_, plan)] = con.execute(f"EXPLAIN (FORMAT json) FROM dbscan('{source}', 1)").fetchall()
        assert ('"numbered"' in plan) == (source == "seen")


@pytest.fixture(params=["joined", "pulled"])
def islands(con, request, monkeypatch):
    """With gaps among the rowids. A row's cluster is `x // 10`."""
    if request.param == "pulled":
        monkeypatch.setattr(routes, "_LEAST_COLUMNS", 0)
        con.execute("SET threads = 4")
    con.execute("""CREATE TABLE islands AS SELECT i AS id, i % 1000 AS shop,
        10 * (i % 7 // 4) + i % 100 / 100 AS x FROM range(400000) AS numbers(i)""")
    con.execute("DELETE FROM islands WHERE id % 11 = 0")
    return con


def test_rows_deleted_and_added_in_an_open_transaction(islands):
    islands.execute("BEGIN; INSERT INTO islands FROM islands; DELETE FROM islands WHERE id % 13 = 0")
    found = islands.sql(
        "SELECT count(*), bool_and(cluster = floor(x / 10)) FROM dbscan('islands', 1, columns := 'x')"
    )
    assert found.fetchall() == islands.sql("SELECT count(*), true FROM islands").fetchall()


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM islands USING {0} AS d WHERE islands.id = d.id AND d.cluster = 1",
        "DELETE FROM islands WHERE id IN (SELECT id FROM {0} WHERE cluster = 1)",
        "DELETE FROM islands WHERE id NOT IN (SELECT id FROM {0} WHERE cluster = 0)",
        "MERGE INTO islands USING {0} AS d ON islands.id = d.id WHEN MATCHED AND d.cluster = 1 THEN DELETE",
    ],
)
def test_deleting_from_the_table_that_is_clustered(islands, statement):
    expected = islands.sql("SELECT count(*), sum(id) FROM islands WHERE x < 10").fetchall()
    islands.execute(statement.format("dbscan('islands', 1, columns := 'x')"))
    assert islands.sql("SELECT count(*), sum(id) FROM islands").fetchall() == expected


@pytest.mark.parametrize(
    "query",
    [
        "FROM {0} WHERE id > 399990 OR id < 3",
        "FROM {0} WHERE id BETWEEN 200000 AND 200010",
        "FROM {0} ORDER BY id DESC LIMIT 3",
        "FROM {0} LIMIT 3 OFFSET 300000",
        "FROM {0} JOIN (VALUES (250001), (250004)) AS few(id) USING (id) ORDER BY id",
        "FROM {0} WHERE id IN (SELECT max(id) FROM islands)",
        "SELECT bool_and(cluster = floor(x / 10)) FROM {0} TABLESAMPLE 30% (system, 1)",
        "SELECT count(*), min(id), max(x) FROM {0}",
        "SELECT count(*) FROM {0} a JOIN {0} b USING (id, cluster)",
        "FROM {0} QUALIFY row_number() OVER (PARTITION BY cluster ORDER BY id DESC) = 1 ORDER BY id",
    ],
)
def test_nothing_is_pushed_into_the_scan_of_a_stored_table(islands, query):
    expected = query.format("(SELECT *, floor(x / 10)::INTEGER AS cluster, 'core' FROM islands)")
    found = islands.sql(query.format("dbscan('islands', 1, columns := 'x')"))
    assert found.fetchall() == islands.sql(expected).fetchall()


def test_adding_to_the_table_that_is_clustered(islands):
    [(count,)] = islands.sql("SELECT count(*) FROM islands").fetchall()
    islands.execute("INSERT INTO islands SELECT -id, cluster, x FROM dbscan('islands', 1, columns := 'x')")
    added = islands.sql("SELECT count(*), bool_and(shop = floor(x / 10)) FROM islands WHERE id < 0")
    assert added.fetchall() == [(count, True)]


AHEAD = """MERGE INTO islands USING dbscan('islands', 1, columns := 'x') AS d
    ON islands.id = d.id + 200000 WHEN MATCHED AND d.cluster = 1 THEN DELETE"""


def test_a_delete_of_later_rows_waits_for_the_call(islands):
    doomed = "SELECT count(*) FROM islands JOIN islands AS d ON islands.id = d.id + 200000 WHERE d.x >= 10"
    assert islands.sql(doomed).fetchall() == islands.execute(AHEAD).fetchall()


def test_a_delete_that_runs_ahead_of_the_scan_fails_and_loses_nothing(islands):
    # Left to itself, DuckDB reads the whole call before it deletes. This makes it do both at once.
    islands.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
    before = islands.sql("SELECT count(*) FROM islands").fetchall()
    with pytest.raises(duckdb.Error, match="store the labels first"):
        islands.execute(AHEAD)
    assert islands.sql("SELECT count(*) FROM islands").fetchall() == before


@pytest.mark.parametrize("column", ["bool", "tinyint", "uint", "bigint", "ubigint", "small_enum", "varchar"])
def test_the_extreme_keys_of_a_type_and_null_are_three_groups(con, column):
    con.execute(f"CREATE TABLE keyed AS SELECT {column} AS g, x FROM test_all_types(), points")
    found = call(con, "dbscan", "keyed", eps=0.5, min_pts=2, columns="x", partition_by="g")
    assert found["cluster"] == [-1] * 12


def test_odd_column_names_stay_names(con):
    names = [
        "Größe (cm)",
        "it's",
        'a"b',
        "select",
        "row_no",
        "c1",
        "ticket",
        "$steps",
        "eps",
        "a.b",
        "x DOUBLE)",
    ]
    con.register("odd", pd.DataFrame({name: [0.0, 0.1, 0.2, 10] for name in names}))
    for columns in (None, names, "SELECT"):
        result = call(con, "dbscan", "odd", eps=1, min_pts=2, columns=columns, output="x\"; --'")
        assert list(result) == [*names, "x\"; --'", "x\"; --'_role"]
        assert result["x\"; --'"] == [0, 0, 0, -1]


def test_every_type_is_carried_unchanged(con):
    con.execute("CREATE TABLE everything AS FROM test_all_types()")
    carried = con.sql(
        "SELECT * EXCLUDE (cluster, cluster_role) FROM dbscan('everything', 1, columns := 'int')"
    )
    assert carried.types == con.table("everything").types
    as_text = "COLUMNS(*)::VARCHAR"
    assert carried.select(as_text).fetchall() == con.table("everything").select(as_text).fetchall()


def test_joins_updates_and_several_calls(con):
    con.execute("ALTER TABLE points ADD COLUMN cluster INTEGER")
    con.execute(
        "UPDATE points SET cluster = d.cluster FROM dbscan('points', 1, 2) AS d WHERE points.id = d.id"
    )
    assert con.sql("SELECT cluster FROM points").fetchall() == LABELS
    both = (
        "SELECT a.cluster, b.cluster FROM dbscan('points', 1, 2) a JOIN dbscan('points', 9, 2) b USING (id)"
    )
    assert con.sql(f"{both} ORDER BY id").fetchall() == [(0, 0), (0, 0), (0, 0), (-1, 0)]
    correlated = """WITH d AS (FROM dbscan('points', 1, 2))
        SELECT (SELECT cluster FROM d WHERE d.id = p.id) FROM points p ORDER BY id"""
    assert con.sql(correlated).fetchall() == LABELS


def test_one_call_as_the_source_of_another(con):
    con.execute("CREATE VIEW inside AS FROM dbclust.dbscan('points', 1, 2)")
    assert labels(con, "inside") == labels(con, "FROM dbclust.dbscan('points', 9)") == LABELS
    chained = "WITH first AS (FROM dbscan('points', 9)) SELECT cluster FROM dbscan('first', 1, 2)"
    assert con.sql(chained).fetchall() == LABELS


def test_prepared_statements_and_variables(con):
    con.execute("PREPARE fixed AS SELECT cluster FROM dbscan('points', 1, 2)")
    con.execute("PREPARE open AS SELECT cluster FROM dbscan('points', $1, 2); SET VARIABLE radius = 1")
    assert con.sql("EXECUTE fixed").fetchall() == con.sql("EXECUTE open(1)").fetchall() == LABELS
    assert con.sql("SELECT cluster FROM dbscan('points', getvariable('radius'), 2)").fetchall() == LABELS
    con.execute("INSERT INTO points VALUES (5, 3)")
    assert con.sql("EXECUTE fixed").fetchall() == [*LABELS, (0,)]
    assert con.sql("EXECUTE open(8)").fetchall() == [(0,)] * 5


def test_an_open_transaction_is_seen_and_a_rollback_keeps_the_functions(con):
    con.execute("BEGIN; CREATE TABLE fresh AS FROM points")
    assert labels(dbclust.register(con), "fresh") == LABELS
    con.execute("ROLLBACK")
    assert labels(con) == labels(con, function="dbclust.dbscan") == LABELS


def test_registering_for_the_first_time_inside_a_transaction():
    for ending in ("ROLLBACK", "COMMIT"):
        con = duckdb.connect()
        con.execute(f"BEGIN; CREATE TABLE points AS {POINTS} WHERE abs(x) >= 0")
        assert labels(dbclust.register(dbclust.register(con))) == LABELS
        con.execute(ending)
        assert (
            labels(dbclust.register(con), POINTS) == labels(con.cursor(), POINTS, "dbclust.dbscan") == LABELS
        )


def test_a_transaction_that_cannot_see_the_functions_is_told_so_and_loses_nothing():
    con = duckdb.connect()
    con.execute(f"BEGIN; CREATE TABLE points AS {POINTS} WHERE abs(x) >= 0")
    dbclust.register(con.cursor())
    with pytest.raises(dbclust.DbclustError, match="Commit or roll back"):
        dbclust.register(con)
    con.execute("COMMIT")
    assert labels(dbclust.register(con)) == LABELS


def test_a_limit_on_a_large_table(con):
    con.execute("CREATE TABLE big AS SELECT i AS id, sqrt(i) % 7 AS x FROM range(300000) AS numbers(i)")
    whole = con.sql("FROM dbscan('big', 0.00003)").fetchall()
    for limit, rows in (("1", slice(1)), ("5000 OFFSET 3000", slice(3000, 8000))):
        assert con.sql(f"FROM dbscan('big', 0.00003) LIMIT {limit}").fetchall() == whole[rows]


def test_a_bad_call_loses_nothing_of_an_open_transaction(con):
    con.execute("BEGIN; INSERT INTO points VALUES (5, 3)")
    with pytest.raises(duckdb.Error, match="no such column"):
        con.sql("FROM dbscan('points', 1, columns := 'y')")
    assert labels(con) == [*LABELS, (0,)]


def test_cursors_racing_to_register_and_run():
    con = duckdb.connect()
    con.execute(f"CREATE TABLE points AS {POINTS}")
    start = threading.Barrier(6)

    def work(cursor):
        start.wait()
        dbclust.register(cursor)
        return [labels(cursor) for _ in range(10)]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, [con.cursor() for _ in range(6)])) == [[LABELS] * 10] * 6
    gc.collect()
    assert labels(con.cursor(), function="dbclust.dbscan") == LABELS


@pytest.mark.parametrize("name", ["shop.duckdb", "dbclust.duckdb"])
def test_nothing_is_written_to_the_users_file(tmp_path, name):
    with duckdb.connect(tmp_path / name) as con:
        con.execute(f"CREATE TABLE points AS {POINTS}")
    before = (tmp_path / name).read_bytes()
    for read_only in (False, True):
        with dbclust.connect(tmp_path / name, read_only=read_only) as con:
            assert type(con) is duckdb.DuckDBPyConnection
            assert labels(con) == LABELS
    assert (tmp_path / name).read_bytes() == before


def test_a_stored_view_works_after_a_reopen(tmp_path):
    with dbclust.connect(tmp_path / "shop.duckdb") as con:
        con.execute(f"CREATE TABLE points AS {POINTS}; CREATE VIEW v AS FROM dbclust.dbscan('points', 1, 2)")
    with dbclust.connect(tmp_path / "shop.duckdb") as con:
        assert con.cursor().sql("SELECT cluster FROM v").fetchall() == LABELS


def test_a_locked_down_connection():
    con = dbclust.connect(config={"enable_external_access": False, "lock_configuration": True})
    assert labels(con, POINTS) == LABELS


def test_the_catalog_describes_the_functions(con):
    comments = con.sql("SELECT comment FROM duckdb_functions() WHERE function_name = 'dbscan'").fetchall()
    assert comments[0][0].endswith(".")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'points'", "dbscan: eps is required.*this far apart.*eps := 'auto'"),
        ("'points', 0", "eps must be .*, not 0"),
        ("'points', 'nan'::DOUBLE", "eps must be .*, not NaN"),
        ("'points', 1, 2.5", "min_pts must be a whole number from 1 up, not 2.5"),
        ("'points', 1, metric = 'cosine'", "not false. Name an option with :="),
        ("'points', 1, minpts := 3", "min_pts"),
        ("'points', 1, columns := []", "columns must be a column's name or a list of names, not \\[\\]"),
        ("'points', 1, columns := 'id, x'", "Did you mean columns := \\['id', 'x'\\]"),
        ("'points', 1, columns := ['x', 'X']", "names 'x' twice"),
        ("'points', 1, partition_by := 'idd'", "partition_by names 'idd'.*Did you mean 'id'"),
        ("'points', 1, output := ''", "output must be a name"),
        ("'points', 1, metric := 'haversine', scale := 'standard'", "takes no scale"),
        ("5, 1", "source must be a table's name"),
        ("'pointz', 1", "pointz does not exist"),
        ("'absent.csv', 1", "absent.csv"),
    ],
)
def test_bad_calls_say_why_and_leave_the_connection_usable(con, arguments, message):
    with pytest.raises(duckdb.Error, match=message):
        con.sql(f"FROM dbscan({arguments})")
    assert labels(con) == LABELS


def test_rows_do_not_outlive_a_statement_that_fails_while_they_stream(con, monkeypatch):
    monkeypatch.setattr(inboxes, "LOOKS_WHILE_FILLING", 0)
    ragged = "SELECT if(i < 9000, [0.0], [0.0, 1.0]) AS v FROM range(9001) AS r(i)"
    for source, message in (
        (SHAPES, "'g' holds a geometry that is not a point"),
        (ragged, "1 elements in one row and 2"),
    ):
        with pytest.raises(duckdb.Error, match=message):
            labels(con, source)
    deadline = time.monotonic() + 60
    while inboxes._entries and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not inboxes._entries


def test_a_connections_next_call_drops_what_its_last_left_and_no_others_does(con):
    others = [dbclust.connect(), dbclust.register(con.cursor())]
    con.execute("PREPARE twice AS FROM dbscan('points', 1) a JOIN dbscan('points', 9) b USING (id)")
    for _ in range(2):
        with pytest.raises(duckdb.Error, match="not a point"):
            labels(con, SHAPES)
        assert [labels(other, POINTS) for other in others] == [LABELS] * 2
        assert len(inboxes._entries) == 1
        assert len(con.sql("EXECUTE twice").fetchall()) == 4
        assert not inboxes._entries
