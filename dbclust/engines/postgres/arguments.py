"""A call's arguments. PostgreSQL evaluates them, so that they mean what they would anywhere else in the statement."""

import json
import re
from typing import Any

from dbclust.engines.common.call_sites import Argument, CallSite, by_name
from dbclust.engines.postgres.failures import WrongStatementError
from dbclust.engines.postgres.server import Server
from dbclust.runtime.errors import ArgumentError

_UNQUOTED_INTERVAL = re.compile(r"\AINTERVAL\s+(\d+\s+[a-z]+)\Z", re.IGNORECASE)
_NO_ITEMS = re.compile(r"ARRAY\s*\[\s*\]", re.IGNORECASE)


def values_of(server: Server, site: CallSite) -> dict[str, Any]:
    return {name: _value(server, name, argument) for name, argument in by_name(site).items()}


def _value(server: Server, name: str, argument: Argument) -> Any:
    if argument.is_table:
        return argument.sql
    if _NO_ITEMS.fullmatch(argument.sql):  # PostgreSQL would ask for their type
        return []
    sql = _UNQUOTED_INTERVAL.sub(r"INTERVAL '\1'", argument.sql)
    try:
        [(text,)] = server.rows(
            f"SELECT to_json(given.value)::text FROM (SELECT ({sql}\n) AS value) AS given"
        )
    except WrongStatementError as error:
        raise ArgumentError(
            f"{name} must be a constant, not {argument.sql}. Put a table's or a column's name in quotes, and name an "
            f"option with := or =>, as in metric := 'cosine'; a single = is a comparison. {error}"
        ) from None
    return text and json.loads(text)
