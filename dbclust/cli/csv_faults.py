"""After a call on a CSV file has failed: the line that may be the cause, and the flag that mends it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from dbclust.cli.csv_files import GLANCE, is_plain_file
from dbclust.features.schema import PLAIN_NUMBER
from dbclust.runtime.messages import show

_FLAGS_FOR_NUMBERS = {
    r"-?\d{1,3}(,\d{3})+(\.\d+)?": "Add --thousands ',' or --decimal ',' to say which the comma marks.",
    r"-?\d+,\d+": "Add --decimal ','.",
    r"-?\d{1,3}(\.\d{3})+,\d+": "Add --decimal ',' --thousands '.'.",
}


def explain(path: str, flags: Mapping[str, Any], message: str) -> str | None:
    """The first thing in the top of a file that may have led to this error message, and its remedy."""
    if not is_plain_file(path) or flags["encoding"] == "utf-16":
        return None
    with open(path, "rb") as file:
        top = file.read(GLANCE)
    if len(top) == GLANCE:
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
