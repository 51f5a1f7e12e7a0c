"""How every benchmark takes its times."""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

import duckdb

import dbclust

Action = Callable[[], object]


def connect(*arguments: Any, **options: Any) -> duckdb.DuckDBPyConnection:
    con = dbclust.connect(*arguments, **options)
    con.execute("SET enable_progress_bar = false").fetchall()
    return con


def storing(con: duckdb.DuckDBPyConnection, call: str, table: str = "ours") -> Action:
    return lambda: con.execute(f"CREATE OR REPLACE TABLE {table} AS FROM {call}").fetchall()


def median_seconds(actions: dict[str, Action], turns: int, before: Action = bool) -> dict[str, float]:
    """The actions take turns, after one round that is not timed."""
    seconds: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(turns + 1):
        for name, action in actions.items():
            before()
            start = time.perf_counter()
            action()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def seconds_of(action: Action, turns: int) -> float:
    return median_seconds({"": action}, turns)[""]


@contextmanager
def on_threads(con: duckdb.DuckDBPyConnection, count: int) -> Iterator[None]:
    con.execute(f"SET threads = {count}").fetchall()
    try:
        yield
    finally:
        con.execute("RESET threads").fetchall()


def serial_share(on_one: float, on_two: float) -> float:
    """The part of one thread's time that a second does not halve, by Amdahl's law."""
    return min(1.0, max(0.0, 2 * on_two / on_one - 1))


def seconds_and_share(con: duckdb.DuckDBPyConnection, action: Action, turns: int) -> tuple[float, float]:
    """On two threads, and the serial share."""
    seconds = []
    for count in (1, 2):
        with on_threads(con, count):
            seconds.append(seconds_of(action, turns))
    return seconds[1], serial_share(*seconds)


def peak_bytes() -> int:
    """The most memory that this process has held."""
    import resource  # Windows has none, and the other benchmarks run there

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    """So that one measurement's memory and threads do not touch the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()
