-- The source's rows in the order of their cells. Rows that are near in space are then near in the table, and
-- DuckDB's own minima and maxima of the cell keys let a query pass over the rest.
WITH $steps,

-- Python has checked the features, and fitted a scaling for each group if one was asked for.
fitted AS MATERIALIZED (FROM answer),
scalings AS (SELECT $group_keys group_row, grid_scaling AS scaling FROM fitted JOIN numbered ON row_no = group_row),
stamp AS MATERIALIZED (FROM ($fingerprint), (SELECT count(*) FROM fitted))

SELECT $columns
FROM $embedded CROSS JOIN stamp
ORDER BY $ordering, row_no ASC
