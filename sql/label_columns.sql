-- A table's columns, and what would keep DuckDB from dropping, renaming or retyping each.
WITH rules AS (FROM duckdb_constraints() WHERE database_name = $database AND schema_name = $schema)
SELECT
    column_name,
    data_type,
    comment,
    generation_expression,
    -- A column before an indexed one cannot be dropped either.
    EXISTS (
        FROM rules
        WHERE table_name = $table AND (
            list_contains(constraint_column_names, column_name)
            OR constraint_type NOT IN ('CHECK', 'NOT NULL')
                AND list_max(constraint_column_indexes) >= column_index
        )
    ) AS is_constrained,
    EXISTS (FROM rules WHERE lower(referenced_table) = lower($table)) OR EXISTS (
        FROM duckdb_indexes() WHERE database_name = $database AND schema_name = $schema AND table_name = $table
    ) AS has_dependents
FROM duckdb_columns()
WHERE database_name = $database AND schema_name = $schema AND table_name = $table
ORDER BY column_index ASC
