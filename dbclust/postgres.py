"""The same functions on the tables of a PostgreSQL server. Nothing is installed there."""

from collections.abc import Mapping
from typing import Any

from dbclust.engines.common.python_calls import own_errors
from dbclust.engines.postgres.failures import ServerError
from dbclust.engines.postgres.statements import run_statements
from dbclust.engines.postgres.urls import Url, is_url
from dbclust.runtime.errors import ArgumentError

__all__ = ["ServerError", "sql"]


def sql(url: str, query: str, *, config: Mapping[str, Any] | None = None) -> Any:
    """Run statements in PostgreSQL's dialect, with dbclust's functions allowed wherever a table may stand.

    They run in one transaction. The last one's rows come back as a `pyarrow.Table`. `config` has settings for the
    DuckDB that does the work, such as `memory_limit`.
    """
    if not is_url(url) or not isinstance(query, str):
        raise ArgumentError(
            "dbclust.postgres.sql takes a URL and then a query, as in sql('postgresql://me@host/shop', query)."
        )
    with own_errors():
        return run_statements(Url(url), query, config)
