-- The source is evaluated once, here. Its columns are called c0, c1, ... from now on.
numbered AS MATERIALIZED (
    SELECT *, row_number() OVER () - 1 AS row_no FROM $source AS source($aliases)
)
