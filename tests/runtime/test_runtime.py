"""Ctrl-C, progress, threads, forks and the compile cache."""

import asyncio
import gc
import io
import os
import signal
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import psutil
import pyarrow as pa
import pytest

import dbclust
from dbclust import runtime
from dbclust.engines.duckdb import interrupts
from dbclust.execution import in_memory
from dbclust.runtime import progress
from dbclust.runtime.errors import CancelledError
from tests.helpers import blobs, call, make_table, python

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


@pytest.fixture
def press_ctrl_c_midway(monkeypatch):
    """Makes the next method send SIGINT and then work on for a while. Yields how that work ended."""
    cluster, endings = in_memory.cluster, []

    def slow_cluster(*arguments):
        monkeypatch.setattr(in_memory, "cluster", cluster)
        try:
            deadline = time.monotonic() + 30
            while not isinstance(signal.getsignal(signal.SIGINT), interrupts._Handler):
                assert time.monotonic() < deadline
                time.sleep(0.005)
            os.kill(os.getpid(), signal.SIGINT)
            runtime.run_each(time.sleep, [0.005] * 800)
        except (CancelledError, KeyboardInterrupt):
            endings.append("stopped")
            raise
        endings.append("finished")
        return cluster(*arguments)

    monkeypatch.setattr(in_memory, "cluster", slow_cluster)
    before = signal.getsignal(signal.SIGINT)
    yield endings
    signal.signal(signal.SIGINT, before)


@posix_only
@pytest.mark.parametrize("threads", [1, 4])
def test_ctrl_c_stops_the_work_and_the_connection_goes_on(con, press_ctrl_c_midway, threads):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    make_table(con, blobs(300))
    con.execute(f"SET threads = {threads}")
    with pytest.raises((KeyboardInterrupt, duckdb.Error, RuntimeError)):
        con.execute("CREATE TABLE labelled AS FROM dbscan('t', 0.3)")
    assert con.sql("SELECT table_name FROM duckdb_tables()").fetchall() == [("t",)]
    assert press_ctrl_c_midway == ["stopped"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert len(call(con, "dbscan", eps=0.3)["cluster"]) == 300


@posix_only
def test_a_users_handler_that_carries_on_is_obeyed(con, press_ctrl_c_midway):
    presses = []
    signal.signal(signal.SIGINT, lambda number, frame: presses.append(number))
    make_table(con, blobs(300))
    con.execute("SET threads = 16")
    assert len(call(con, "dbscan", eps=0.3)["cluster"]) == 300
    assert (presses, press_ctrl_c_midway) == ([signal.SIGINT], ["finished"])


@posix_only
@pytest.mark.parametrize("threads", [1, 4])
def test_no_call_leaves_a_handler_in_the_way_of_asyncio(con, threads):
    make_table(con, blobs(300))
    con.execute(f"SET threads = {threads}")

    def refused_call():
        with pytest.raises(duckdb.Error, match="negative"):
            con.execute("FROM dbscan('t', 1, weight := 'x0')").fetchall()

    def calls():
        before = signal.getsignal(signal.SIGINT)
        for make_call in (
            lambda: con.sql("FROM dbscan('t', 0.3)"),
            lambda: con.execute("FROM dbscan('t', 0.3)").fetchall(),
            lambda: con.execute("FROM kmeans('t', 3) LIMIT 1").fetchall(),
            refused_call,
            lambda: dbclust.label(con, "t", "kmeans", k=2),
        ):
            make_call()
            assert signal.getsignal(signal.SIGINT) is before

    async def task():
        calls()
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(asyncio.CancelledError):
            await asyncio.sleep(5)
        return "cancelled"

    original = signal.signal(signal.SIGINT, signal.default_int_handler)
    calls()
    assert asyncio.run(task()) == "cancelled"
    assert signal.signal(signal.SIGINT, original) is signal.default_int_handler


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_in_a_terminal_and_not_in_a_log(con, monkeypatch, is_terminal):
    make_table(con, blobs(200_000, spread=2))
    call(con, "dbscan", "FROM t LIMIT 100", eps=0.01)
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    con.sql("SELECT max(cluster) FROM dbscan('t', 0.01)").fetchall()
    assert ("%|" in stream.getvalue()) == is_terminal


def test_chunks_come_back_in_order_and_errors_reach_the_caller():
    with runtime.running(runtime.Job(threads=4)):
        assert runtime.run_chunks(lambda *bounds: bounds, 10, chunk=4) == [(0, 4), (4, 8), (8, 10)]
        assert runtime.run_each(lambda n: sum(runtime.run_each(abs, range(n))), range(30))[-1] == 406
        with pytest.raises(ZeroDivisionError):
            runtime.run_each(lambda n: 1 / (n - 500), range(1000))


def test_many_cursors_at_once_get_their_own_answers(con):
    make_table(con, blobs(20_000, spread=0.5))
    queries = [
        f"SELECT cluster FROM dbclust.{function}"
        for size in (3, 4, 5)
        for function in (f"dbscan('t', 0.0{size})", f"kmeans('t', {size})", f"hdbscan('t', {size}0)")
    ]
    expected = [con.sql(query).fetchall() for query in queries]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda query: con.cursor().sql(query).fetchall(), queries * 3)) == expected * 3


@pytest.mark.slow
def test_calls_that_succeed_fail_or_are_cancelled_leave_nothing_behind(con):
    make_table(con, blobs(5000), w=np.r_[np.ones(4999), -1])

    def calls(count):
        for turn in range(count):
            assert con.sql(
                f"SELECT count(cluster) FROM dbscan('t', {0.1 + turn * 1e-9}, exclude := 'w')"
            ).fetchall() == [(5000,)]
            with pytest.raises(duckdb.Error, match="negative"):
                con.sql("FROM dbscan('t', 0.1, weight := 'w')").fetchall()
            con.execute("FROM dbscan('t', 0.1, exclude := 'w')").fetchone()
            con.abort()
        gc.collect()

    calls(70)  # fills the caches of plans
    threads, resident = threading.active_count(), psutil.Process().memory_info().rss
    in_arrow = pa.total_allocated_bytes()
    tracemalloc.start()
    try:
        calls(40)
        held = tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes() - in_arrow
    finally:
        tracemalloc.stop()
    calls(60)
    # What Python, NumPy and Arrow hold is known exactly: one call's rows are 80 kB, and the renewed plans are
    # most of what is allowed. The rest shows only in the process's size, which an allocator may raise by a step.
    assert held < 1.2e6
    assert psutil.Process().memory_info().rss - resident < 10e6  # the rows of all these calls take 30 MB
    assert threading.active_count() <= threads + 4


@posix_only
def test_a_forked_child_clusters_too():
    python("""
import os, dbclust
QUERY = "SELECT max(cluster) FROM dbscan('SELECT sin(i) x, cos(i * 1.7) y FROM range(200000) t(i)', 0.004)"
def answer():
    with dbclust.connect() as con:
        return con.sql(QUERY).fetchall()
expected = answer()
if (child := os.fork()) == 0:
    os._exit(answer() != expected)
assert os.waitpid(child, 0)[1] == 0
""")
