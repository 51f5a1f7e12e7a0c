"""The statements that label a table, in one transaction. No row passes through Python."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import duckdb

from dbclust.engines.common.python_calls import checked_call
from dbclust.engines.duckdb.connection import in_transaction
from dbclust.engines.duckdb.in_place.catalog import Table, find_table
from dbclust.engines.duckdb.in_place.changes import Changes, plan_changes
from dbclust.engines.duckdb.rewriting import with_builtins
from dbclust.engines.duckdb.statements import call_sql
from dbclust.engines.duckdb.templates import identifier, render
from dbclust.features.choice import choose_features
from dbclust.features.schema import Schema
from dbclust.functions.calls import Call
from dbclust.functions.declarations import FunctionKind, Method
from dbclust.functions.options import Relation
from dbclust.functions.registry import prediction_outputs
from dbclust.functions.spelling import Caller
from dbclust.runtime.messages import speaking_for
from dbclust.runtime.progress import Progress

_LABELS = "temp.main.__dbclust_labels"
_KEY = "__dbclust_row_id"  # named like a key, so never a default feature
_SET_ASIDE = "__dbclust_rowid"

# An UPDATE remembers its rows in memory that cannot spill, so it takes four row groups at a time.
ROWS_A_BATCH = 4 * 122_880


class Labelled(NamedTuple):
    """How many rows `label` wrote, and into which columns."""

    rows: int
    columns: list[str]


def label_table(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    method: Method,
    options: Mapping[str, Any],
    replace: bool,
    caller: Caller,
) -> Labelled:
    call = checked_call(method, {**options, "source": name})
    with speaking_for(method.name), _transaction(connection):
        table = find_table(connection, call["source"])
        if method.kind is FunctionKind.PREDICTION:
            call = _with_model_columns(connection, table, call, options)
        changes = plan_changes(table, call, replace)
        caller = caller._replace(in_place=True, source=call["source"], relation=table.sql)
        row_count = _find_labels(connection, table, changes, call, options, caller)
        with _aborting_on_failure(connection):
            for statement in changes.statements:
                connection.execute(statement).fetchall()
            _copy_labels(connection, table, changes, row_count)
            connection.execute(f"DROP TABLE {_LABELS}").fetchall()
    return Labelled(row_count, changes.written)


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


def _find_labels(
    connection: duckdb.DuckDBPyConnection,
    table: Table,
    changes: Changes,
    call: Call,
    options: Mapping[str, Any],
    caller: Caller,
) -> int:
    """Run the method into a temporary table, which can spill. Returns its number of rows."""
    arguments = dict(options)
    if "exclude" in call.options:
        unread = {column.name.lower() for column in table.columns if column not in changes.read}
        excluded = [name for name in call["exclude"] or () if name.lower() not in unread]
        included = {name.lower() for name in call["include"] or ()}
        ignored = [name for name in changes.ignored if name.lower() not in included]
        arguments["exclude"] = excluded + ([] if call["columns"] else ignored) or None
        # Here a wrong column costs the caller's transaction nothing, and the message shows no column of ours.
        schema = Schema.of((column.name, column.type) for column in changes.read)
        if not call.given_as(Relation).keys() & {"init", "model"}:  # a model names the features itself
            choose_features(checked_call(call.function, arguments | {"source": call["source"]}), schema)

    # Under other names, a column of the user's cannot hide DuckDB's rowid.
    aliases = {column: f"c{position}" for position, column in enumerate(table.columns)}
    key = _whole_row(changes, aliases) if _rowid_is_hidden_for_good(table) else "rowid"
    selected = [f"{aliases[column]} AS {identifier(column.name)}" for column in changes.read]
    selected.append(f"{key} AS {_KEY}")
    source = f"SELECT {', '.join(selected)} FROM {table.sql} AS source({', '.join(aliases.values())})"
    labels = f"SELECT {_KEY}, {', '.join(changes.values)}"
    labels += f" FROM {call_sql(call.function, arguments | {'source': source}, caller)}"
    [(row_count,)] = connection.execute(
        f"CREATE OR REPLACE TEMP TABLE {_LABELS} AS {with_builtins(labels)}"
    ).fetchall()
    return int(row_count)


def _rowid_is_hidden_for_good(table: Table) -> bool:
    """An UPDATE cannot see rowid behind a column of that name, which we can only sometimes rename."""
    hiding = table.get("rowid")
    return hiding is not None and hiding.is_fixed


def _whole_row(changes: Changes, names: Mapping[Any, str]) -> str:
    """A key for any table, since equal rows get equal labels."""
    fields = ", ".join(f"c{place} := {names[column]}" for place, column in enumerate(changes.read))
    return f"system.main.struct_pack({fields})"


def _copy_labels(
    connection: duckdb.DuckDBPyConnection, table: Table, changes: Changes, row_count: int
) -> None:
    assignments = [f"{name} = __dbclust_found.{name}" for name in map(identifier, changes.written)]
    assignments += [f"{identifier(name)} = NULL" for name in changes.emptied]
    pieces = {"table": table.sql, "assignments": ", ".join(assignments), "labels": _LABELS, "key": _KEY}
    if _rowid_is_hidden_for_good(table):
        row = _whole_row(changes, {c: f"__dbclust_target.{identifier(c.name)}" for c in changes.read})
        once = f"true QUALIFY system.main.row_number() OVER (PARTITION BY {_KEY}) = 1"
        connection.execute(render("label_update", **pieces, row_key=row, in_batch=once)).fetchall()
        return

    hiding = table.get("rowid")
    if hiding:
        connection.execute(f"ALTER TABLE {table.sql} RENAME rowid TO {_SET_ASIDE}").fetchall()
    with Progress("label").stage("writing", row_count) as advance:
        for in_batch in _batches(connection, row_count):
            update = render("label_update", **pieces, row_key="__dbclust_target.rowid", in_batch=in_batch)
            advance(connection.execute(update).fetchall()[0][0])
    if hiding:
        connection.execute(
            f"ALTER TABLE {table.sql} RENAME {_SET_ASIDE} TO {identifier(hiding.name)}"
        ).fetchall()


def _batches(connection: duckdb.DuckDBPyConnection, row_count: int) -> list[str]:
    """Conditions on the key."""
    if row_count <= ROWS_A_BATCH:
        return ["true"]
    [(last,)] = connection.execute(f"SELECT system.main.max({_KEY}) FROM {_LABELS}").fetchall()
    starts: Sequence[int] = range(0, last + 1, ROWS_A_BATCH)
    if last > 4 * row_count:  # uncommitted rows are numbered from 2^55, and deleted ones leave gaps
        used = f"SELECT DISTINCT {_KEY} - {_KEY} % {ROWS_A_BATCH} FROM {_LABELS} ORDER BY 1 ASC"
        starts = [start for (start,) in connection.execute(with_builtins(used)).fetchall()]
    return [f"{_KEY} BETWEEN {start} AND {start + ROWS_A_BATCH - 1}" for start in starts]
