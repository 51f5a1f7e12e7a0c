"""CSV files as people save them. DuckDB reads them, and this guards against its silent misreadings."""

import os
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

import click
import duckdb

from dbclust.engines.duckdb.templates import identifier, literal
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show

# Each is named for the option of read_csv that it sets.
CSV_FLAGS = [
    click.Option(["--delimiter", "delim"], metavar="CHAR", help="CSV input: what separates the fields."),
    click.Option(
        ["--decimal", "decimal_separator"], type=click.Choice([".", ","]), help="CSV input: the decimal mark."
    ),
    click.Option(["--thousands"], metavar="CHAR", help="CSV input: the mark between groups of digits."),
    click.Option(["--null", "nullstr"], metavar="TEXT", multiple=True, help="CSV input: a missing value."),
    click.Option(["--skip"], type=click.IntRange(0), metavar="N", help="CSV input: lines above the header."),
    click.Option(
        ["--encoding"],
        type=click.Choice(["utf-8", "utf-16", "latin-1"]),
        help="CSV input: by default, utf-8.",
    ),
]

COMPRESSED = (".gz", ".zst")

_SURELY_SNIFFED = 16_384  # lines
GLANCE = 1 << 16  # bytes
_TOTAL = re.compile(r'["\s,;|]*((grand |sub)?totals?|sum|summe|gesamt):?"?[,;|\t]', re.IGNORECASE)


def csv_query(connection: duckdb.DuckDBPyConnection, path: str, flags: Mapping[str, Any]) -> str:
    """A query for the rows of a file or glob, less those in which every field is empty."""
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    if "nullstr" in given:
        given["nullstr"] = ["", *given["nullstr"]]
    if given.get("delim") == r"\t":
        given["delim"] = "\t"
    if is_plain_file(path):
        _refuse_total_row(path)
    described = connection.sql(_reader(path, given))
    whole = [
        name for name, type_ in zip(described.columns, described.types, strict=True) if type_ == "BIGINT"
    ]
    as_real = _with_late_fractions(connection, path, given, whole)
    filled = " OR ".join(f"{identifier(name)} IS NOT NULL" for name in described.columns)
    return _reader(path, given, as_real) + (f" WHERE {filled}" if described.columns[1:] else "")


def _with_late_fractions(
    connection: duckdb.DuckDBPyConnection, path: str, options: Mapping[str, Any], whole: list[str]
) -> list[str]:
    """DuckDB takes a column's type from the first rows, and would round a 1.5 that comes after them."""
    if not whole or _is_short(path):
        return []
    tests = ", ".join(f"bool_or({name} <> floor({name}))" for name in map(identifier, whole))
    [has_fractions] = connection.execute(f"SELECT {tests} {_reader(path, options, whole)}").fetchall()
    return [name for name, is_real in zip(whole, has_fractions, strict=True) if is_real]


def _is_short(path: str) -> bool:
    if not is_plain_file(path):
        return False
    with open(path, encoding="latin-1") as lines:
        return next(islice(lines, _SURELY_SNIFFED, None), None) is None


def _reader(path: str, options: Mapping[str, Any], as_real: list[str] | None = None) -> str:
    arguments = [literal(path), *(f"{name} := {literal(value)}" for name, value in options.items())]
    if as_real:
        arguments.append("types := {" + ", ".join(f"{literal(name)}: 'DOUBLE'" for name in as_real) + "}")
    return f"FROM read_csv({', '.join(arguments)})"


def is_plain_file(path: str) -> bool:
    return os.path.isfile(path) and not path.lower().endswith(COMPRESSED)


def _refuse_total_row(path: str) -> None:
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - GLANCE))
        lines = file.read().decode(errors="replace").rstrip(",; \t\r\n").splitlines()
    if lines[2:] and _TOTAL.match(lines[-1]) and not any(map(_TOTAL.match, lines[-20:-1])):
        raise DataError(
            f"the last line of {path} looks like a total, which would be clustered as a row: {lines[-1][:60]}. "
            f'Delete it, or keep it by giving the source as a query: "FROM {show(path)}".'
        )
