-- Lets the planner see the source's columns. DuckDB binds the arms of a union from first to last. Binding
-- the first reports the columns (probe.sql), and binding the second asks for the plan. The first has no
-- rows, so the optimizer drops it.
WITH $relations
SELECT * EXCLUDE (__dbclust_probe) FROM (
    SELECT [$probes] AS __dbclust_probe FROM $bound WHERE false
    UNION ALL BY NAME
    FROM query(_dbclust_plan($call))
)
