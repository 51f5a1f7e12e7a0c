"""From a call to the SQL that DuckDB runs for it."""
