"""`label` on a URL keeps its promises, beside other clients and through failures."""

import os
import signal
import traceback
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from click.testing import CliRunner

import dbclust
from dbclust.cli import main
from dbclust.postgres import ServerError
from scripts.scratch_postgres import url_of
from tests.engines.postgres.subject import ROWS, while_computing

UNLABELLED = ["id", "x", "y"]
IMPATIENT = "&options=-c%20lock_timeout%3D"


def stored(db, table="points", output="cluster"):
    return dict(db.ask(f"SELECT id, {output} FROM {table}"))


def fresh(db, call="kmeans('points', 3)"):
    return dict(db.sql(f"SELECT id, cluster FROM {call}"))


def test_a_second_run_keeps_numbers_and_writes_only_what_changed(db):
    expected = fresh(db, "dbscan('points', 0.3)")
    done = db.label(method="dbscan", eps=0.3)
    assert (*done, done.changed) == (ROWS, ["cluster", "cluster_role"], ROWS) and stored(db) == expected
    versions = db.ask("SELECT ctid, xmin FROM points ORDER BY id")
    db.run("INSERT INTO points SELECT 1000 + i, 9 + i / 1e4, 9 + i / 1e4 FROM generate_series(1, 700) AS i")
    assert db.label(method="dbscan", eps=0.3).changed == 700
    assert db.ask("SELECT ctid, xmin FROM points WHERE id < 1000 ORDER BY id") == versions
    newest = stored(db)[1001]
    assert newest == max(expected.values()) + 1

    db.run("DELETE FROM points WHERE id > 1000")
    db.label(method="dbscan", eps=0.3)
    db.run("INSERT INTO points SELECT 1000 + i, 7 + i / 1e4, 7 FROM generate_series(1, 9) AS i")
    db.label(method="dbscan", eps=0.3)
    assert stored(db)[1001] == newest + 1


@pytest.mark.slow
def test_it_changes_only_its_own_columns(db):
    db.run("""ALTER TABLE points ADD "Cluster" text DEFAULT 'mine'""")
    with pytest.raises(dbclust.ArgumentError, match="replace=True"):
        db.label()
    db.run("""ALTER TABLE points ALTER "Cluster" DROP DEFAULT""")
    db.label(replace=True)
    db.label(method="dbscan", eps=0.3)
    assert db.types().items() - dict.fromkeys(UNLABELLED).keys() >= {
        ("Cluster", "integer"),
        ("cluster_role", "text"),
    }
    assert "cluster_distance" not in db.types()
    db.run("CREATE INDEX by_role ON points (cluster_role)")
    db.label(scale="standard", columns="x")
    assert db.ask("SELECT count(cluster_role), to_regclass('by_role') IS NULL FROM points") == [(0, False)]
    assert db.sql("SELECT features, scale FROM cluster_scores('SELECT * FROM points')") == [
        (["x"], "standard")
    ]
    assert db.label(method="gaussian_mixture", k=2, probabilities=True, output="part").changed == ROWS
    assert db.types()["part_probabilities"] == "double precision[]"
    with pytest.raises(dbclust.ArgumentError, match="63 bytes"):
        db.label(output="n" * 60)


def test_where(db):
    db.sql("CREATE TABLE model AS SELECT * FROM cluster_model('points', 'kmeans', k := 3)")

    def predict(where):
        return db.label(method="cluster_predict", model="model", where=where)

    assert predict("cluster IS NULL AND points.id < 10 -- new").rows == 10
    assert predict("cluster IS NULL").changed == ROWS - 10 and stored(db) == fresh(db)
    assert predict("false").rows == 0
    for where, message in [
        ("true) OR (true", "one SQL condition"),
        ("1; SELECT 1", "one SQL"),
        ("z > 1", "does not fit"),
    ]:
        with pytest.raises(dbclust.ArgumentError, match=message):
            predict(where)


@pytest.mark.slow
def test_partitions_heirs_quoted_names_and_the_search_path(db):
    db.run(
        """CREATE SCHEMA other; CREATE TABLE other."My ""P" (LIKE points) PARTITION BY HASH (id);
        CREATE TABLE p0 PARTITION OF other."My ""P" FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE p1 PARTITION OF other."My ""P" FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO other."My ""P" TABLE points;
        CREATE TABLE other.points AS SELECT * FROM points WHERE id < 300;
        CREATE TABLE heir (segment text) INHERITS (other.points);
        INSERT INTO heir SELECT * FROM points WHERE id >= 300"""
    )
    expected = fresh(db)
    db.url += "&options=-c%20search_path%3Dother,public"
    db.label('other."My ""P"'), db.label('My "P', output="again"), db.label("POINTS")
    assert (
        stored(db, 'other."My ""P"')
        == stored(db, 'other."My ""P"', "again")
        == stored(db, "other.points")
        == expected
    )
    assert list(db.types()) == UNLABELLED
    with pytest.raises(dbclust.ArgumentError, match="has a column 'segment' of its own"):
        db.label(output="segment")


