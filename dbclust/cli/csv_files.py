"""CSV files as people save them. DuckDB reads them; this guards against its misreadings, and explains a failure."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import click
import duckdb

from dbclust.call import show
from dbclust.errors import DataError
from dbclust.features.schema import PLAIN_NUMBER
from dbclust.planning.templates import identifier, literal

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
_GLANCE = 1 << 16  # bytes
_TOTAL = re.compile(r'["\s,;|]*((grand |sub)?totals?|sum|summe|gesamt):?"?[,;|\t]', re.IGNORECASE)
_FLAGS_FOR_NUMBERS = {
    r"-?\d{1,3}(,\d{3})+(\.\d+)?": "Add --thousands ',' or --decimal ',' to say which the comma marks.",
    r"-?\d+,\d+": "Add --decimal ','.",
    r"-?\d{1,3}(\.\d{3})+,\d+": "Add --decimal ',' --thousands '.'.",
}


def csv_query(connection: duckdb.DuckDBPyConnection, path: str, flags: Mapping[str, Any]) -> str:
    """A query for the rows of a file or glob, less those in which every field is empty."""
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    if "nullstr" in given:
        given["nullstr"] = ["", *given["nullstr"]]
    if given.get("delim") == r"\t":
        given["delim"] = "\t"
    if _is_plain_file(path):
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
    if not _is_plain_file(path):
        return False
    with open(path, encoding="latin-1") as lines:
        return next(islice(lines, _SURELY_SNIFFED, None), None) is None


def _reader(path: str, options: Mapping[str, Any], as_real: list[str] | None = None) -> str:
    arguments = [literal(path), *(f"{name} := {literal(value)}" for name, value in options.items())]
    if as_real:
        arguments.append("types := {" + ", ".join(f"{literal(name)}: 'DOUBLE'" for name in as_real) + "}")
    return f"FROM read_csv({', '.join(arguments)})"


def _is_plain_file(path: str) -> bool:
    return os.path.isfile(path) and not path.lower().endswith(COMPRESSED)


def _refuse_total_row(path: str) -> None:
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - _GLANCE))
        lines = file.read().decode(errors="replace").rstrip(",; \t\r\n").splitlines()
    if lines[2:] and _TOTAL.match(lines[-1]) and not any(map(_TOTAL.match, lines[-20:-1])):
        raise DataError(
            f"the last line of {path} looks like a total, which would be clustered as a row: {lines[-1][:60]}. "
            f'Delete it, or keep it by giving the source as a query: "FROM {show(path)}".'
        )


def explain(path: str, flags: Mapping[str, Any], message: str) -> str | None:
    """The first thing in the top of a file that may have led to this error message, and its remedy."""
    if not _is_plain_file(path) or flags["encoding"] == "utf-16":
        return None
    with open(path, "rb") as file:
        top = file.read(_GLANCE)
    if len(top) == _GLANCE:
        top = top[: top.rfind(b"\n") + 1]
    return next(_faults(top, flags, message), None)


def _faults(top: bytes, flags: Mapping[str, Any], message: str) -> Iterator[str]:
    text = top.decode(flags["encoding"] or "utf-8-sig", errors="replace")
    if "\0" in text:
        yield "The file is not plain text. If it is UTF-16, add --encoding utf-16."
    if "\ufffd" in text:
        yield "The file is not in UTF-8. Try --encoding latin-1."
    if 0 < text.count("\r\n") < text.count("\n") and "CSV" in message:
        yield "Some lines end in CRLF and others in LF. Save the file with one kind."
    delimiter = (flags["delim"] or max(";\t|,", key=lambda mark: _lines_with(mark, text)))[0]
    reader = csv.reader(text.splitlines(), delimiter=delimiter)
    numbered = ((reader.line_num, row) for row in reader if row)
    lines = {number: row for number, row in numbered if number > (flags["skip"] or 0)}
    if len(lines) < 2:
        yield "The file has no rows."
    [(width, _)] = Counter(map(len, lines.values())).most_common(1)
    header = next((n for n, row in lines.items() if sum(map(bool, row)) > width / 2), min(lines))
    if header > min(lines) and len(lines[min(lines)]) == width:
        yield f"The header seems to be on line {header}, below a title. Add --skip {header - 1}."
    rows = {number: row for number, row in lines.items() if number > header}
    for number, row in rows.items():
        if len(row) != width:
            start = show(delimiter.join(row)[:60])
            yield f"Line {number} has {len(row)} of {width} fields: {start}. Mend or delete it."
    for place, name in enumerate(lines[header][:width]):
        if show(name) in message:
            cells = {number: row[place].strip() for number, row in rows.items()}
            yield from _faults_in_column(name, cells, flags)


def _lines_with(mark: str, text: str) -> int:
    return sum(mark in line for line in text.splitlines())


def _faults_in_column(name: str, cells: dict[int, str], flags: Mapping[str, Any]) -> Iterator[str]:
    if flags["decimal_separator"] or flags["thousands"]:
        return
    filled = {number: cell for number, cell in cells.items() if cell and cell not in flags["nullstr"]}
    odd = {number: cell for number, cell in filled.items() if not PLAIN_NUMBER.fullmatch(cell)}
    for number, cell in list(odd.items())[:1]:
        where = f"Line {number} has {show(cell)} in {show(name)}."
        yield from (
            f"{where} {flag}" for form, flag in _FLAGS_FOR_NUMBERS.items() if re.fullmatch(form, cell)
        )
        if len(odd) < len(filled) / 2:
            yield f"{where} If that means a missing value, add --null {show(cell)}; if not, mend it."
