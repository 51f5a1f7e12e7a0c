"""What every UDF does on the way in and out: it takes plain Arrow layouts, and hands a refusal to `error()`."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

import pyarrow as pa

from dbclust.engines.common import refusals
from dbclust.engines.common.layouts import plain_column
from dbclust.engines.duckdb.templates import literal
from dbclust.runtime.errors import DbclustError

# By thread. On DuckDB's threads, a threading.local lasts only for one call.
_unfetched: dict[int, str] = {}


def at_bind_time(write_sql: Callable[..., str]) -> Callable[..., str]:
    """For a UDF that returns a query. In place of an error, it returns one that fails as it is bound."""

    @wraps(write_sql)
    def udf(*arguments: Any) -> str:
        try:
            return write_sql(*arguments)
        except DbclustError as error:
            return f"FROM system.main.query(system.main.error({literal(refusals.as_text(error))}))"

    return udf


def at_run_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a UDF over Arrow columns: see `sql/refusal.sql`. Any NULL that it returns costs a further call."""

    @wraps(function)
    def udf(*columns: Any) -> Any:
        try:
            return function(*map(plain_column, columns))
        except DbclustError as error:
            _unfetched[threading.get_ident()] = refusals.as_text(error)
            return pa.nulls(len(columns[0]))

    return udf


def fetch_refusal() -> str | None:
    return _unfetched.pop(threading.get_ident(), None)
