"""The functions for Python callers. Each builds the same SQL call that a user could write."""

import itertools
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from dbclust.engines.common.python_calls import as_keyword, own_errors
from dbclust.engines.duckdb.connection import register
from dbclust.engines.duckdb.frames import frame_name
from dbclust.engines.duckdb.in_place.runs import Labelled
from dbclust.engines.duckdb.in_place.writing import label_table
from dbclust.engines.duckdb.statements import call_sql
from dbclust.engines.duckdb.templates import identifier
from dbclust.engines.postgres.urls import Url, is_url
from dbclust.functions.declarations import Function, load
from dbclust.functions.registry import all_methods, find_function
from dbclust.functions.reports._labelled import LabelReport
from dbclust.functions.spelling import Caller
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

_serial_numbers = itertools.count()
_IN_MEMORY = ("pandas", "polars", "pyarrow")


def cluster(
    data: Any,
    method: str = "auto_cluster",
    /,
    *,
    connection: duckdb.DuckDBPyConnection | None = None,
    **options: Any,
) -> duckdb.DuckDBPyRelation:
    """Every row of `data` with its cluster. `method` names any of the SQL functions, and `options` are its own.
    Without one, `auto_cluster` chooses.

    A data frame (pandas, Polars, Arrow) or a NumPy matrix is clustered at once. A relation, or what SQL takes
    as a source (a path, a query, a table's name), gives a relation that runs when it is read.

    A relation stays on its own connection if that has the functions. All else goes to `connection`, by
    default the one that `duckdb.sql` uses.
    """
    with own_errors(as_keyword):
        function = find_function(method)
        first = function.all_options[0].name
        _refuse_twice(first, options)
        if isinstance(data, duckdb.DuckDBPyRelation) and isinstance(function, LabelReport):
            options = load("dbclust.engines.duckdb.fits:with_fit")(data, function, options)
        has_frames = any(map(_is_frame, options.values()))
        if isinstance(data, duckdb.DuckDBPyRelation) and not has_frames and _has_functions(data):
            return _cluster_relation(data, function, options)
        caller = Caller(
            "python",
            source=os.fspath(data) if isinstance(data, str | os.PathLike) else None,
            holder="relation" if isinstance(data, duckdb.DuckDBPyRelation) else "frame",
            extras=("connection=con",) if connection else (),
        )
        connection = _ready(connection or duckdb.default_connection())
        if isinstance(data, str | os.PathLike) and not has_frames:
            return connection.sql(f"FROM {call_sql(function, options | {first: data}, caller)}")
        return _cluster_now(connection, function, options | {first: _as_rows(data)}, caller)


def label(
    connection: duckdb.DuckDBPyConnection | str,
    table: str,
    method: str,
    /,
    *,
    replace: bool = False,
    keep_numbers: bool | None = None,
    where: str | None = None,
    config: Mapping[str, Any] | None = None,
    **options: Any,
) -> Labelled:
    """Write the method's columns into the table: all of them or, after any failure, none.

    It joins the connection's open transaction, if there is one. It overwrites the columns that it wrote before;
    any other column, only with `replace=True`.

    Run again with the same method and options, it keeps the clusters' numbers. `keep_numbers` turns that off, or on
    for any run. `where` is a SQL condition for the rows that `cluster_predict` is to label.

    In place of a connection it takes a PostgreSQL URL. `config` then has settings for the DuckDB that does the work.
    """
    with own_errors(as_keyword):
        if method not in all_methods():
            raise ArgumentError(
                f"label takes a method that labels rows, not {show(str(method))}. "
                f"Choose from {', '.join(all_methods())}."
            )
        if not (isinstance(connection, duckdb.DuckDBPyConnection) or is_url(connection)):
            raise ArgumentError(
                "label takes a DuckDB connection first, or a PostgreSQL URL, as in label(con, 'points', 'kmeans', k=3)."
            )
        if config is not None and not is_url(connection):
            raise ArgumentError("config goes with a PostgreSQL URL. Give a connection its settings with SET.")
        if keep_numbers not in (None, True, False):
            raise ArgumentError(f"keep_numbers must be True or False, not {keep_numbers!r}.")
        _refuse_twice("source", options)
        own: dict[str, Any] = {"replace": replace, "keep_numbers": keep_numbers, "where": where}
        extras = (
            f"{name}={value!r}"
            for name, value in (own | {"replace": replace or None}).items()
            if value is not None
        )
        caller = Caller("python", extras=tuple(extras))
        if isinstance(connection, str):
            from dbclust.engines.postgres import labelling

            with (
                labelling.opened(Url(connection), config) as session,
                _named(session.local, options) as named,
            ):
                return labelling.label_table(session, table, all_methods()[method], named, caller, **own)
        with _named(_ready(connection), options) as named:
            return label_table(connection, table, all_methods()[method], named, caller, **own)


