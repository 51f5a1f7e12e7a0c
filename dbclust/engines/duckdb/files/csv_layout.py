"""How a CSV file is laid out: its delimiter, its title lines and its header.

Left to itself, DuckDB's sniffer makes a ragged file fit, by skipping all lines above the odd one or by reading
one column. It may also take # for a comment mark and ' for a quote. Each loses rows, so it is told all these.
"""

import re
from collections import Counter
from typing import NamedTuple

import duckdb

from dbclust.engines.duckdb.files.options import Options, needs_option, reader_call

ONE_FILE = {"hive_partitioning": False}

_TOP_LINES = 100
_WIDE = 100  # columns
_DELIMITERS = ";\t|,"  # The comma is last, since it is the likeliest to stand inside a field.
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_YEAR = re.compile(r"(1[89]|20)\d\d")

_Rows = dict[int, list[str]]  # by the number of lines above each


class CsvLayout(NamedTuple):
    """options: all that read_csv needs, but for `columns`.
    guessed: by column, the type that DuckDB sees in the first rows.
    formats: the options under which it sees dates and times there.
    """

    options: Options
    guessed: dict[str, str]
    formats: Options


def lines_sql(path: str | list[str], given: Options) -> str:
    """The file's lines, in a column called `line`."""
    options = {name: given[name] for name in ("encoding", "compression") if name in given}
    options |= {"auto_detect": False, "header": False, "columns": {"line": "VARCHAR"}, "delim": "\x01"}
    options |= {"quote": "", "escape": "", "strict_mode": False}
    return reader_call("read_csv", path, options | ONE_FILE)


def text_sql(path: str | list[str], options: Options, width: int) -> str:
    """The file's cells as text, in columns called c0, c1, ..."""
    columns = {f"c{place}": "VARCHAR" for place in range(width)}
    return reader_call("read_csv", path, {**options, "columns": columns} | ONE_FILE)


def find_layout(connection: duckdb.DuckDBPyConnection, path: str, given: Options) -> CsvLayout | None:
    """None for a file with nothing in it. `given` are the user's options for read_csv."""
    skip = given.get("skip", 0)
    top = connection.execute(f"FROM {lines_sql(path, given)} LIMIT {_TOP_LINES} OFFSET {skip}").fetchall()
    text = "\n".join(line or "" for (line,) in top)
    if not text.strip():
        return None
    marks = (
        [given["delim"]] if "delim" in given else _DELIMITERS.replace(given.get("decimal_separator", "."), "")
    )
    split = {mark: _rows(text, mark, skip) for mark in marks}
    delimiter = max(marks, key=lambda mark: _fit(split[mark]))
    if _width(split[delimiter]) == 1 and "," in marks:
        delimiter = ","
    rows, first = split[delimiter], min(split[delimiter])

    def sniffed(above: int) -> CsvLayout:
        known = {**given, "delim": delimiter, "skip": above}
        if _is_numbered_header(rows[above], [cells for n, cells in rows.items() if n > above]):
            known["header"] = True
        return _sniff(connection, path, known, len(rows[above]))

    if "skip" in given or (header := _header_below_a_title(rows)) is None:
        return sniffed(first)
    layout, is_padded = sniffed(header), len(rows[first]) == len(rows[header])
    has_values = set(layout.guessed.values()) != {"VARCHAR"}
    if has_values and not is_padded and not any(map(_has_number, (rows[n] for n in rows if n < header))):
        return layout
    if not any(map(_has_number, rows.values())):  # Among words alone, a header cannot be told from a row.
        return sniffed(first)
    cause = f"the header of {path} seems to be on line {header + 1}, below a title."
    raise needs_option(cause, path, "skip", header)


def _rows(text: str, delimiter: str, above: int) -> _Rows:
    """Only the cells' number and kind matter, so a delimiter or line break in quotes is dropped."""
    quoted = rf'(?m)(?:^|(?<={re.escape(delimiter)}))"((?:[^"]+|"")*+)"?'
    flat = re.sub(quoted, lambda cell: cell[1].replace(delimiter, "").replace("\n", "\r") or "\v", text)
    rows = {}
    for line in flat.split("\n"):
        if line.strip(" "):
            rows[above] = [cell.strip() for cell in line.split(delimiter)]
        above += 1 + line.count("\r")
    return rows


def _width(rows: _Rows) -> int:
    """The usual number of fields, away from any title."""
    return Counter(map(len, list(rows.values())[(len(rows) - 1) // 2 :])).most_common(1)[0][0]


def _fit(rows: _Rows) -> tuple[bool, int]:
    """How well a delimiter splits the lines: the first like the rest, and many of them alike."""
    width, widths = _width(rows), [len(cells) for cells in rows.values()]
    return (widths[0] == width, widths.count(width)) if width > 1 else (False, 0)


def _has_number(cells: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells))


def _header_below_a_title(rows: _Rows) -> int | None:
    """The first line that is as wide as the table and mostly filled, if it holds names and is not the top one."""
    width = _width(rows)
    full = (above for above, cells in rows.items() if len(cells) == width < 2 * sum(map(bool, cells)))
    header = next(full, min(rows))
    return header if min(rows) < header < max(rows) and not _has_number(rows[header]) else None


def _is_numbered_header(cells: list[str], below: list[list[str]]) -> bool:
    """The sniffer takes `country,2023,2024` for a row, and so the `0,1,2` of a saved matrix."""

    def are_years(row: list[str]) -> bool:
        numbers = [cell for cell in row if _NUMBER.fullmatch(cell)]
        return len(numbers) > 1 and all(map(_YEAR.fullmatch, numbers)) and numbers == sorted(set(numbers))

    if are_years(cells):
        return bool(below) and not any(_YEAR.fullmatch(row[-1]) or are_years(row) for row in below[:3])
    counts = cells[1:] and cells == [str(place) for place in range(len(cells))]
    return bool(counts and below) and all("." in cell for row in below for cell in row if cell)


def _sniff(connection: duckdb.DuckDBPyConnection, path: str, known: Options, width: int) -> CsvLayout:
    known = {**known, "quote": '"', "comment": ""}
    sample = 20_480 if width <= _WIDE else 2_048  # DuckDB's default, and its least
    # Errors are ignored only here. The scan that follows meets them, and knows their lines.
    sniffer = reader_call("sniff_csv", path, {**known, "ignore_errors": True, "sample_size": sample})
    query = f"SELECT HasHeader, Escape, Columns, DateFormat, TimestampFormat FROM {sniffer}"
    options = {**known, "auto_detect": False, "escape": '"'}
    try:
        [(has_header, escape, columns, dates, timestamps)] = connection.execute(query).fetchall()
    except duckdb.InvalidInputException:  # which names no line
        connection.execute(f"SELECT system.main.count(c0) FROM {text_sql(path, options, width)}").fetchall()
        raise
    options |= {"header": has_header} | ({"escape": escape} if escape == "\\" else {})
    formats = {name: form for name, form in (("dateformat", dates), ("timestampformat", timestamps)) if form}
    return CsvLayout(options, {column["name"]: column["type"] for column in columns}, formats)
