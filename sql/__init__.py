"""The SQL plans. `dbclust.engines.duckdb.templates` fills in their `$names`."""