def _refuse_twice(first: str, options: Mapping[str, Any]) -> None:
    if first in options:
        raise ArgumentError(f"the rows come before the method's name. Leave {first} out.")


def _ready(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Registering takes longer than a small call, so it is skipped where it has been done."""
    try:
        connection.sql("SELECT temp.main._dbclust_registered(), _dbclust_bind(NULL)")
    except (duckdb.CatalogException, duckdb.BinderException):
        register(connection)
    return connection


def _has_functions(relation: duckdb.DuckDBPyRelation) -> bool:
    try:
        relation.query("__dbclust_rows", "SELECT dbclust.main._dbclust_registered(), _dbclust_bind(NULL)")
    except (duckdb.CatalogException, duckdb.BinderException):
        return False
    return True


def _is_frame(value: Any) -> bool:
    is_table = hasattr(type(value), "columns") or isinstance(value, pa.RecordBatchReader)
    return is_table or type(value).__module__.startswith("pyarrow._dataset")


def _as_rows(data: Any) -> Any:
    if isinstance(data, np.ndarray) and data.ndim in (1, 2):
        columns = data[None] if data.ndim == 1 else data.T
        return pa.table({f"x{axis}": column for axis, column in enumerate(columns)})
    if not (_is_frame(data) or isinstance(data, str | os.PathLike)):
        raise ArgumentError(
            "cluster takes a data frame, an Arrow table, a NumPy matrix, a relation, a path or a query, "
            f"not {type(data).__name__}."
        )
    return data


def _cluster_relation(
    rows: duckdb.DuckDBPyRelation, function: Function, options: Mapping[str, Any]
) -> duckdb.DuckDBPyRelation:
    name = f"__dbclust_rows_{next(_serial_numbers)}"
    # Through a CTE, or else DuckDB takes rows that come from the same function for endless recursion.
    call = call_sql(
        function,
        {**options, function.all_options[0].name: f"{name}_bound"},
        Caller("python", holder="relation"),
    )
    result = rows.query(name, f"WITH {name}_bound AS (FROM {name}) FROM dbclust.main.{call}")
    assert result is not None
    return result


def _cluster_now(
    connection: duckdb.DuckDBPyConnection, function: Function, arguments: Mapping[str, Any], caller: Caller
) -> duckdb.DuckDBPyRelation:
    with _named(connection, arguments) as named:
        call = call_sql(function, named, caller)
        # Held rows have no SQL, so `plot` reads the options from the alias.
        return connection.sql(f"FROM {call}").materialize().set_alias(call)


@contextmanager
def _named(connection: duckdb.DuckDBPyConnection, arguments: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The arguments, with each frame or relation replaced by text that reads it during the block."""
    named = dict(arguments)
    with ExitStack() as names:
        for option, value in arguments.items():
            if _is_frame(value):
                named[option] = name = names.enter_context(frame_name(option, _row_count(value)))
                connection.register(name, _portable(connection, value))
                names.callback(_forget, connection, name)
        yield named


def _row_count(frame: Any) -> int | None:
    """Of rows that are in memory. A relation or a lazy frame would have to run."""
    is_held = type(frame).__name__ in ("DataFrame", "Table") and type(frame).__module__.startswith(_IN_MEMORY)
    return len(frame) if is_held else None


def _forget(connection: duckdb.DuckDBPyConnection, name: str) -> None:
    with suppress(duckdb.TransactionException):  # an aborted transaction takes the name with it
        connection.unregister(name)


def _portable(connection: duckdb.DuckDBPyConnection, frame: Any) -> Any:
    """A relation may belong to another database, so its rows travel as Arrow and get their types back."""
    if isinstance(frame, pa.Table):
        schema = pa.schema([field.with_type(_widened(field.type)) for field in frame.schema])
        return frame if schema == frame.schema else frame.cast(schema)
    if not isinstance(frame, duckdb.DuckDBPyRelation):
        return frame
    rows = connection.from_arrow(frame.to_arrow_table())
    names = map(identifier, rows.columns)
    return rows.project(
        ", ".join(f"{n}::{type_} AS {n}" for n, type_ in zip(names, frame.types, strict=True))
    )


def _widened(type_: Any) -> Any:
    """Embeddings often come as 16-bit floats, which DuckDB does not read from Arrow."""
    if pa.float16() == getattr(type_, "value_type", None):
        return pa.list_(pa.float32(), getattr(type_, "list_size", -1))
    return pa.float32() if type_ == pa.float16() else type_
