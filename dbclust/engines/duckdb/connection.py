"""Putting the functions on a DuckDB connection."""

import itertools
import os
import threading
from contextlib import suppress
from functools import cache
from string import Template
from typing import Any

import duckdb
from duckdb.func import FunctionNullHandling, PythonUDFType

from dbclust.engines.duckdb.cursors import registered
from dbclust.engines.duckdb.templates import identifier, literal, render
from dbclust.functions.declarations import Function, load
from dbclust.functions.registry import all_functions
from dbclust.runtime.errors import DbclustError

_installing = threading.Lock()
_registrations = itertools.count()
# NULL where another engine holds the tables, as SQLite does for one of its files.
_OWN_DATABASE = """SELECT system.main.min(database_name) FROM system.main.duckdb_databases()
WHERE database_name = system.main.current_database() AND type = 'duckdb'"""


def connect(
    database: str | os.PathLike[str] = ":memory:",
    read_only: bool = False,
    config: dict[str, Any] | None = None,
) -> duckdb.DuckDBPyConnection:
    """`duckdb.connect`, then `register`."""
    return register(duckdb.connect(os.fspath(database), read_only=read_only, config=config or {}))


def register(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Give the connection the functions by their plain names, and its database the same as `dbclust.NAME`.

    Nothing is written to the database's file. Calling it again does no harm.
    """
    is_in_transaction = in_transaction(connection)
    with _installing, connection.cursor() as cursor:
        [(database,)] = cursor.execute(_OWN_DATABASE).fetchall()
        if is_in_transaction and not _has_udfs(cursor):
            # A transaction sees no function that another makes after it began, so it must make its own.
            # The client refuses if it has them already, or had them and lost them in a rollback.
            with suppress(duckdb.NotImplementedException):
                _create_udfs(connection)
        if not is_in_transaction or not _has_udfs(connection):
            if not _has_udfs(cursor):
                _create_udfs(cursor)
            _create_shared_macros(cursor, database, connection)
    if not _has_udfs(connection):
        raise DbclustError(
            "register: this transaction began before dbclust was registered on its database, and cannot "
            "see the functions. Commit or roll back, then register again."
        )
    connection.execute(_macros(database, "TEMP", "temp.main", connection)).fetchall()
    return connection


def in_transaction(connection: duckdb.DuckDBPyConnection) -> bool:
    """Asked without a BEGIN, which would abort a transaction that is open."""
    first, second = (connection.execute("SELECT system.main.txid_current()").fetchall() for _ in range(2))
    return first == second


def _has_udfs(connection: duckdb.DuckDBPyConnection) -> bool:
    """Far quicker than asking duckdb_functions(), and harmless to a transaction, since nothing runs."""
    try:
        connection.sql("SELECT _dbclust_bind(NULL)")
    except duckdb.CatalogException:
        return False
    return True


def _create_udfs(connection: duckdb.DuckDBPyConnection) -> None:
    for name, udf in load("dbclust.udfs.registry:all_udfs")().items():
        connection.create_function(
            name,
            udf.function,
            udf.parameters,
            udf.returns,
            type=PythonUDFType.ARROW if udf.arrow else PythonUDFType.NATIVE,
            null_handling=FunctionNullHandling.DEFAULT if udf.folded else FunctionNullHandling.SPECIAL,
            side_effects=not udf.folded,
        )


def _create_shared_macros(
    cursor: duckdb.DuckDBPyConnection, database: str | None, owner: duckdb.DuckDBPyConnection
) -> None:
    try:
        cursor.execute("ATTACH ':memory:' AS dbclust (READ_WRITE, HIDDEN true)").fetchall()
    except duckdb.BinderException:
        return  # the name is taken: by an earlier call, or by a database that nothing of ours may go into
    cursor.execute(_macros(database, "", "dbclust.main", owner)).fetchall()


def _macros(database: str | None, scope: str, schema: str, owner: duckdb.DuckDBPyConnection) -> str:
    """Connection numbers repeat from one database to the next, so each set of macros has a number too."""
    registration = next(_registrations)
    registered[registration] = owner
    return _open_macros(scope, schema).safe_substitute(registration=registration, database=literal(database))


@cache
def _open_macros(scope: str, schema: str) -> Template:
    """The last is a sign of the others that is quick to bind."""
    macros = [_macro(function, scope, schema) for function in all_functions().values()]
    return Template(
        ";\n".join([*macros, f"CREATE OR REPLACE {scope} MACRO {schema}._dbclust_registered() AS true"])
    )


def _macro(function: Function, scope: str, schema: str) -> str:
    options = function.all_options
    return render(
        "macro",
        scope=scope,
        registration="$registration",
        database="$database",
        name=f"{schema}.{function.name}",
        function=literal(function.name),
        # A required option defaults to NULL too, so that leaving it out gets our message rather than a signature.
        parameters=", ".join(f"{identifier(o.name)} := {literal(o.default)}" for o in options),
        arguments=", ".join(f"{identifier(o.name)} := {identifier(o.name)}" for o in options),
        summary=literal(function.summary),
    )
