"""One pool of threads for all kernels."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

from dbclust.runtime.jobs import checkpoint, current_job, stage

Item = TypeVar("Item")

Result = TypeVar("Result")

_MOST_THREADS = 256


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="dbclust")


_pool: ThreadPoolExecutor
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)  # a child inherits the pool but none of its threads


def run_each(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[task(item) for item in items]` on the job's threads. Calls may nest."""
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))
    failed = threading.Event()

    def work() -> None:
        try:
            for index in waiting:
                if failed.is_set():
                    return
                checkpoint()
                results[index] = task(items[index])
        except BaseException:
            failed.set()
            raise

    helper_count = min(current_job().threads, len(items)) - 1
    helpers = [_pool.submit(copy_context().run, work) for _ in range(helper_count)]
    try:
        work()
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in errors:
        if error is not None:
            raise error
    return results


def run_chunks(
    kernel: Callable[..., Result], count: int, *arguments: Any, chunk: int, name: str = "working"
) -> list[Result]:
    """Call `kernel(start, stop, *arguments)` over `range(count)` in chunks, on the job's threads.

    The chunks do not depend on the number of threads, and the results come in their order. Size `chunk` so
    that a call takes between about 0.2 and 200 ms: Ctrl-C waits for it.
    """
    if count <= chunk:
        checkpoint()
        return [kernel(0, count, *arguments)]
    with stage(name, count) as advance:

        def run(start: int) -> Result:
            stop = min(start + chunk, count)
            result = kernel(start, stop, *arguments)
            advance(stop - start)
            return result

        return run_each(run, range(0, count, chunk))
