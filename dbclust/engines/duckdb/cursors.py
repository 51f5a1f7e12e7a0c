"""A way to run a query while the caller's own connection is busy binding a statement."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakValueDictionary

import duckdb

# By the number that their macros carry. Weak, or a database would stay open for ever.
registered: WeakValueDictionary[int, duckdb.DuckDBPyConnection] = WeakValueDictionary()


def side_cursor(settings: Mapping[str, Any]) -> duckdb.DuckDBPyConnection:
    """Of the caller's database, so with its permissions, secrets, file systems and limits.

    `dbclust.NAME` outlives the connection that was registered. An empty database stands in for it then.
    """
    try:
        cursor = registered[settings["registration"]].cursor()
    except (KeyError, duckdb.ConnectionException):
        cursor = duckdb.connect(
            config={name: settings[name] for name in ("threads", "enable_external_access")}
        )
    return cursor.execute("SET enable_progress_bar = false")
