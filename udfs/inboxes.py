"""Holds what a statement has streamed so far, and lets go of it if the statement dies on the way."""

import itertools
import threading
import time
from dataclasses import dataclass
from typing import Any

from dbclust.errors import DbclustError

# Nothing tells a UDF that its statement has failed. But rows stream from a finished CTE without a pause,
# so an inbox that has begun to fill and then sees no batch for this many looks is abandoned.
IDLE_LOOKS = 30
SECONDS_BETWEEN_LOOKS = 1.0
# An inbox with no batch yet is tiny, and may wait behind other work for any time.
_MOST_WAITING = 1000


@dataclass
class _Entry:
    inbox: Any
    idle_looks: int | None = None


_entries: dict[int, _Entry] = {}
_tickets = itertools.count()
_lock = threading.Lock()
_sweeper: threading.Thread | None = None


def add(inbox: Any) -> int:
    global _sweeper
    with _lock:
        ticket = next(_tickets)
        _entries[ticket] = _Entry(inbox)
        if len(_entries) > _MOST_WAITING:
            del _entries[next(ticket for ticket, entry in _entries.items() if entry.idle_looks is None)]
        if _sweeper is None or not _sweeper.is_alive():
            _sweeper = threading.Thread(target=_sweep, name="dbclust-sweeper", daemon=True)
            _sweeper.start()
    return ticket


def get(ticket: int) -> Any:
    entry = _entries.get(ticket)
    if entry is None:
        raise DbclustError(
            "dbclust: the statement stood still for so long that its rows were dropped. Run it again."
        )
    entry.idle_looks = 0
    return entry.inbox


def remove(ticket: int) -> None:
    with _lock:
        _entries.pop(ticket, None)


def _sweep() -> None:
    global _sweeper
    while True:
        time.sleep(SECONDS_BETWEEN_LOOKS)
        with _lock:
            _drop_idle()
            if not _entries:
                _sweeper = None
                return


def _drop_idle() -> None:
    for ticket, entry in list(_entries.items()):
        if entry.idle_looks is not None:
            entry.idle_looks += 1
            if entry.idle_looks > IDLE_LOOKS:
                del _entries[ticket]
