"""One scan of a whole CSV file, for what its first rows cannot show: each column's type, a ragged line, a total.

read_csv's `sample_size := -1` takes ten times as long, and still reads `0x1F` as 31 and `yes` as true.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import NamedTuple

import duckdb

from dbclust.engines.common.csv_columns import TOTAL, number_patterns
from dbclust.engines.duckdb.files.csv_layout import CsvLayout, find_layout, lines_sql, text_sql
from dbclust.engines.duckdb.files.options import Options, escaped, naming_the_line
from dbclust.engines.duckdb.templates import literal, render
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show

# The bits of sql/csv_cell.sql. The last stands for the type that DuckDB has guessed.
_CELL_TYPES = {1: "BIGINT", 2: "HUGEINT", 4: "DOUBLE", 8: "VARCHAR", 16: None}
_PLAIN_STARTS = (("0", "0/"), ("1", ":"), ("-0", "-0/"), ("-1", "-:"))  # as ranges of text
_TOTAL_INITIALS = tuple(b" GSTgst")


class CsvContents(NamedTuple):
    """found: by column, the types that its cells need. One that is blank throughout needs none."""

    path: str
    layout: CsvLayout
    found: dict[str, Set[str]]
    rows: int
    has_empty_rows: bool


def survey(connection: duckdb.DuckDBPyConnection, path: str, given: Options) -> CsvContents | None:
    """None for a file with nothing in it."""
    with naming_the_line(path):
        layout = find_layout(connection, path, given)
        return layout and _scan(connection, [path], layout, given)[0]


def survey_together(
    connection: duckdb.DuckDBPyConnection, paths: list[str], given: Options
) -> Iterator[CsvContents]:
    """Those of the files that start with a shared header, in one scan for each header. The first sets the layout.

    A fault is left for `survey` to meet in its own file.
    """
    lines = f"SELECT filename, line, row_number() OVER () AS place FROM {lines_sql(paths, given)}"
    query = f"SELECT filename, system.main.arg_min(line, place) FROM ({lines}) GROUP BY filename"
    with suppress(duckdb.InvalidInputException, duckdb.IOException, DataError):
        first_lines, by_header = dict(connection.execute(query).fetchall()), defaultdict(list)
        for path in paths:
            by_header[first_lines.get(path)].append(path)
        for alike in by_header.values():
            layout = find_layout(connection, alike[0], given) if alike[1:] else None
            if layout and layout.options["header"] and not layout.options["skip"]:
                yield from _scan(connection, alike, layout, given)


def _scan(
    connection: duckdb.DuckDBPyConnection, paths: list[str], layout: CsvLayout, given: Options
) -> list[CsvContents]:
    width = len(layout.guessed)
    cells = [_cell_sql(f"c{n}", guess, given) for n, guess in enumerate(layout.guessed.values())]
    first_cell = f"coalesce({', '.join(f'c{n}' for n in range(min(width, 3)))})"
    is_total = f"system.main.regexp_full_match({first_cell}, {literal(TOTAL)})"
    is_total = f"CASE WHEN system.main.ascii({first_cell}) IN {_TOTAL_INITIALS} THEN {is_total} END"
    is_empty = " AND ".join(f"c{n} IS NULL" for n in range(width))
    parts = ["count(*)", f"bool_or({is_total})", f"bool_or({is_empty})", *(f"bit_or({c})" for c in cells)]
    query = f"""SELECT {"filename" if paths[1:] else literal(paths[0])}, system.main.{", system.main.".join(parts)}
    FROM {text_sql(paths, layout.options, width)} GROUP BY ALL"""
    by_path = {path: rest for path, *rest in connection.execute(query).fetchall()}
    surveys = []
    for path in paths:
        rows, has_total, has_empty_rows, *bits = by_path.get(path) or [0] * len(parts)
        if has_total:
            _refuse_last_total(connection, path, text_sql(path, layout.options, width), first_cell, rows)
        found: dict[str, Set[str]] = {
            name: {type_ or guess for bit, type_ in _CELL_TYPES.items() if bit & (seen or 0)}
            for (name, guess), seen in zip(layout.guessed.items(), bits, strict=True)
        }
        surveys.append(CsvContents(path, layout, found, rows, bool(has_empty_rows)))
    return surveys


def _cell_sql(cell: str, guess: str, given: Options) -> str:
    """A cell's bit. The guess only picks the quick test that spares most cells the patterns."""
    if guess == "VARCHAR":
        quick = (
            f"WHEN {cell} > ':' AND system.main.strlen({cell}) NOT IN (3, 8) THEN 8"  # not nan or infinity
        )
    elif guess == "DOUBLE":
        has_marks = "decimal_separator" in given or "thousands" in given
        starts_plainly = " OR ".join(
            f"({cell} >= '{low}' AND {cell} < '{high}')" for low, high in _PLAIN_STARTS
        )
        is_real = f"NOT system.main.contains({cell}, '_') AND TRY_CAST({cell} AS DOUBLE) IS NOT NULL"
        quick = "" if has_marks else f"WHEN ({starts_plainly}) AND {is_real} THEN 4"
    else:
        bit = {"BIGINT": 1, "HUGEINT": 2}.get(guess, 16)
        quick = f"WHEN TRY_CAST({cell} AS {guess})::VARCHAR = {cell} THEN {bit}"
    whole, real = map(literal, number_patterns(given))
    digits = (
        f"system.main.replace({cell}, {literal(given['thousands'])}, '')" if "thousands" in given else cell
    )
    return render("csv_cell", cell=cell, quick=quick, whole=whole, real=real, digits=digits)


def _refuse_last_total(
    connection: duckdb.DuckDBPyConnection, path: str, text: str, first_cell: str, rows: int
) -> None:
    """Where other rows near the end start with such a word too, it is a value like any other."""
    query = f"SELECT {first_cell}, * FROM {text} OFFSET {max(0, rows - 40)}"
    ending = [row for row in connection.execute(query).fetchall() if any(row[1:])][-20:]
    totals = [row for row in ending if re.fullmatch(TOTAL, row[0] or "")]
    if ending[1:] and totals == ending[-1:]:
        line = ",".join(cell or "" for cell in totals[0][1:])
        raise DataError(
            f"the last line of {path} looks like a total, which would be clustered as a row: {show(line[:60])}. "
            f"Delete it, or keep it by giving the source as a query: FROM read_csv({show(escaped(path))})"
        )