@pytest.mark.parametrize("before", ["nothing", "the same run", "another run"])
def test_other_clients_read_and_write_while_it_computes(before, db, monkeypatch):
    db.run("ALTER TABLE points ADD note text")
    if before != "nothing":
        db.label(k=3 if before == "the same run" else 2)
    expected = fresh(db)

    def meanwhile():
        db.run("SET lock_timeout = '100ms'; DELETE FROM points WHERE id < 100")
        db.run("UPDATE points SET note = 'seen' WHERE id % 2 = 0; UPDATE points SET x = 50 WHERE id = 101")
        db.run("INSERT INTO points (id, x, y) SELECT -i, 70, i FROM generate_series(1, 300) AS i")
        for statement in ("VACUUM FULL points", "TRUNCATE points"):
            with pytest.raises(psycopg.errors.LockNotAvailable):
                db.run(statement)

    while_computing(monkeypatch, meanwhile)
    db.label()
    moved = {101: expected[101] if before == "the same run" else None}
    assert stored(db) == {i: expected[i] for i in range(100, ROWS)} | dict.fromkeys(range(-300, 0)) | moved
    assert db.ask("SELECT count(note), count(*) FILTER (WHERE x = 50) FROM points") == [(250, 1)]


def test_a_row_that_takes_the_place_of_another_does_not_get_its_label(db, monkeypatch):
    db.run(
        "CREATE TABLE t (id int, x float8, pad text) WITH (fillfactor = 10); INSERT INTO t VALUES (1, 0), (2, 9)"
    )
    db.run("UPDATE t SET pad = ''")
    places = dict(db.ask("SELECT ctid::text, id FROM t"))

    def reuse():
        for step in range(2000):  # heap-only versions are pruned as the page fills, with no VACUUM
            db.run(f"UPDATE t SET x = {100 + step}")
            if places.keys() & dict(db.ask("SELECT ctid::text, id FROM t")).keys():
                return
        pytest.fail("no ctid was used again")

    while_computing(monkeypatch, reuse)
    db.label("t", k=2, columns="x")
    assert stored(db, "t") == {1: None, 2: None}


def test_a_write_that_is_open_as_the_labels_are_written_is_kept(db):
    db.label(), db.run("UPDATE points SET cluster = NULL WHERE id < 2")
    with psycopg.connect(db.url) as writer, ThreadPoolExecutor() as pool:
        writer.execute("UPDATE points SET x = 50 WHERE id = 0")
        done = pool.submit(db.label)
        db.wait_until("wait_event_type = 'Lock'")
        writer.commit()
        assert done.result().changed == 1
    assert db.ask("SELECT x, cluster FROM points WHERE id = 0") == [(50, None)]


@pytest.mark.slow
def test_a_lock_that_is_not_granted(db):
    with psycopg.connect(db.url) as reader, ThreadPoolExecutor() as pool:
        reader.execute("SELECT count(*) FROM points")
        with pytest.raises(
            ServerError, match=r"lock timeout\. Nothing was changed\. Another transaction holds"
        ):
            dbclust.label(db.url + IMPATIENT + "50ms", "points", "kmeans", k=3)
        done = pool.submit(db.label)
        db.wait_until("wait_event_type = 'Lock'")
        assert (
            len(db.other.execute("TABLE points").description) == 3
        )  # a new reader gets past the waiting lock
        reader.commit()
        assert done.result().changed == ROWS


def with_trigger(db, body):
    db.run(
        f"CREATE FUNCTION fired() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF NEW.id = 300 THEN {body}; END IF; "
        "RETURN NEW; END $$; CREATE TRIGGER t BEFORE UPDATE ON points FOR EACH ROW EXECUTE FUNCTION fired()"
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("RAISE 'not this row'", "PostgreSQL says: not this row"),
        ("PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9)", "was lost"),
    ],
)
def test_a_failure_halfway_changes_nothing(body, message, db):
    with_trigger(db, body)
    with pytest.raises(ServerError, match=message):
        db.label()
    assert list(db.types()) == UNLABELLED


def test_a_connection_that_is_lost_while_it_computes_or_reads(db, monkeypatch):
    while_computing(
        monkeypatch,
        lambda: db.run(f"SELECT pg_terminate_backend({db.wait_until('xact_start IS NOT NULL')}, 5000)"),
    )
    with pytest.raises(ServerError, match=r"connection to PostgreSQL was lost.*Nothing was changed"):
        db.label()
    assert list(db.types()) == UNLABELLED
    ending = "CASE WHEN i = 9000 THEN pg_terminate_backend(pg_backend_pid())::text || pg_sleep(9) END"
    with pytest.raises(ServerError, match="was lost"):
        db.sql(f"SELECT i, {ending} FROM generate_series(1, 9999) AS i")


