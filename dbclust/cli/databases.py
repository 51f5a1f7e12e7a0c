"""The database that a command works on."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import duckdb

from dbclust.engines.duckdb.connection import connect
from dbclust.engines.postgres.urls import Url, is_url, without_passwords
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.progress import someone_is_watching

MEMORY_FLAG = click.Option(["--memory-limit"], metavar="SIZE", help="DuckDB's memory_limit, such as 4GB.")
THREADS_FLAG = click.Option(["--threads"], type=click.IntRange(1), metavar="N", help="By default, all cores.")


class Database(click.Path):
    """A DuckDB file, or a PostgreSQL URL."""

    def __init__(self, exists: bool = False) -> None:
        super().__init__(exists=exists, dir_okay=False, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if is_url(value):
            return Url(value)
        if without_passwords(str(value)) != str(value) and "://" in str(value):
            self.fail("a URL must start with postgresql://", param, ctx)
        return super().convert(value, param, ctx)


def config_of(memory_limit: str | None, threads: int | None) -> dict[str, Any]:
    settings = {"memory_limit": memory_limit, "threads": threads}
    return {name: value for name, value in settings.items() if value is not None}


@contextmanager
def opened(
    db: Path | None, read_only: bool, memory_limit: str | None, threads: int | None
) -> Iterator[duckdb.DuckDBPyConnection]:
    if db is not None and read_only and not db.exists():
        raise ArgumentError(f"there is no database {db}. Check the path.")
    with connect(
        db or ":memory:", read_only and db is not None, config_of(memory_limit, threads)
    ) as connection:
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
