"""Matrix products inside our own threads, without the BLAS library starting more."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@cache
def _libraries() -> Any:
    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit is the whole process's, so the first call in sets it and the last one out lifts it."""
    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()
