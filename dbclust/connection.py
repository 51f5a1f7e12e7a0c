"""Putting the functions on a DuckDB connection."""

import os
import threading
from functools import cache
from typing import Any

import duckdb
from duckdb.func import FunctionNullHandling, PythonUDFType

from dbclust.declarations import Function, load
from dbclust.functions import all_functions
from dbclust.planning.templates import identifier, literal, render

_installing = threading.Lock()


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
    # On a cursor of our own, since a rollback of the caller's transaction would drop the UDFs for good.
    with _installing, connection.cursor() as cursor:
        if not _has_udfs(cursor):
            _create_udfs(cursor)
            _create_shared_macros(cursor)
    connection.execute(_macros("TEMP", "temp.main")).fetchall()
    return connection


def _has_udfs(cursor: duckdb.DuckDBPyConnection) -> bool:
    try:
        cursor.execute("SELECT _dbclust_bind(NULL)").fetchall()  # far quicker than duckdb_functions()
    except duckdb.CatalogException:
        return False
    return True


def _create_udfs(cursor: duckdb.DuckDBPyConnection) -> None:
    for name, udf in load("dbclust.udfs.registry:all_udfs")().items():
        cursor.create_function(
            name,
            udf.function,
            udf.parameters,
            udf.returns,
            type=PythonUDFType.ARROW if udf.arrow else PythonUDFType.NATIVE,
            null_handling=FunctionNullHandling.SPECIAL if udf.arrow else FunctionNullHandling.DEFAULT,
            side_effects=udf.arrow,
        )


def _create_shared_macros(cursor: duckdb.DuckDBPyConnection) -> None:
    # A database of the user's may have the name already, and nothing of ours may go into it.
    if not cursor.execute("FROM duckdb_databases() WHERE lower(database_name) = 'dbclust'").fetchall():
        cursor.execute("ATTACH ':memory:' AS dbclust (READ_WRITE, HIDDEN true)")
        cursor.execute(_macros("", "dbclust.main")).fetchall()


@cache
def _macros(scope: str, schema: str) -> str:
    return ";\n".join(_macro(function, scope, schema) for function in all_functions().values())


def _macro(function: Function, scope: str, schema: str) -> str:
    options = function.all_options
    return render(
        "macro",
        scope=scope,
        name=f"{schema}.{function.name}",
        function=literal(function.name),
        # A required option defaults to NULL too, so that leaving it out gets our message rather than a signature.
        parameters=", ".join(f"{identifier(o.name)} := {literal(o.default)}" for o in options),
        arguments=", ".join(f"{literal(o.name)}: {identifier(o.name)}" for o in options),
        summary=literal(function.summary),
    )
