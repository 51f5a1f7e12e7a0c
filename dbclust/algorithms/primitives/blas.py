"""Matrix products inside our own threads, without the BLAS library starting more."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@cache
def _libraries() -> Any:
    return ThreadpoolController()


def product(left: NDArray[np.float32], right: NDArray[np.float32]) -> NDArray[np.float32]:
    """`left @ right`. Accelerate raises floating-point flags on valid input, which NumPy would report."""
    with np.errstate(all="ignore"):
        return left @ right


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit is the whole process's, so the first call in sets it and the last one out lifts it.

    It only saves time. Apple's Accelerate ignores it, so no result may depend on it.
    """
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
