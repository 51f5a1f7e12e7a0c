"""How a message shows a value, and names the function that speaks."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dbclust.runtime.errors import DbclustError


@contextmanager
def speaking_for(function_name: str) -> Iterator[None]:
    """Put the function's name before the message of any error of ours."""
    try:
        yield
    except DbclustError as error:
        if not str(error).startswith(f"{function_name}: "):
            error.args = (f"{function_name}: {error}",)
        raise


def show(value: Any) -> str:
    """A value as the user would type it in SQL, for messages."""
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(show, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{show(name)}: {show(item)}" for name, item in value.items()) + "}"
    return json.dumps(value)
