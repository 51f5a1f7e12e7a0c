"""The names under which Python's data frames are registered while a call reads them."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# By name. Knowing how many rows there are, the planner can write a shorter plan.
row_counts: dict[str, int | None] = {}

_lock = threading.Lock()


@contextmanager
def frame_name(option: str, count: int | None) -> Iterator[str]:
    """The first that is free, so that a call that is repeated finds its plan in the cache."""
    with _lock:
        names = (f"__dbclust_{option}_{number}" for number in itertools.count())
        name = next(name for name in names if name not in row_counts)
        row_counts[name] = count
    try:
        yield name
    finally:
        del row_counts[name]
