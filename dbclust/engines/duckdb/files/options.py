"""Calls of DuckDB's readers, and their faults in our words."""

import glob
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb

from dbclust.engines.duckdb.templates import literal, packed
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show

Options = Mapping[str, Any]

_LINE = re.compile(r"CSV Error on Line: (\d+)\nOriginal Line: ([^\r\n]*)")
_FIELDS = re.compile(r"Expected Number of Columns: (\d+) Found: (\d+)")


class NeedsOptionError(DataError):
    """A file that one more of read_csv's options would read. The command line has a flag for it."""

    cause: str
    options: Options


def needs_option(cause: str, path: str, option: str, value: str | int) -> NeedsOptionError:
    source = f"read_csv({show(escaped(path))}, {option} := {show(value)}, comment := '')"
    error = NeedsOptionError(f"{cause} Give {show(source)} as the source.")
    error.cause, error.options = cause, {option: value}
    return error


def escaped(path: str) -> str:
    """DuckDB takes any path for a glob. A URL's ? starts its query, so a URL stays as it is."""
    return path if "://" in path else glob.escape(path)


def reader_call(reader: str, path: str | list[str], options: Options) -> str:
    """For these very files, whatever their names hold."""
    paths = escaped(path) if isinstance(path, str) else list(map(escaped, path))
    arguments = [_value(paths), *(f"{name} := {_value(value)}" for name, value in options.items())]
    return f"system.main.{reader}({', '.join(arguments)})"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return packed({name: literal(item) for name, item in value.items()})
    if isinstance(value, list | tuple):
        return f"system.main.list_value({', '.join(map(literal, value))})"
    return literal(value)


@contextmanager
def naming_the_line(path: str) -> Iterator[None]:
    """DuckDB's own advice is to ignore the line, which would lose it."""
    try:
        yield
    except (duckdb.InvalidInputException, duckdb.IOException) as error:
        raise _fault(path, str(error)) from error


def _fault(path: str, message: str) -> DataError:
    if line := _LINE.search(message):
        where, start = f"{path} cannot be read. Line {line[1]}", show(line[2][:60])
        if line[2].startswith("??") and "\\0" in line[2]:  # a byte-order mark, then zero bytes
            return needs_option(f"{path} is in UTF-16.", path, "encoding", "utf-16")
        if "\\0" in line[2]:
            return DataError(
                f"{path} is not plain text. End its name as its format does, such as .csv.gz or .parquet; "
                "save a spreadsheet as CSV."
            )
        if "Invalid unicode" in message:
            return needs_option(f"{where} is not in UTF-8: {start}.", path, "encoding", "latin-1")
        if fields := _FIELDS.search(message):
            expected, found = map(int, fields.groups())
            count = f"{found} of {expected}" if found < expected else f"more than {expected}"
            return DataError(
                f"{where} has {count} fields: {start}. Mend or delete it. A field that holds the delimiter "
                "needs double quotes around it."
            )
        if "unterminated quote" in message:
            return DataError(f"{where} has a stray double quote: {start}. Close it, or write it twice.")
    if "invalid state" in message:
        return DataError(
            f"{path} cannot be read. If some of its lines end in CRLF and others in LF, save it with one kind."
        )
    return DataError(f"{path} cannot be read as CSV. {message.partition('Possible')[0].strip()}")
