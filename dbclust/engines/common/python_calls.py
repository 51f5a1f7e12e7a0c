"""A call made from Python or the command line: its values, and its errors as that caller would want them."""

import datetime
import decimal
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb

from dbclust.engines.common import refusals
from dbclust.functions.calls import Call, check_call
from dbclust.functions.declarations import Function
from dbclust.functions.registry import all_functions
from dbclust.functions.spelling import BEFORE_THE_CALL
from dbclust.runtime import errors

# DuckDB's two forms of Ctrl-C: between its own steps, and inside a UDF on the main thread.
_INTERRUPTED = re.compile(r"Query interrupted\Z|[^:]*: Python exception [^:]*: KeyboardInterrupt")

_QUOTED = r"'(?:[^']|'')*'"

_VALUE = rf"{_QUOTED}|\[(?:{_QUOTED}|[^\]'])*\]|INTERVAL \d+ [A-Z]+|[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?"

_NAMED_ARGUMENT = re.compile(rf"\b(\w+) := ({_VALUE})")


def plain(value: Any) -> Any:
    """A Python value as a number, text, list or struct. What has no such form is left for the checks to refuse."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, decimal.Decimal):
        return float(value)
    if getattr(getattr(value, "dtype", None), "kind", None) == "m":  # NumPy's timedelta64
        value = value.astype("timedelta64[us]")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, datetime.timedelta):
        return f"{value // datetime.timedelta(microseconds=1)} microseconds"
    if isinstance(value, dict):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else {type(value).__name__: repr(value)[:60]}


def checked_call(function: Function, arguments: Mapping[str, Any]) -> Call:
    """Refuses a bad argument before DuckDB sees it, since an error there would abort an open transaction."""
    return check_call(function, {name: plain(value) for name, value in arguments.items()})


@contextmanager
def own_errors(spell_option: Callable[[str, str], str] | None = None) -> Iterator[None]:
    """Raise an error of ours as itself, where DuckDB has wrapped its text.

    `spell_option(name, sql_value)` rewrites each `name := value` that the message advises.
    """
    try:
        try:
            yield
        except (duckdb.Error, RuntimeError) as error:
            raise _unwrapped(error) from error.__cause__
    except errors.DbclustError as error:
        if spell_option is not None:
            error.args = (_respell(str(error), spell_option),)
        raise


def _unwrapped(error: Exception) -> BaseException:
    own = refusals.from_text(str(error))
    if isinstance(own, errors.CancelledError) or _INTERRUPTED.match(str(error)):
        return KeyboardInterrupt()
    return own or error


def _respell(message: str, spell_option: Callable[[str, str], str]) -> str:
    options = {option.name for function in all_functions().values() for option in function.all_options}
    message = message.split(" Name an option with :=")[0]
    advice, *call = message.partition(BEFORE_THE_CALL)
    advice = _NAMED_ARGUMENT.sub(lambda m: spell_option(m[1], m[2]) if m[1] in options else m[0], advice)
    return "".join([advice, *call])


def as_keyword(name: str, sql_value: str) -> str:
    """An option as Python spells it."""
    if sql_value.startswith("INTERVAL"):
        return f"{name}={sql_value.removeprefix('INTERVAL ').lower()!r}"
    return f"{name}=" + re.sub(_QUOTED, lambda text: repr(text[0][1:-1].replace("''", "'")), sql_value)


def empty_query(source: str) -> errors.ArgumentError:
    return errors.ArgumentError(f"the query is empty. Try \"SELECT * FROM dbscan('{source}', 0.5, 5)\".")


def no_rows_to_write() -> errors.ArgumentError:
    return errors.ArgumentError("the last statement gives no rows to write or draw. End with a SELECT.")
