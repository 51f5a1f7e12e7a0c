"""What a running call may use (threads, memory), and how it is watched (Ctrl-C, progress)."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from dbclust.runtime.errors import CancelledError
from dbclust.runtime.progress import Progress


@dataclass(frozen=True)
class Job:
    """The resources of one call."""

    threads: int = os.cpu_count() or 1
    memory_budget: int = sys.maxsize
    cancelled: Callable[[], bool] = bool
    progress: Progress = field(default_factory=Progress)
    most_in_a_batch: int = sys.maxsize  # rows of small groups; lowered where each batch is a task of its own


_job: ContextVar[Job] = ContextVar("job", default=Job())  # noqa: B039 (frozen, and its progress is silent)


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
