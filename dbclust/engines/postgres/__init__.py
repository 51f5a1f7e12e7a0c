"""PostgreSQL reads and writes the rows, and the DuckDB engine does the work."""
