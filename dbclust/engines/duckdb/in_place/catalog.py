"""The table to label, as DuckDB's catalog describes it, and the marks on the columns that we wrote."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import duckdb

from dbclust.engines.common.source_text import name_parts
from dbclust.engines.duckdb.rewriting import parse_expression, with_builtins
from dbclust.engines.duckdb.templates import identifier, literal, render
from dbclust.functions.calls import Call
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

MARK_FORMAT = 1
_MARK_PREFIX = "dbclust label "
_OWN_STORAGE = "duckdb"


class TableColumn(NamedTuple):
    """is_fixed: DuckDB would refuse to drop, rename or retype it."""

    name: str
    type: str
    comment: str | None
    is_generated: bool
    is_fixed: bool

    @property
    def is_label(self) -> bool:
        return (self.comment or "").startswith(_MARK_PREFIX)

    @property
    def owner(self) -> str | None:
        """The `output` of the run that may overwrite it. Renaming a label column makes it the user's."""
        fields = read_mark(self.comment)
        return str(fields["output"]) if fields and fields["column"] == self.name.lower() else None


class Table(NamedTuple):
    """is_native: in DuckDB's own storage. Another, such as DuckLake, has no enums and cannot retype at will.
    type_sql: how its database spells one of DuckDB's types.
    """

    sql: str
    name: str
    columns: list[TableColumn]
    is_native: bool
    type_sql: Callable[[str], str] = str

    def stored_name(self, name: str) -> str:
        """In the letter case of the column, if it is there already."""
        return column.name if (column := self.get(name)) else name

    def get(self, name: str) -> TableColumn | None:
        return next((column for column in self.columns if _folded([column.name]) == _folded([name])), None)


def mark(call: Call, column: str, **notes: Any) -> str:
    """The comment that says who wrote a column, and how. An empty note is left out, and a reader needs none."""
    fields = {"format": MARK_FORMAT, "column": column.lower(), "output": call["output"].lower()}
    return _MARK_PREFIX + json.dumps(
        fields | run_of(call) | {name: note for name, note in notes.items() if note}
    )


def run_of(call: Call) -> dict[str, Any]:
    options = {name: call[name] for name in call.kinds if name not in ("source", "output")}
    return {"method": call.function.name, "options": options}


def read_mark(comment: str | None) -> dict[str, Any] | None:
    """Its fields, unless it is another's comment or has been changed past reading."""
    if comment is None or not comment.startswith(_MARK_PREFIX):
        return None
    try:
        fields: dict[str, Any] = json.loads(comment.removeprefix(_MARK_PREFIX))
        return fields if fields["format"] == MARK_FORMAT and {"column", "output"} <= fields.keys() else None
    except (ValueError, KeyError, TypeError):
        return None


def find_table(connection: duckdb.DuckDBPyConnection, text: str) -> Table:
    path = _resolve(connection, text)
    namesakes = _ask(connection, "label_find", name=literal(path[-1])) if path else []
    found = next((row for row in namesakes if _folded(row[0]) == _folded(path)), None)
    if found is None:
        fault = (
            f"{show(text)} is a view, a file or a data frame" if path else f"there is no table {show(text)}"
        )
        raise ArgumentError(
            f"{fault}. Labels are written into a table; to keep those of anything else, use "
            "CREATE TABLE ... AS with the method."
        )
    path, oid, schema_oid, is_read_only, storage = found
    if is_read_only:
        raise ArgumentError(f"{show(text)} is in a read-only database. Open it for writing.")
    rows = _ask(
        connection,
        "label_columns",
        database=literal(path[0]),
        name=literal(path[-1]),
        oid=oid,
        schema_oid=schema_oid,
    )
    formulas = " ".join(row[3] for row in rows if row[3])
    columns = [
        TableColumn(column, type_, comment, bool(formula), any(ties) or _mentions(formulas, column))
        for column, type_, comment, formula, *ties in rows
    ]
    return Table(".".join(map(identifier, path)), path[-1], columns, storage == _OWN_STORAGE)


def _resolve(connection: duckdb.DuckDBPyConnection, text: str) -> list[str]:
    """The full path of what DuckDB takes the name for, or nothing.

    DuckDB names an expression after its text, in which it writes each column of a star with its table's path.
    Nothing runs, so an error does no harm to an open transaction.
    """
    name = ".".join(map(identifier, name_parts(text)))
    try:
        [expression] = connection.sql(f"SELECT system.main.row(*COLUMNS(*)) FROM {name}").columns
    except (
        duckdb.CatalogException,
        duckdb.BinderException,
        duckdb.IOException,
        duckdb.InvalidInputException,
    ):
        return []
    path: list[str] = parse_expression(expression)["arguments"][0]["expression"]["column_names"][:-1]
    return path


def _folded(names: list[str]) -> list[bytes]:
    """DuckDB ignores the case of ASCII letters only."""
    return [name.encode().lower() for name in names]


def _ask(connection: duckdb.DuckDBPyConnection, template: str, **pieces: object) -> list[Any]:
    return connection.execute(with_builtins(render(template, **pieces))).fetchall()


def _mentions(sql: str, column: str) -> bool:
    return bool(sql and re.search(rf"(?<!\w){re.escape(identifier(column)[1:-1])}(?!\w)", sql, re.IGNORECASE))
