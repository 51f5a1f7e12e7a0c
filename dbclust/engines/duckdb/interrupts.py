"""Ctrl-C for work on DuckDB's threads, which Python's KeyboardInterrupt never reaches."""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

_presses = 0


class _Handler:
    """Runs the handler that was there before. If that one raises, the user wants the work stopped."""

    def __init__(self, previous: Callable[[int, FrameType | None], Any]) -> None:
        self._previous = previous

    def __call__(self, number: int, frame: FrameType | None) -> None:
        global _presses
        try:
            self._previous(number, frame)
        except BaseException:
            _presses += 1
            raise


def watch() -> bool:
    """Start counting presses, and say whether they concern this thread.

    Called for every statement, since a notebook puts its own handler back before each cell.
    """
    if threading.current_thread() is not threading.main_thread():
        return False
    handler = signal.getsignal(signal.SIGINT)
    if callable(handler) and not isinstance(handler, _Handler):
        signal.signal(signal.SIGINT, _Handler(handler))
    return True


def pressed_since_now() -> Callable[[], bool]:
    before = _presses
    return lambda: _presses != before
