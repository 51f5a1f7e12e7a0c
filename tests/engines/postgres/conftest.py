import os
import warnings

import psycopg
import pytest

from scripts.scratch_postgres import PROGRAMS_SETTING, find_programs, scratch_server, url_of
from tests.engines.postgres.subject import Database


def lacking(what):
    if os.environ.get("DBCLUST_REQUIRE_POSTGRES"):
        pytest.fail(f"{what} is required")
    reason = f"{what} is not installed, so its tests are skipped. {PROGRAMS_SETTING} may name a server's bin folder."
    warnings.warn(reason, stacklevel=1)  # pytest shows no reason for a skip unless it is asked
    pytest.skip(reason)


@pytest.fixture(scope="session")
def folder():
    programs = find_programs() or lacking("PostgreSQL")
    with scratch_server(programs, "fsync=off", "autovacuum=off") as socket_folder:
        yield socket_folder


@pytest.fixture
def db(folder):
    """An empty schema `public` but for `points`, and a second client that may do anything."""
    with psycopg.connect(url_of(folder), autocommit=True) as other:
        other.execute("DROP SCHEMA IF EXISTS public, other CASCADE; CREATE SCHEMA public")
        database = Database(folder, other)
        database.make_points("points")
        yield database


@pytest.fixture
def extension(db):
    """Installs one, in a schema that is not on the search path."""

    def install(name):
        if not db.ask(f"SELECT 1 FROM pg_available_extensions WHERE name = '{name}'"):
            lacking(f"PostgreSQL's extension {name}")
        db.run(f"CREATE SCHEMA IF NOT EXISTS ext; CREATE EXTENSION IF NOT EXISTS {name} SCHEMA ext")

    return install
