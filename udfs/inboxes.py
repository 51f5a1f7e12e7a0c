"""Holds what a statement has streamed so far, and lets go of it if the statement dies on the way."""

import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from dbclust import runtime
from dbclust.engines.duckdb import interrupts
from dbclust.runtime.errors import DbclustError
from dbclust.runtime.messages import speaking_for

# Nothing tells a UDF that its statement has failed. But rows stream from a finished CTE without a pause,
# so an inbox that is filling and sees no batch for a while is abandoned. Before its first batch and after
# its last, it may wait behind the statement's other work. Waits are counted in looks, not by the clock,
# so that a suspended process loses nothing.
LOOKS_WHILE_FILLING = 30
LOOKS_WHILE_WAITING = 6 * 3600
LOOKS_AFTER_FAILURE = 2
SECONDS_BETWEEN_LOOKS = 1.0


class StatementId(NamedTuple):
    connection: tuple[int, int]
    query: int


@dataclass
class _Entry:
    """After a failure, only its text and kind are kept: for the statement's other threads, which must tell the same."""

    inbox: Any
    name: str
    job: runtime.Job
    statement: StatementId
    looks_left: int = LOOKS_WHILE_WAITING
    users: int = 0
    failure: str = ""
    failure_kind: type[DbclustError] = DbclustError


_entries: dict[int, _Entry] = {}
_lock = threading.Lock()
_sweeper: threading.Thread | None = None


def _forget_parent() -> None:
    global _lock, _sweeper
    _entries.clear()
    _lock, _sweeper = threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)


def add(inbox: Any, name: str, job: runtime.Job, statement: StatementId) -> int:
    """The ticket is random, so that no one who calls a UDF by hand can hit on another statement's."""
    global _sweeper
    with _lock:
        ticket = secrets.randbits(62)
        _entries[ticket] = _Entry(inbox, name, job, statement)
        if _sweeper is None:
            _sweeper = threading.Thread(target=_sweep, name="dbclust-sweeper", daemon=True)
            _sweeper.start()
    return ticket


def drop_those_before(statement: StatementId) -> None:
    """A connection runs one statement at a time, so what its others left is dead, however they ended."""
    with _lock:
        for ticket, entry in list(_entries.items()):
            owner = entry.statement
            if owner.connection == statement.connection and owner.query != statement.query:
                del _entries[ticket]


def holding(kind: type) -> list[tuple[int, Any]]:
    """The inboxes of that kind with their tickets, the oldest first."""
    with _lock:
        return [(ticket, entry.inbox) for ticket, entry in _entries.items() if isinstance(entry.inbox, kind)]


@contextmanager
def using(tickets: Any) -> Iterator[Any]:
    """The inbox of a UDF's first argument, with its job running. It must say whether it `is_filling`."""
    with _lock:
        entry = _entries.get(tickets[0].as_py())
        if entry is None:
            raise DbclustError(
                "dbclust: the statement stood still for so long that its rows were dropped. Run it again."
            )
        if entry.failure:
            raise entry.failure_kind(entry.failure)
        entry.users += 1
        inbox = entry.inbox
    try:
        with runtime.running(entry.job), speaking_for(entry.name):
            yield inbox
    except BaseException as error:
        if isinstance(error, DbclustError) and not entry.failure:
            entry.failure_kind = type(error)
        entry.failure, entry.inbox = entry.failure or str(error) or type(error).__name__, None
        raise
    finally:
        with _lock:
            entry.users -= 1
            patience = LOOKS_WHILE_FILLING if inbox.is_filling else LOOKS_WHILE_WAITING
            entry.looks_left = LOOKS_AFTER_FAILURE if entry.failure else patience


@contextmanager
def working_on(tickets: Any) -> Iterator[Any]:
    """`using`, for a step so long that Ctrl-C must reach into it. DuckDB itself stops between two batches."""
    with using(tickets) as inbox, interrupts.watching(runtime.current_job()):
        yield inbox


def replace(ticket: int, inbox: Any) -> None:
    with _lock:
        _entries[ticket].inbox = inbox


def remove(ticket: int) -> None:
    with _lock:
        _entries.pop(ticket, None)


def _sweep() -> None:
    global _sweeper
    while True:
        time.sleep(SECONDS_BETWEEN_LOOKS)
        with _lock:
            for ticket, entry in list(_entries.items()):
                entry.looks_left -= not entry.users
                if not entry.users and (entry.looks_left < 0 or entry.job.cancelled()):
                    del _entries[ticket]
            if not _entries:
                _sweeper = None
                return
