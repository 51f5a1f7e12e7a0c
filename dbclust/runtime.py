"""What a running call may use (threads, memory), and how it is watched (Ctrl-C, progress)."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar

from dbclust.errors import CancelledError, TooLargeError
from dbclust.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 256


@dataclass(frozen=True)
class Job:
    """The resources of one call."""

    threads: int = os.cpu_count() or 1
    memory_budget: int = sys.maxsize
    cancelled: Callable[[], bool] = bool
    progress: Progress = field(default_factory=Progress)
    most_in_a_batch: int = sys.maxsize  # rows of small groups; lowered where each batch is a task of its own


_job: ContextVar[Job] = ContextVar("job", default=Job())  # noqa: B039 (frozen, and its progress is silent)


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="dbclust")


_pool: ThreadPoolExecutor
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)  # a child inherits the pool but none of its threads


@contextmanager
def running(job: Job) -> Iterator[None]:
    """Give everything inside the block this job's resources."""
    token = _job.set(job)
    try:
        yield
    finally:
        _job.reset(token)


def current_job() -> Job:
    return _job.get()


def checkpoint() -> None:
    """Stop here if the user has pressed Ctrl-C. Long loops call this several times a second."""
    if _job.get().cancelled():
        raise CancelledError("interrupted")


@contextmanager
def stage(name: str, total: int) -> Iterator[Callable[[int], None]]:
    """A named part of the work. Call what it yields with each amount done; that is a checkpoint too."""
    with _job.get().progress.stage(name, total) as show:

        def advance(amount: int) -> None:
            checkpoint()
            show(amount)

        yield advance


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

    helper_count = min(_job.get().threads, len(items)) - 1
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


def require_memory(need: int, work: str, way_out: str) -> None:
    """Refuse `work`, before it starts, if its `need` in bytes is over the budget."""
    if need > _job.get().memory_budget:
        raise over_budget(need, work, way_out)


def over_budget(need: int, work: str, way_out: str) -> TooLargeError:
    budget = format_bytes(_job.get().memory_budget)
    return TooLargeError(
        f"{work} needs about {format_bytes(need)}, and the memory budget is {budget} "
        f"(half of memory_limit). Raise memory_limit, or {way_out}."
    )


def format_bytes(size: float) -> str:
    for unit in ("bytes", "KB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.0f} PB"
