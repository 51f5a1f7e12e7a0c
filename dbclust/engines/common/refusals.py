"""An error of ours crosses DuckDB as text, through `error()`. Its class waits here for a Python caller."""

import json
import threading
from contextlib import suppress

from dbclust.runtime.errors import DbclustError

_MOST_REMEMBERED = 256

_kinds: dict[str, type[DbclustError]] = {}
_lock = threading.Lock()


def as_text(error: DbclustError) -> str:
    text = str(error)
    with _lock:
        _kinds.pop(text, None)
        _kinds[text] = type(error)
        if len(_kinds) > _MOST_REMEMBERED:
            del _kinds[next(iter(_kinds))]
    return text


def from_text(reported: str) -> DbclustError | None:
    """The error behind DuckDB's message, which has its class before our text and may have the query after it."""
    words = reported.partition(": ")[2]
    with suppress(ValueError, KeyError, TypeError):  # under errors_as_json
        words = json.loads(words)["exception_message"]
    with _lock:
        text = max((text for text in _kinds if words.startswith(text)), key=len, default=None)
        return None if text is None else _kinds[text](text)