def test_ctrl_c_stops_the_server_too(db):
    with_trigger(db, "PERFORM pg_sleep(600)")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(lambda: db.wait_until("wait_event = 'PgSleep'") and os.kill(os.getpid(), signal.SIGINT))
        db.label()
    signal.signal(signal.SIGINT, previous)
    assert len(db.other.execute("TABLE points").description) == 3


def test_privileges(db):
    expected, db.url = fresh(db), db.as_role()
    with pytest.raises(
        ServerError, match=r"permission denied for table points\. Nothing was changed\. Grant"
    ):
        fresh(db)
    with pytest.raises(dbclust.DbclustError, match="only the owner"):
        db.label()
    db.run("ALTER TABLE points OWNER TO analyst; REVOKE TEMP ON DATABASE postgres FROM PUBLIC")
    try:
        db.label()
    finally:
        db.run("GRANT TEMP ON DATABASE postgres TO PUBLIC")
    assert stored(db) == expected
    assert "s3cr" not in repr(
        db.ask("SELECT description FROM pg_description WHERE objoid = 'points'::regclass")
    )
    db.run(
        "ALTER TABLE points ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE VIEW v AS TABLE points"
    )
    for table, message in [("points", "row-level security"), ("v", "is a view"), ("nothing", "no table")]:
        with pytest.raises(dbclust.DbclustError, match=message):
            db.label(table)


@pytest.mark.parametrize(
    "url",
    [
        "postgres://analyst:hunter2@/postgres?host={}",
        "postgresql+psycopg://analyst:hunter2@/nowhere?host={}",
        "postgresql://analyst:hun%ter2@/postgres?host={}",
        "postgresql://analyst:x@hunter2@/postgres?host={}",
        "postgresql://analyst:hunter2/x@/postgres?host={}",
        "postgresql://analyst:hunter2@[/postgres?host={}",
        "postgresql:///postgres?host={}&user=analyst&password=hun%ter2",
        "postgresql:///postgres?host={}&user=analyst&password=x&hunter2",
        "host={} user=analyst password='hunter2 x'",
        "host={} user=analyst password=x hunter2",
    ],
)
@pytest.mark.slow
def test_a_password_is_in_no_error(url, db):
    url = url.format(db.folder)
    with pytest.raises(ServerError, match="cannot connect") as failure:
        dbclust.label(url, "points", "kmeans", k=3)
    assert failure.value.__context__ is None and "ter2" not in "".join(
        traceback.format_exception(failure.value)
    )
    for arguments in (
        ["label", url, "points", "kmeans", "--k", "3"],
        ["sql", "SELECT 1", url],
        ["kmeans", "points", "--k", url],
        ["label", f"jdbc:{url}" if "://" in url else url, "points", "kmeans", "--k", "3"],
    ):
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code and "Error" in result.output and "ter2" not in result.output


@pytest.mark.slow
def test_the_command_line_and_its_remedies(db, tmp_path, monkeypatch):
    db.run("ALTER TABLE points ADD price text; UPDATE points SET price = '$' || id % 3")
    url = db.as_role("ALTER TABLE points OWNER TO analyst")
    refusal = CliRunner().invoke(main, ["label", url, "points", "kmeans", "--k", "3"]).output
    assert "s3cr" not in refusal and url_of(db.folder, "analyst") in refusal
    monkeypatch.setenv("PGPASSWORD", "s3cr@t")
    for command in refusal.split("This call runs:\n")[1].split(" && "):
        assert CliRunner().invoke(main, command.removeprefix("dbclust ")).exit_code == 0
    assert db.ask("SELECT count(DISTINCT cluster), sum(parsed_price) FROM points") == [(3, ROWS)]

    shown = CliRunner().invoke(
        main, ["kmeans", "points", "--db", url, "--k", "2", "--columns", "x", "--plot", f"{tmp_path}/p.png"]
    )
    assert len(shown.stdout.splitlines()) == ROWS + 1 and (tmp_path / "p.png").exists()
    assert CliRunner().invoke(main, ["sql", "SELECT 1 / 0", "--db", url]).exit_code == 1
    assert CliRunner().invoke(main, ["sql", "SELECT 1::int AS n", "--db", url]).stdout == "n\n1\n"


def test_a_row_that_moves_brings_no_retired_number_back(db):
    db.run("DROP TABLE points; CREATE TABLE points (id int, g text, x float8)")
    rows = "INSERT INTO points VALUES (1, 'a', 0), (2, 'a', 9), (3, 'b', 0), (4, 'b', 9)"
    for night in (rows, "DELETE FROM points WHERE id = 4", "UPDATE points SET g = 'b' WHERE id = 2"):
        db.run(night)
        db.label(method="dbscan", eps=1, min_pts=1, partition_by="g")
    assert stored(db) == {1: 0, 2: 2, 3: 0}
