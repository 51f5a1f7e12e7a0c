"""The statements that label a table, in one transaction. No row passes through Python."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import duckdb

from dbclust.engines.common.python_calls import checked_call
from dbclust.engines.duckdb.connection import in_transaction
from dbclust.engines.duckdb.in_place.catalog import Table, TableColumn, find_table
from dbclust.engines.duckdb.in_place.changes import Changes, plan_changes
from dbclust.engines.duckdb.in_place.conditions import check_condition, parses_as_a_condition, rows_where
from dbclust.engines.duckdb.in_place.history import read_history
from dbclust.engines.duckdb.in_place.runs import KEY, LABELS, Labelled, LabelRun, highest_label
from dbclust.engines.duckdb.rewriting import with_builtins
from dbclust.engines.duckdb.statements import call_sql
from dbclust.engines.duckdb.templates import identifier, literal, packed, render
from dbclust.functions.calls import Call
from dbclust.functions.declarations import FunctionKind, Method
from dbclust.functions.registry import prediction_outputs
from dbclust.functions.spelling import Caller
from dbclust.runtime.messages import speaking_for
from dbclust.runtime.progress import Progress

_SET_ASIDE = "__dbclust_rowid"

# An UPDATE remembers its rows in memory that cannot spill, so it takes four row groups at a time.
ROWS_A_BATCH = 4 * 122_880


def label_table(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    method: Method,
    options: Mapping[str, Any],
    caller: Caller,
    *,
    replace: bool,
    keep_numbers: bool | None,
    where: str | None,
) -> Labelled:
    call = checked_call(method, {**options, "source": name})
    with speaking_for(method.name), _transaction(connection):
        if is_partial := where is not None:
            check_condition(method, where, parses_as_a_condition)
        table = find_table(connection, call["source"])
        if method.kind is FunctionKind.PREDICTION:
            call = _with_model_columns(connection, table, call, options)
        changes = plan_changes(table, call, replace, is_partial)
        history = read_history(table, call, keep_numbers, is_partial)
        if history.labels:
            history = history.above(highest_label(connection, table.sql, history.labels.name))
        run = LabelRun(table, call, options, changes, history)
        keyed_by = table.columns if is_partial else changes.read
        rows = _rows(connection, table, changes, keyed_by, where)
        row_count = run.find_labels(connection, rows, caller)
        with _aborting_on_failure(connection):
            for statement in changes.statements + run.comment_statements(connection, rows, literal):
                connection.execute(statement).fetchall()
            changed = _copy_labels(connection, table, changes, keyed_by, row_count)
            connection.execute(f"DROP TABLE {LABELS}").fetchall()
    return Labelled(row_count, list(changes.written), changed)


def _with_model_columns(
    connection: duckdb.DuckDBPyConnection, table: Table, call: Call, options: Mapping[str, Any]
) -> Call:
    """What a prediction adds depends on its model. The call's result, once bound, ends with those columns."""
    bound = call_sql(call.function, {**options, "source": f"FROM {table.sql}", "output": "cluster"})
    names = [name for name, *_ in connection.execute(f"DESCRIBE FROM {bound}").fetchall()]
    added = tuple(name.removeprefix("cluster_") for name in names[names.index("cluster") + 1 :])
    return dataclasses.replace(
        call, function=dataclasses.replace(call.function, outputs=prediction_outputs()[added])
    )


