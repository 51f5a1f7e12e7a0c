"""What a command reads: a database, and a source that may be a file or standard input."""

import glob
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import duckdb

from dbclust.connection import connect
from dbclust.errors import ArgumentError
from dbclust.planning.sources import is_query
from dbclust.planning.templates import literal
from dbclust.progress import someone_is_watching

# read_csv's options, by the flag that sets each.
CSV_FLAGS = [
    click.Option(["--delimiter", "delim"], metavar="CHAR", help="CSV input: what separates the fields."),
    click.Option(
        ["--decimal", "decimal_separator"], type=click.Choice([".", ","]), help="CSV input: the decimal mark."
    ),
    click.Option(["--thousands"], metavar="CHAR", help="CSV input: the mark between groups of digits."),
    click.Option(["--null", "nullstr"], metavar="TEXT", multiple=True, help="CSV input: a missing value."),
    click.Option(
        ["--skip"], type=click.IntRange(0), metavar="LINES", help="CSV input: lines above the header."
    ),
    click.Option(
        ["--encoding"],
        type=click.Choice(["utf-8", "utf-16", "latin-1"]),
        help="CSV input: by default, utf-8.",
    ),
]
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
        yield connection


@contextmanager
def readable(source: str, has_tables: bool, csv_options: Mapping[str, Any]) -> Iterator[str]:
    """The text to give a function as its source."""
    if source == "-":
        # DuckDB reads a file more than once: first for its layout, then for its rows.
        with tempfile.TemporaryDirectory(prefix="dbclust-") as folder:
            copy = Path(folder, "stdin.csv")
            with copy.open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
            yield _file_query(str(copy), csv_options)
    elif Path(source).is_file() or (not is_query(source) and glob.glob(source, recursive=True)):
        yield _file_query(source, csv_options)
    elif has_tables or is_query(source) or "://" in source:
        yield source
    else:
        raise ArgumentError(f"there is no file {source}. Check the path; for a table, add --db FILE.")


def _file_query(path: str, csv_options: Mapping[str, Any]) -> str:
    given = {name: value for name, value in csv_options.items() if value not in (None, ())}
    options = "".join(f", {name} := {literal(value)}" for name, value in given.items())
    return f"FROM read_csv({literal(path)}{options})" if given else f"FROM {literal(path)}"
