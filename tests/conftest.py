from contextlib import suppress
from pathlib import Path

import duckdb
import pytest

import dbclust
from dbclust.engines.duckdb.connection import in_transaction
from dbclust.engines.duckdb.templates import identifier
from dbclust.udfs import inboxes

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

_emptied = []  # at most one connection, with its first state


@pytest.fixture(autouse=True)
def _no_inboxes_from_other_tests():
    inboxes._entries.clear()


@pytest.fixture
def new_con():
    """A new in-memory database with the functions registered."""
    with dbclust.connect() as connection:
        yield connection


@pytest.fixture
def con():
    """As good as new, since registering takes longer than most tests. One that leaves behind a UDF, a variable or a
    temporary macro needs `new_con`."""
    connection, state = _emptied.pop() if _emptied else (new := dbclust.connect(), _state_of(new))
    yield connection
    with suppress(duckdb.Error):  # closed, or in an aborted transaction
        if not in_transaction(connection) and _state_of(connection) == state:
            _empty(connection)
            return _emptied.append((connection, state))
    connection.close()


def _state_of(connection):
    settings = "SELECT name, value FROM duckdb_settings()"
    return connection.execute(
        f"{settings} UNION ALL SELECT database_name, path FROM duckdb_databases()"
    ).fetchall()


def _empty(connection):
    connection.execute("""ATTACH ':memory:' AS spare; USE spare; DETACH memory;
        ATTACH ':memory:' AS memory; USE memory; DETACH spare; RESET search_path""").fetchall()
    for name, kind in connection.execute(
        "SELECT table_name, table_type FROM information_schema.tables"
    ).fetchall():
        connection.execute(f"DROP {'VIEW' if kind == 'VIEW' else 'TABLE'} {identifier(name)}").fetchall()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public benchmark sets, which are for research use and so not in the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED_DATA