@contextmanager
def _transaction(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """The caller's, or else our own. A BEGIN inside the caller's would abort it, so we ask first."""
    if in_transaction(connection):
        yield
        return
    try:
        connection.begin()
        yield
        connection.commit()
    except BaseException:
        with suppress(duckdb.TransactionException):  # a failed commit has rolled back already
            connection.rollback()
        raise


@contextmanager
def _aborting_on_failure(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """A Ctrl-C between two statements must not leave half the work in a transaction that could commit."""
    try:
        yield
    except BaseException:
        with suppress(duckdb.Error):
            connection.execute("SELECT system.main.error('labelling did not finish')").fetchall()
        raise


def _rows(
    connection: duckdb.DuckDBPyConnection,
    table: Table,
    changes: Changes,
    keyed_by: list[TableColumn],
    where: str | None,
) -> str:
    """The rows to label, with their keys, to follow FROM."""
    # Under other names, a column of the user's cannot hide DuckDB's rowid.
    aliases = {column: f"c{position}" for position, column in enumerate(table.columns)}
    key = _whole_row([aliases[c] for c in keyed_by]) if _rowid_is_hidden_for_good(table) else "rowid"
    named = [f"{alias} AS {identifier(column.name)}" for column, alias in aliases.items()]
    named += [f"NULL::{type_} AS {identifier(n)}" for n, type_ in changes.written.items() if not table.get(n)]
    rows = (
        f"SELECT {', '.join(named)}, {key} AS {KEY} FROM {table.sql} AS source({', '.join(aliases.values())})"
    )
    rows = f"({rows}) AS {identifier(table.name)}"
    return rows if where is None else rows_where(connection, rows, where)


def _rowid_is_hidden_for_good(table: Table) -> bool:
    """An UPDATE cannot see rowid behind a column of that name, which we can only sometimes rename."""
    hiding = table.get("rowid")
    return hiding is not None and hiding.is_fixed


def _whole_row(values: list[str]) -> str:
    """A key for any table, since equal rows get equal labels."""
    return packed({f"c{place}": value for place, value in enumerate(values)})


def _copy_labels(
    connection: duckdb.DuckDBPyConnection,
    table: Table,
    changes: Changes,
    keyed_by: list[TableColumn],
    row_count: int,
) -> int:
    """Returns how many rows were written."""
    values = {
        identifier(n): f"__dbclust_found.{identifier(n)}::{type_}" for n, type_ in changes.written.items()
    }
    values |= {identifier(name): "NULL" for name in changes.emptied}
    pieces = {
        "table": table.sql,
        "labels": LABELS,
        "key": KEY,
        "assignments": ", ".join(f"{name} = {value}" for name, value in values.items()),
        "differs": " OR ".join(
            f"__dbclust_target.{name} IS DISTINCT FROM {value}" for name, value in values.items()
        ),
    }
    if _rowid_is_hidden_for_good(table):
        row = _whole_row([f"__dbclust_target.{identifier(column.name)}" for column in keyed_by])
        once = f"true QUALIFY system.main.row_number() OVER (PARTITION BY {KEY}) = 1"
        return int(
            connection.execute(render("label_update", **pieces, row_key=row, in_batch=once)).fetchall()[0][0]
        )

    hiding, changed, left = table.get("rowid"), 0, row_count
    if hiding:
        connection.execute(f"ALTER TABLE {table.sql} RENAME rowid TO {_SET_ASIDE}").fetchall()
    with Progress("label").stage("writing", row_count) as advance:
        for in_batch in _batches(connection, row_count):
            update = render("label_update", **pieces, row_key="__dbclust_target.rowid", in_batch=in_batch)
            changed += connection.execute(update).fetchall()[0][0]
            advance(min(ROWS_A_BATCH, left))
            left -= min(ROWS_A_BATCH, left)
    if hiding:
        connection.execute(
            f"ALTER TABLE {table.sql} RENAME {_SET_ASIDE} TO {identifier(hiding.name)}"
        ).fetchall()
    return changed


def _batches(connection: duckdb.DuckDBPyConnection, row_count: int) -> list[str]:
    """Conditions on the key."""
    if row_count <= ROWS_A_BATCH:
        return ["true"]
    [(last,)] = connection.execute(f"SELECT system.main.max({KEY}) FROM {LABELS}").fetchall()
    starts: Sequence[int] = range(0, last + 1, ROWS_A_BATCH)
    if last > 4 * row_count:  # uncommitted rows are numbered from 2^55, and deleted ones leave gaps
        used = f"SELECT DISTINCT {KEY} - {KEY} % {ROWS_A_BATCH} FROM {LABELS} ORDER BY 1 ASC"
        starts = [start for (start,) in connection.execute(with_builtins(used)).fetchall()]
    return [f"{KEY} BETWEEN {start} AND {start + ROWS_A_BATCH - 1}" for start in starts]
