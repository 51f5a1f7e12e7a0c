"""The table to label, as DuckDB's catalog describes it, and the marks on the columns that we wrote."""

import json
import re
from typing import NamedTuple

import duckdb

from dbclust.engines.common.source_text import name_parts
from dbclust.engines.duckdb.templates import identifier, literal, render
from dbclust.functions.calls import Call
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

MARK_FORMAT = 1
_MARK_PREFIX = "dbclust label "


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
        try:
            fields = json.loads((self.comment or "").removeprefix(_MARK_PREFIX))
            is_ours = (
                self.is_label and fields["format"] == MARK_FORMAT and fields["column"] == self.name.lower()
            )
            return str(fields["output"]) if is_ours else None
        except (ValueError, KeyError, TypeError):
            return None


class Table(NamedTuple):
    sql: str
    columns: list[TableColumn]

    def get(self, name: str) -> TableColumn | None:
        return next((column for column in self.columns if column.name.lower() == name.lower()), None)


def mark(call: Call, column: str) -> str:
    """The comment that says who wrote a column, and how."""
    fields = {"format": MARK_FORMAT, "column": column.lower(), "output": call["output"].lower()}
    options = {name: call[name] for name in call.kinds if name not in ("source", "output")}
    return _MARK_PREFIX + json.dumps(fields | {"method": call.function.name, "options": options})


def find_table(connection: duckdb.DuckDBPyConnection, text: str) -> Table:
    *qualifiers, name = name_parts(text)
    search = render("label_find", name=literal(name), qualifiers=f"({literal(qualifiers)}::VARCHAR[])")
    found = connection.execute(search).fetchall()
    if not found or not found[0][3]:
        fault = f"{show(text)} is a view or a data frame" if found else f"there is no table {show(text)}"
        raise ArgumentError(
            f"{fault}. Labels are written into a table; to keep those of anything else, use "
            "CREATE TABLE ... AS with the method."
        )
    database, schema, table, _, is_read_only = found[0]
    if is_read_only:
        raise ArgumentError(f"{show(text)} is in a read-only database. Open it for writing.")
    names = {"database": literal(database), "schema": literal(schema), "table": literal(table)}
    rows = connection.execute(render("label_columns", **names)).fetchall()
    formulas = " ".join(row[3] for row in rows if row[3])
    columns = [
        TableColumn(column, type_, comment, bool(formula), any(ties) or _mentions(formulas, column))
        for column, type_, comment, formula, *ties in rows
    ]
    return Table(".".join(map(identifier, (database, schema, table))), columns)


def _mentions(sql: str, column: str) -> bool:
    return bool(sql and re.search(rf"(?<!\w){re.escape(identifier(column)[1:-1])}(?!\w)", sql, re.IGNORECASE))
