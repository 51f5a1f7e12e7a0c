"""What a command reads: a database, and a source that may be a file or standard input."""

import glob
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import duckdb

from dbclust.cli.csv_faults import explain
from dbclust.cli.csv_files import csv_query
from dbclust.engines.common.python_calls import own_errors
from dbclust.engines.common.source_text import is_query
from dbclust.engines.duckdb.connection import connect
from dbclust.engines.duckdb.templates import literal
from dbclust.runtime.errors import ArgumentError, DataError
from dbclust.runtime.progress import someone_is_watching

# What DuckDB reads by its ending, other than CSV.
_OTHER_FORMATS = re.compile(r".*\.(parquet|json|jsonl|ndjson|xlsx|avro|arrows?|duckdb|db)(\.gz|\.zst)?", re.I)

MEMORY_FLAG = click.Option(["--memory-limit"], metavar="SIZE", help="DuckDB's memory_limit, such as 4GB.")
THREADS_FLAG = click.Option(["--threads"], type=click.IntRange(1), metavar="N", help="By default, all cores.")


@contextmanager
def opened(
    db: Path | None, read_only: bool, memory_limit: str | None, threads: int | None
) -> Iterator[duckdb.DuckDBPyConnection]:
    if db is not None and read_only and not db.exists():
        raise ArgumentError(f"there is no database {db}. Check the path.")
    settings = {"memory_limit": memory_limit, "threads": threads}
    config = {name: value for name, value in settings.items() if value is not None}
    with connect(db or ":memory:", read_only and db is not None, config) as connection:
        # DuckDB draws its bar on standard output, among the rows.
        if not (someone_is_watching() and sys.stdout.isatty()):
            connection.execute("SET enable_progress_bar = false").fetchall()
        with _stopping_on_ctrl_c(connection):
            yield connection


@contextmanager
def _stopping_on_ctrl_c(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Left to itself, DuckDB lets its other threads finish their tasks first, however long those are."""

    def stop(number: int, frame: object) -> None:
        connection.interrupt()
        raise KeyboardInterrupt

    previous = signal.getsignal(signal.SIGINT)
    if callable(previous):
        signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def readable(
    connection: duckdb.DuckDBPyConnection, source: str, has_tables: bool, csv_flags: Mapping[str, Any]
) -> Iterator[str]:
    """The text to give a function as its source."""
    if source == "-" or (os.path.exists(source) and Path(source).is_fifo()):
        # DuckDB reads a file more than once: first for its layout, then for its rows.
        with tempfile.TemporaryDirectory(prefix="dbclust-") as folder:
            copy = Path(folder, "input.csv")
            with click.open_file(source, "rb") as stream, copy.open("wb") as file:
                shutil.copyfileobj(stream, file)
            with _csv_source(connection, str(copy), csv_flags) as query:
                yield query
    elif os.path.isfile(source) or (not is_query(source) and any(map(os.path.isfile, _matches(source)))):
        if _OTHER_FORMATS.fullmatch(source):
            yield f"FROM {literal(source)}"
        else:
            with _csv_source(connection, source, csv_flags) as query:
                yield query
    elif has_tables or is_query(source) or "://" in source:
        yield source
    else:
        raise ArgumentError(f"there is no file {source}. Check the path; for a table, add --db FILE.")


def _matches(pattern: str) -> Iterator[str]:
    return glob.iglob(pattern, recursive=True)


@contextmanager
def _csv_source(connection: duckdb.DuckDBPyConnection, path: str, flags: Mapping[str, Any]) -> Iterator[str]:
    try:
        with own_errors():
            yield csv_query(connection, path, flags)
    except (ArgumentError, DataError, duckdb.InvalidInputException, duckdb.ConversionException) as error:
        if cause := explain(path, flags, str(error)):
            error.add_note(cause)
        raise
