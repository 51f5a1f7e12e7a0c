"""The commands, where their database is a PostgreSQL URL."""

from collections.abc import Mapping
from typing import Any

from dbclust.cli.databases import opened
from dbclust.cli.results import Destination
from dbclust.engines.duckdb.in_place.runs import Labelled
from dbclust.engines.duckdb.statements import call_sql
from dbclust.engines.postgres import labelling, statements
from dbclust.engines.postgres.session import Config
from dbclust.engines.postgres.urls import Url
from dbclust.functions.declarations import Function, Method
from dbclust.functions.spelling import Caller


def run_sql(url: Url, query: str, config: Config, destination: Destination) -> None:
    rows = statements.run_statements(
        url, query, config, must_give_rows=bool(destination.out or destination.plot)
    )
    if rows.num_columns:
        _write(rows, destination, query)


def run_function(
    url: Url,
    function: Function,
    arguments: Mapping[str, Any],
    caller: Caller,
    config: Config,
    destination: Destination,
) -> None:
    rows = statements.run_call(url, function, arguments, caller, config)
    _write(rows, destination, f"FROM {call_sql(function, arguments)}")


def label(
    url: Url,
    table: str,
    method: Method,
    options: Mapping[str, Any],
    caller: Caller,
    config: Config,
    **own: Any,
) -> Labelled:
    with labelling.opened(url, config) as session:
        return labelling.label_table(session, table, method, options, caller, **own)


def _write(rows: Any, destination: Destination, drawn_as: str) -> None:
    with opened(None, False, None, None) as connection:
        connection.register("__dbclust_result", rows)
        destination.write(connection, "FROM __dbclust_result", drawn_as)
