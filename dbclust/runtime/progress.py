"""A progress bar for long work: shown in a terminal or notebook, never in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_QUIET_SECONDS = 1.0


def someone_is_watching() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith(("ipykernel", "marimo"))
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Shows the outermost running stage of a call, once the call has taken a second. No title, no bar."""

    def __init__(self, title: str | None = None) -> None:
        self._title = title if someone_is_watching() else None
        self._show_from = time.monotonic() + _QUIET_SECONDS
        self._in_stage = threading.Lock()

    @contextmanager
    def stage(self, name: str, total: int) -> Iterator[Callable[[int], None]]:
        if self._title is None or not self._in_stage.acquire(blocking=False):
            yield lambda amount: None
            return
        bar: Any = None
        done = 0
        drawing = threading.Lock()

        def show(amount: int) -> None:
            nonlocal bar, done
            with drawing:
                done += amount
                if bar is not None:
                    bar.update(amount)
                elif time.monotonic() >= self._show_from:
                    from tqdm import tqdm

                    layout = "{l_bar}{bar}| {remaining} left"
                    title = f"{self._title}: {name}"
                    bar = tqdm(desc=title, total=total, initial=done, leave=False, bar_format=layout)

        try:
            yield show
        finally:
            if bar is not None:
                bar.close()
            self._in_stage.release()
