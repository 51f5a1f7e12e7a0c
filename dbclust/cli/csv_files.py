"""The flags for CSV input, and the advice that names one."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import click
import duckdb

from dbclust.engines.common.csv_columns import number_patterns
from dbclust.engines.duckdb.files.csv_layout import lines_sql, text_sql
from dbclust.engines.duckdb.files.csv_survey import CsvContents
from dbclust.engines.duckdb.files.options import Options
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

_MARKS = [
    (".", ""),
    (".", ","),
    (",", ""),
    (",", "."),
    (".", "'"),
    (".", " "),
    (",", " "),
]  # decimal, thousands
_MOST_WORDS = 5


def csv_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    given = {flag.name: flags[flag.name] for flag in CSV_FLAGS if flags[flag.name] not in (None, ())}
    if "nullstr" in given:
        given["nullstr"] = ("", *given["nullstr"])
    if given.get("delim") == r"\t":
        given["delim"] = "\t"
    return given


def flags_for(options: Options) -> str:
    names = {flag.name: flag.opts[0] for flag in CSV_FLAGS}
    pairs = ((name, each) for name, v in options.items() for each in (v if isinstance(v, list) else [v]))
    return " ".join(
        f"{names[name]} {show(v) if v in (',', '.') else shlex.quote(str(v))}" for name, v in pairs
    )


def advice(connection: duckdb.DuckDBPyConnection, survey: CsvContents, message: str) -> str | None:
    """For the text columns that a message names: the flags under which they are numbers, with no value lost."""
    options, names = survey.layout.options, list(survey.found)
    text = text_sql(survey.path, options, len(names))
    columns = {
        name: [cell for (cell,) in connection.execute(_sample_sql(text, f"c{place}")).fetchall()]
        for place, name in enumerate(names)
        if show(name) in message and "VARCHAR" in survey.found[name]
    }
    columns = {name: cells for name, cells in columns.items() if any(_readings(cells, options))}
    readings = list(_readings([cell for cells in columns.values() for cell in cells], options))
    if not readings:
        return None
    number = re.compile(number_patterns(options)[1])
    odd = [(name, cell) for name, cells in columns.items() for cell in cells if not number.fullmatch(cell)]
    if not odd:
        return None
    name, cell = odd[0]
    where = f"Line {_line_of(connection, survey, text, names.index(name), cell):,} has {show(cell)} in {show(name)}."
    meaning = " if that means a missing value" if list(readings[0]) == ["nullstr"] else ""
    if readings[1:] and readings[0].get("decimal_separator") != readings[1].get("decimal_separator"):
        return (
            f"{where} Add {flags_for(readings[0])} or {flags_for(readings[1])}, to say what the mark means."
        )
    return f"{where} Add {flags_for(readings[0])}{meaning}."


def _sample_sql(text: str, column: str) -> str:
    """The first cell of each shape, so that a few show all the ways in which a column is written."""
    numbered = f"SELECT {column} AS cell, row_number() OVER () AS place FROM {text}"
    return f"""SELECT arg_min(cell, place) FROM ({numbered}) WHERE cell IS NOT NULL
    GROUP BY regexp_replace(cell, '[1-9]', '1', 'g') ORDER BY min(place) LIMIT 2000"""


def _readings(cells: list[str], given: Options) -> Iterator[dict[str, Any]]:
    """The options to add. Only a word can mean a missing value: a cell with a digit would lose its number."""
    words = list(dict.fromkeys(cell for cell in cells if not re.search(r"\d(?!!$)", cell)))
    numbers = [cell for cell in cells if cell not in words]
    for decimal, thousands in _MARKS if numbers and len(words) <= _MOST_WORDS else ():
        marks = {"decimal_separator": decimal.strip("."), "thousands": thousands}
        added: dict[str, Any] = {name: mark for name, mark in marks.items() if mark and name not in given}
        number = re.compile(number_patterns({**given, **added})[1])
        if all(map(number.fullmatch, numbers)):
            missing = [word for word in words if not number.fullmatch(word)]
            yield added | ({"nullstr": missing} if missing else {})
            if not added:
                return


def _line_of(
    connection: duckdb.DuckDBPyConnection, survey: CsvContents, text: str, place: int, cell: str
) -> int:
    """Blank lines and line breaks in quotes put a row further down than its number says."""
    options, numbered = survey.layout.options, "SELECT *, row_number() OVER () AS place FROM"
    above = options["skip"] + options["header"]
    query = f"""SELECT min(place) FROM ({numbered} {lines_sql(survey.path, options)}) WHERE contains(line, $1)
    AND place >= {above} + (SELECT min(place) FROM ({numbered} {text}) WHERE c{place} = $1)"""
    [(line,)] = connection.execute(query, [cell]).fetchall()
    return int(line or 0)
