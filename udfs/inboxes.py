"""Holds what a statement has streamed so far, and lets go of it if the statement dies on the way."""

import itertools
import os
import threading
import time
from dataclasses import dataclass
from typing import Any

from dbclust.errors import DbclustError

# Nothing tells a UDF that its statement has failed. But rows stream from a finished CTE without a pause,
# so an inbox that is filling and sees no batch for a while is abandoned. Before its first batch and after
# its last, it may wait behind the statement's other work. Waits are counted in looks, not by the clock,
# so that a suspended process loses nothing.
LOOKS_WHILE_FILLING = 30
LOOKS_WHILE_WAITING = 6 * 3600
SECONDS_BETWEEN_LOOKS = 1.0


@dataclass
class _Entry:
    inbox: Any
    looks_left: int = LOOKS_WHILE_WAITING


_entries: dict[int, _Entry] = {}
_tickets = itertools.count()
_lock = threading.Lock()
_sweeper: threading.Thread | None = None


def _forget_parent() -> None:
    global _lock, _sweeper
    _entries.clear()
    _lock, _sweeper = threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)


def add(inbox: Any) -> int:
    global _sweeper
    with _lock:
        ticket = next(_tickets)
        _entries[ticket] = _Entry(inbox)
        if _sweeper is None:
            _sweeper = threading.Thread(target=_sweep, name="dbclust-sweeper", daemon=True)
            _sweeper.start()
    return ticket


def get(ticket: int) -> Any:
    entry = _entries.get(ticket)
    if entry is None:
        raise DbclustError(
            "dbclust: the statement stood still for so long that its rows were dropped. Run it again."
        )
    entry.looks_left = LOOKS_WHILE_FILLING
    return entry.inbox


def mark_full(ticket: int) -> None:
    _entries[ticket].looks_left = LOOKS_WHILE_WAITING


def remove(ticket: int) -> None:
    with _lock:
        _entries.pop(ticket, None)


def _sweep() -> None:
    global _sweeper
    while True:
        time.sleep(SECONDS_BETWEEN_LOOKS)
        with _lock:
            for ticket in list(_entries):
                _entries[ticket].looks_left -= 1
                if _entries[ticket].looks_left < 0:
                    del _entries[ticket]
            if not _entries:
                _sweeper = None
                return
