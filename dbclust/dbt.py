"""The dbt-duckdb plugin. In profiles.yml: `plugins: [{module: dbclust.dbt}]`."""

import duckdb
from dbt.adapters.duckdb.plugins import BasePlugin

from dbclust.engines.duckdb.connection import register


class Plugin(BasePlugin):  # type: ignore[misc]
    def configure_connection(self, conn: duckdb.DuckDBPyConnection) -> None:
        register(conn)

    def configure_cursor(self, cursor: duckdb.DuckDBPyConnection) -> None:
        """dbt runs each model on a cursor of its own, and the plain names are temporary macros."""
        register(cursor)
