"""Ctrl-C for work on DuckDB's threads, which Python's KeyboardInterrupt never reaches.

The SIGINT handler is wrapped while such work runs, and only then: `asyncio.run`, for one, acts on which handler it
finds. Only the main thread may change a handler. While it waits for a statement it runs no Python but signal
handlers, so the working thread calls it by simulating a spare signal.
"""

import _thread
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from dbclust.runtime import Job

# Python ignores the first, and on Windows, which lacks it, a handler does not change what abort() does.
_SPARE_SIGNAL: signal.Signals = getattr(signal, "SIGXFSZ", signal.SIGABRT)

_presses = 0
_watchers: set[object] = set()


class _Handler:
    """Runs the handler that was there before. If that one raises, the user wants the work stopped."""

    def __init__(self, previous: Callable[[int, FrameType | None], Any]) -> None:
        self.previous = previous

    def __call__(self, number: int, frame: FrameType | None) -> None:
        global _presses
        try:
            self.previous(number, frame)
        except BaseException:
            _presses += 1
            raise


def prepare() -> bool:
    """Called as a statement is bound. Says whether Ctrl-C concerns it."""
    if threading.current_thread() is not threading.main_thread():
        return False
    if signal.getsignal(_SPARE_SIGNAL) in (signal.SIG_IGN, signal.SIG_DFL):
        signal.signal(_SPARE_SIGNAL, _update_handler)
    return True


class PressedSinceNow:
    """A job's `cancelled`."""

    def __init__(self) -> None:
        self._before = _presses

    def __call__(self) -> bool:
        return _presses != self._before


@contextmanager
def watching(job: Job) -> Iterator[None]:
    """Count presses during the block, from when the main thread next looks, which is within about 20 ms."""
    if (
        not isinstance(job.cancelled, PressedSinceNow)
        or signal.getsignal(_SPARE_SIGNAL) is not _update_handler
    ):
        yield
        return
    watcher = object()
    try:
        _watchers.add(watcher)
        _thread.interrupt_main(_SPARE_SIGNAL)
        yield
    finally:
        _watchers.discard(watcher)
        _thread.interrupt_main(_SPARE_SIGNAL)


def _update_handler(number: int, frame: FrameType | None) -> None:
    handler: Any = signal.getsignal(signal.SIGINT)
    if _watchers and callable(handler) and not isinstance(handler, _Handler):
        signal.signal(signal.SIGINT, _Handler(handler))
    elif not _watchers and isinstance(handler, _Handler):
        signal.signal(signal.SIGINT, handler.previous)
