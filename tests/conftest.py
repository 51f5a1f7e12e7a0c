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
def con(request):
    """As good as new, since registering takes longer than most tests.

    A test that leaves behind a UDF, a variable or a macro uses the fixture `new_con` too, and this is then that one.
    """
    if "new_con" in request.fixturenames:
        yield request.getfixturevalue("new_con")
        return
    connection, state = _emptied.pop() if _emptied else (new := dbclust.connect(), _state_of(new))
    yield connection
    with suppress(duckdb.Error):  # closed, or in an aborted transaction
        if not in_transaction(connection) and _state_of(connection) == state:
            _empty(connection)
            _emptied.append((connection, state))
            return
    connection.close()


def _state_of(connection):
    return connection.execute("""SELECT name, value FROM duckdb_settings()
        UNION SELECT database_name, schema_name FROM duckdb_schemas()
        UNION SELECT 'type', type_name FROM duckdb_types() WHERE NOT internal ORDER BY ALL""").fetchall()


def _empty(connection):
    listed = "SELECT table_catalog, table_name, table_type FROM information_schema.tables"
    for database, name, kind in connection.execute(listed).fetchall():
        connection.execute(
            f"DROP {'VIEW' if kind == 'VIEW' else 'TABLE'} {database}.main.{identifier(name)}"
        ).fetchall()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public benchmark sets, which are for research use and so not in the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED_DATA
