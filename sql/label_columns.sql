-- A table's columns, and what would keep DuckDB from dropping, renaming or retyping each.
WITH target AS (FROM duckdb_tables() WHERE database_name = $database AND table_oid = ($oid)),
rules AS (FROM duckdb_constraints() SEMI JOIN target USING (database_name, schema_oid))
SELECT
    column_name,
    data_type,
    comment,
    generation_expression,
    -- A column before an indexed one cannot be dropped either.
    EXISTS (
        FROM rules
        WHERE table_oid = ($oid) AND (
            list_contains(constraint_column_names, column_name)
            OR constraint_type NOT IN ('CHECK', 'NOT NULL')
                AND EXISTS (FROM unnest(constraint_column_indexes) AS ruled(place) WHERE place >= column_index)
        )
    ) AS is_constrained,
    EXISTS (FROM rules JOIN target ON lower(referenced_table) = lower(target.table_name))
        OR EXISTS (FROM duckdb_indexes() SEMI JOIN target USING (database_name, table_oid)) AS has_dependents
FROM duckdb_columns() SEMI JOIN target USING (database_name, table_oid)
ORDER BY column_index ASC
