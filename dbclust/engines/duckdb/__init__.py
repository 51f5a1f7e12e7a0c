"""The DuckDB engine. Its SQL is in `sql/`, and its UDFs are in `udfs/`."""
