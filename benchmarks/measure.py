"""One workload, timed: our whole statement against each peer's whole job on the same DuckDB table."""

import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import duckdb
import numpy as np
import psutil
import pyarrow as pa

from benchmarks import data, timing
from benchmarks.results import Result
from benchmarks.workload import Peer, PeerAbsent, all_workloads
from dbclust.execution import in_memory
from dbclust.runtime.messages import show

FIRST_ROWS = 1000


@dataclass
class Timings:
    whole: list[float] = field(default_factory=list)
    fit: list[float] = field(default_factory=list)
    labels: Any = None

    def add(self, whole: float, fit: float) -> None:
        self.whole.append(whole)
        self.fit.append(fit)

    def medians(self) -> tuple[float, float]:
        """The first turn warms up, and counts only if there is no other."""
        return statistics.median(self.whole[1:] or self.whole), statistics.median(self.fit[1:] or self.fit)


def peak_growth(work: Callable[[], Any]) -> int:
    """By how many bytes the process grows, at most, during `work`."""
    process = psutil.Process()
    before = peak = process.memory_info().rss
    done = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.002):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return peak - before


def argument_sql(con: duckdb.DuckDBPyConnection, option: str, value: Any) -> str:
    """A matrix goes in a variable, as the peer's is in an array: parsing it as text would be most of the time."""
    if np.ndim(value) < 2:
        return show(value)
    con.execute(f"SET VARIABLE {option} = ?", [value]).fetchall()
    return f"getvariable('{option}')"


def run_ours(con: duckdb.DuckDBPyConnection, call: str, timings: Timings) -> None:
    fit_seconds = []
    cluster = in_memory.cluster

    def timed_cluster(*arguments: Any) -> Any:
        started = time.perf_counter()
        found = cluster(*arguments)
        fit_seconds.append(time.perf_counter() - started)
        return found

    con.execute("DROP TABLE IF EXISTS ours").fetchall()
    with mock.patch.object(in_memory, "cluster", timed_cluster):
        started = time.perf_counter()
        con.execute(f"CREATE TABLE ours AS FROM {call}").fetchall()
        whole = time.perf_counter() - started
    timings.add(whole, sum(fit_seconds) or whole)


def run_peer(con: duckdb.DuckDBPyConnection, peer: Peer, timings: Timings, limit: int | None = None) -> None:
    con.execute("DROP TABLE IF EXISTS theirs").fetchall()
    started = time.perf_counter()
    rows = con.sql("FROM t" if limit is None else f"FROM t LIMIT {limit}")
    features = rows.df() if peer.dtype is None else data.matrix(rows.to_arrow_table(), peer.dtype)
    fetched = time.perf_counter()
    labels = peer.fit(features)
    fitted = time.perf_counter()
    timings.labels, fit = labels if isinstance(labels, tuple) else (labels, fitted - fetched)
    labels = np.asarray(timings.labels)
    con.register(
        "labels", pa.table({"cluster": labels if labels.dtype.kind == "f" else labels.astype(np.int32)})
    )
    con.execute("CREATE TABLE theirs AS FROM t POSITIONAL JOIN labels").fetchall()
    timings.add(fetched - started + fit + time.perf_counter() - fitted, fit)


def serial_shares(con: duckdb.DuckDBPyConnection, call: str, turns: int) -> list[float]:
    """Of the whole statement, and of the fit."""
    by_threads = {1: Timings(), 2: Timings()}
    for count, timings in by_threads.items():
        with timing.on_threads(con, count):
            for _ in range(turns):
                run_ours(con, call, timings)
    on_one, on_two = ((min(timings.whole), min(timings.fit)) for timings in by_threads.values())
    return list(map(timing.serial_share, on_one, on_two))


def measure(name: str, values: data.Matrix, turns: int, peer_seconds: float, serial: bool) -> Result:
    """Once a peer has used `peer_seconds`, it takes no further turn."""
    workload = all_workloads()[name]
    source, width = workload.table(values), values.shape[1]
    arguments = workload.arguments(source)
    con = timing.connect()
    options = "".join(
        f', "{option}" := {argument_sql(con, option, value)}' for option, value in arguments.items()
    )
    call = f"{workload.function}('t'{options})"
    con.from_arrow(source).to_table("t")

    first_rows = max(FIRST_ROWS, arguments.get("k", 0))
    # Load the kernels on part of the table, so that the memory they take is not counted as the run's.
    con.sql(
        f"WITH t AS (FROM memory.t LIMIT {first_rows}) SELECT max(COLUMNS('^(cluster|outlier_score)$')) FROM {call}"
    ).fetchall()
    ours = Timings()
    memory = peak_growth(lambda: run_ours(con, call, ours))

    peers = {peer: Timings() for peer in workload.peers(arguments) if peer_seconds}
    notes = []
    for turn in range(turns + 1):
        if turn:
            run_ours(con, call, ours)
        for peer, timings in list(peers.items()):
            try:
                if not turn:
                    run_peer(con, peer, Timings(), first_rows)  # it may compile on its first call
                if sum(timings.whole) < peer_seconds:
                    run_peer(con, peer, timings)
            except (PeerAbsent, ImportError):
                notes.append(f"{peer.name} is absent")
                del peers[peer]

    fastest = min(peers, key=lambda peer: peers[peer].medians(), default=None)
    peer_labels = next(iter(peers.values())).labels if peers else None
    try:
        notes.insert(0, workload.check(con.table("ours").to_arrow_table(), arguments, peer_labels) or "")
        passed = True
    except AssertionError as error:
        notes.insert(0, f"CHECK FAILED {error}")
        passed = False
    theirs = (fastest.name, *peers[fastest].medians()) if fastest else ()
    return Result(
        name,
        f"{len(source):,} × {width}",
        workload.target,
        memory,
        passed,
        "; ".join(filter(None, notes)),
        serial_shares(con, call, turns) if serial else [],
        *ours.medians(),
        *theirs,
    )
