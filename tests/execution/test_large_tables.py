"""Tables over a real, small `memory_limit`: spilling, refusals, a full spill folder and Ctrl-C."""

import os
import signal
import time

import duckdb
import pytest

import dbclust
from dbclust.algorithms.centers import lloyd
from dbclust.udfs import inboxes, out_of_core

ROWS = 1_000_000
SMALL = "SET memory_limit = '96MB'"


@pytest.fixture(scope="module")
def spill(tmp_path_factory):
    return tmp_path_factory.mktemp("spill")


@pytest.fixture(scope="module")
def points(tmp_path_factory):
    """A Parquet file of five blobs, in groups of 100 rows that lie all over it."""
    path = tmp_path_factory.mktemp("rows") / "points.parquet"
    with duckdb.connect() as con:
        con.execute(
            f"""COPY (
                SELECT i AS id, i % 5 * 9 + sin(i) AS x, i % 5 % 2 * 9 + cos(i * 1.7) AS y,
                    i * 7919 % {ROWS} // 100 AS group_id
                FROM range({ROWS}) AS r(i)
            ) TO '{path}' (ROW_GROUP_SIZE 30000)"""
        ).fetchall()
    return str(path)


@pytest.fixture
def con(spill):
    """Whatever a test does, the connection goes on, and nothing is left in Python or on disk."""
    with dbclust.connect(config={"threads": 2, "temp_directory": str(spill)}) as connection:
        yield connection
        assert connection.sql("SELECT max(cluster) FROM kmeans('VALUES (0), (9)', 2)").fetchall() == [(1,)]
        assert connection.sql("FROM duckdb_temporary_files() WHERE size > 0").fetchall() == []
    assert not list(spill.iterdir())
    deadline = time.monotonic() + 40
    while any(entry.inbox for entry in inboxes._entries.values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def rounds(monkeypatch):
    """Grows by one with each round of the recursive CTE."""
    seen, advance = [], out_of_core.OutOfCoreInbox.advance
    monkeypatch.setattr(out_of_core.OutOfCoreInbox, "advance", lambda run: seen.append(1) or advance(run))
    return seen


def digest(con, call):
    return con.sql(f"SELECT count(*), max(cluster), sum(hash(labelled)) FROM {call} AS labelled").fetchall()[
        0
    ]


@pytest.mark.parametrize(
    ("method", "options", "keeps_order"),
    [
        ("kmeans", "5, scale := 'standard'", False),
        ("birch", "5", True),
        ("agnes", "5, partition_by := 'group_id'", True),
    ],
)
def test_a_lower_limit_changes_no_answer(con, points, rounds, method, options, keeps_order):
    con.execute(f"CREATE VIEW t AS FROM '{points}'")
    expected = digest(con, f"{method}('t', {options})")
    assert expected[:2] == (ROWS, 4) and not rounds
    con.execute(f"{SMALL}; SET preserve_insertion_order = {keeps_order}")
    assert digest(con, f"{method}('t', {options})") == expected
    assert len(rounds) >= 2


def test_embeddings_over_the_limit(con, rounds):
    vectors = (
        "SELECT [hash(i % 4, j) % 9 + sin(i * j) FOR j IN range(96)]::FLOAT[] AS v FROM range(40000) AS r(i)"
    )
    con.execute(f"CREATE TABLE t AS {vectors}").fetchall()
    expected = digest(con, "kmeans('t', 4)")
    con.execute(SMALL)
    assert digest(con, "kmeans('t', 4)") == expected and expected[:2] == (40_000, 3) and rounds
    with pytest.raises(
        duckdb.Error, match=r"a sample of 40,000 rows of 96 features needs about .* a lower k"
    ):
        digest(con, "kmeans('t', 900)")


def test_rows_keep_their_order_and_a_prepared_statement_runs_again(con, points):
    con.execute(f"{SMALL}; PREPARE labelled AS SELECT id, cluster FROM kmeans('{points}', 5)")
    for _ in range(2):
        found = con.execute("EXECUTE labelled").fetchnumpy()
        assert (found["id"] == range(ROWS)).all()
        assert (found["cluster"] == found["id"] % 5).all()


@pytest.mark.parametrize(
    ("call", "what"),
    [
        ("optics($source, 0.1)", "1,000,000 rows of 2 features"),
        ("agnes($source, 3)", "1,000,000 rows of 2 features"),
        ("hdbscan($source, partition_by := 'half')", "a group of 500,000 rows of 2 features"),
    ],
)
def test_what_cannot_run_in_blocks_is_refused_with_need_limit_and_way_out(con, points, call, what):
    con.execute(SMALL)
    with pytest.raises(
        duckdb.Error, match=rf"{what} needs about \d.* MB, .* budget is 48 MB.*partition_by.*kmeans"
    ):
        con.execute(f"FROM {call}", {"source": f"SELECT x, y, id % 2 = 0 AS half FROM '{points}'"}).fetchall()


def test_a_full_spill_folder_is_named(con, points, monkeypatch):
    monkeypatch.setattr(inboxes, "LOOKS_WHILE_FILLING", 1)
    con.execute(f"{SMALL}; SET max_temp_directory_size = '1MB'")
    with pytest.raises(duckdb.OutOfMemoryException, match="max_temp_directory_size"):
        con.execute(f"CREATE TABLE labelled AS FROM kmeans('{points}', 5)").fetchall()
    assert con.sql("FROM duckdb_tables()").fetchall() == []


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_ends_a_loop_that_would_never_end(con, points, monkeypatch):
    presses = []

    def go_on(state, *_):
        if not presses:
            presses.append(signal.SIGINT)
            os.kill(os.getpid(), signal.SIGINT)
        return state

    monkeypatch.setattr(lloyd, "advance", go_on)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    con.execute(SMALL)
    try:
        with pytest.raises((KeyboardInterrupt, duckdb.Error, RuntimeError)):
            con.execute(f"CREATE TABLE labelled AS FROM kmeans('{points}', 5)").fetchall()
    finally:
        signal.signal(signal.SIGINT, before)
    assert presses and con.sql("FROM duckdb_tables()").fetchall() == []


def test_a_nearly_empty_batch_keeps_its_place_among_the_blocks(con):
    con.execute("CREATE TABLE t AS SELECT sin(range) AS y FROM range(300_000)")
    con.execute("DELETE FROM t WHERE rowid BETWEEN 4100 AND 8180")
    query = "SELECT sum(hash(y, cluster)) FROM kmeans('t', 2)"
    whole = con.sql(query).fetchall()
    con.execute("SET threads = 1; SET memory_limit = '40MB'")
    assert con.sql(query).fetchall() == whole
