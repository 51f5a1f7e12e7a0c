-- A table's columns, and what would keep DuckDB from dropping, renaming or retyping each.
WITH rules AS (
    SELECT
        flatten(list(constraint_column_names) FILTER (table_oid = ($oid))) AS constrained,
        max(list_aggregate(constraint_column_indexes, 'max'))
            FILTER (table_oid = ($oid) AND constraint_type NOT IN ('CHECK', 'NOT NULL')) AS last_indexed,
        bool_or(lower(referenced_table) = lower($name)) AS is_referenced
    FROM duckdb_constraints()
    WHERE database_name = $database AND schema_oid = ($schema_oid)
),
indexes AS (
    SELECT count(*) > 0 AS has_index FROM duckdb_indexes() WHERE database_name = $database AND table_oid = ($oid)
)
SELECT
    column_name,
    data_type,
    comment,
    generation_expression,
    -- A column before an indexed one cannot be dropped either.
    list_contains(constrained, column_name) OR last_indexed >= column_index AS is_constrained,
    is_referenced OR has_index AS has_dependents
FROM duckdb_columns(), rules, indexes
WHERE database_name = $database AND table_oid = ($oid)
ORDER BY column_index ASC
