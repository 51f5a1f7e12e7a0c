"""Running a method for `label`, into a table of labels. This is the same wherever the labelled table is stored."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import duckdb

from dbclust.engines.common.python_calls import checked_call
from dbclust.engines.duckdb.in_place.catalog import Table, mark
from dbclust.engines.duckdb.in_place.changes import Changes
from dbclust.engines.duckdb.in_place.group_numbers import is_own_number, numbers_in, to_note
from dbclust.engines.duckdb.in_place.history import History
from dbclust.engines.duckdb.rewriting import with_builtins
from dbclust.engines.duckdb.statements import call_sql
from dbclust.engines.duckdb.templates import identifier
from dbclust.features.choice import choose_features
from dbclust.features.schema import Schema
from dbclust.functions.calls import Call
from dbclust.functions.declarations import Method
from dbclust.functions.options import Relation
from dbclust.functions.spelling import Caller

LABELS = "temp.main.__dbclust_labels"
KEY = "__dbclust_row_id"  # named like a key, so never a default feature
_PREVIOUS = "__dbclust_previous"
_NUMBER = "__dbclust_number"


class _RowsAndColumns(NamedTuple):
    rows: int
    columns: list[str]


class Labelled(_RowsAndColumns):
    """How many `rows` were selected, the `columns` that hold their labels, and how many rows `changed` there.

    It unpacks as `rows, columns`.
    """

    changed: int = 0

    def __new__(cls, rows: int, columns: list[str], changed: int = 0) -> Self:
        labelled = super().__new__(cls, rows, columns)
        labelled.changed = changed
        return labelled

    def __repr__(self) -> str:
        return f"Labelled(rows={self.rows}, columns={self.columns}, changed={self.changed})"


class LabelRun(NamedTuple):
    """options: the call's, as the user gave them."""

    table: Table
    call: Call
    options: Mapping[str, Any]
    changes: Changes
    history: History

    @property
    def _groups(self) -> list[str]:
        named = self.call.options.get("partition_by") or ()
        return sorted(column.name for column in map(self.table.get, named) if column)

    def arguments(self) -> dict[str, Any]:
        """The user's, for the columns that the method reads, and without any old numbers."""
        table, call, options, changes, history = self
        arguments = dict(options) | ({"previous": None, "next_number": None} if history.keeps_numbers else {})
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
        return arguments

    def find_labels(self, connection: duckdb.DuckDBPyConnection, rows: str, caller: Caller) -> int:
        """Run the method into `LABELS`, which can spill. Returns its number of rows.

        `rows` follows FROM, and has `KEY`, the table's columns and the column of labels, even if that is new.
        """
        arguments = self.arguments()
        selected = [*(identifier(column.name) for column in self.changes.read), KEY]
        if self.history.keeps_numbers:
            number = f"TRY_CAST({identifier(self.call['output'])} AS INTEGER)"
            is_own = is_own_number(connection, rows, self._groups, number, self.history.group_numbers)
            selected.append(f"CASE WHEN {number} >= 0 AND {is_own} THEN {number} ELSE -1 END AS {_PREVIOUS}")
            arguments |= {"previous": _PREVIOUS, "next_number": self.history.next_number}
        arguments["source"] = f"SELECT {', '.join(selected)} FROM {rows}"
        caller = caller._replace(in_place=True, source=self.call["source"], relation=self.table.sql)
        call = call_sql(self.call.function, arguments, caller)
        labels = with_builtins(f"SELECT {KEY}, {', '.join(self.changes.values)} FROM {call}")
        [(row_count,)] = connection.execute(f"CREATE OR REPLACE TEMP TABLE {LABELS} AS {labels}").fetchall()
        return int(row_count)

    def comment_statements(
        self, connection: duckdb.DuckDBPyConnection, rows: str, literal: Callable[[str], str]
    ) -> list[str]:
        """Once the labels of those `rows` are found. `literal` quotes text for the table's database."""
        table, call, _, changes, history = self
        notes: dict[str, Any] = {"features": changes.features, "fitted": history.fitted}
        if isinstance(call.function, Method) and call.function.makes_clusters:
            notes["next_number"] = history.above(
                highest_label(connection, LABELS, call["output"])
            ).next_number
            if self._groups:
                keys = ", ".join([KEY, *map(identifier, self._groups)])
                labelled = f"""(SELECT {keys} FROM {rows}) AS source
                JOIN (SELECT DISTINCT {KEY}, {identifier(call["output"])} AS {_NUMBER} FROM {LABELS}) AS found
                ON source.{KEY} IS NOT DISTINCT FROM found.{KEY}"""
                now = numbers_in(connection, labelled, self._groups, _NUMBER)
                notes["group_numbers"] = to_note(history.group_numbers, now)
        return [
            f"COMMENT ON COLUMN {table.sql}.{identifier(table.stored_name(name))} "
            f"IS {literal(mark(call, name, **notes))}"
            for name in changes.written
        ]


def highest_label(connection: duckdb.DuckDBPyConnection, table: str, column: str) -> int | None:
    query = f"SELECT system.main.max(TRY_CAST({identifier(column)} AS INTEGER)) FROM {table}"
    highest: int | None = connection.execute(query).fetchall()[0][0]
    return highest
