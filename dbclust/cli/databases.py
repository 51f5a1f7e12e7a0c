"""The database that a command works on."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import duckdb

from dbclust.engines.duckdb.connection import connect
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.progress import someone_is_watching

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
