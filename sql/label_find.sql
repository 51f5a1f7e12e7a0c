-- The tables and views that a name could mean, the one that DuckDB would take first.
SELECT database_name, schema_name, name, is_table, readonly
FROM (
    SELECT database_name, schema_name, table_name AS name, true AS is_table FROM duckdb_tables()
    UNION ALL
    SELECT database_name, schema_name, view_name, false FROM duckdb_views() WHERE NOT internal
) JOIN duckdb_databases() USING (database_name)
WHERE lower(name) = lower($name) AND CASE len($qualifiers)
    WHEN 0 THEN in_search_path(database_name, schema_name)
    WHEN 1 THEN lower($qualifiers[1]) = lower(database_name)
            AND (schema_name = 'main' OR in_search_path(database_name, schema_name))
        OR lower($qualifiers[1]) = lower(schema_name)
            AND (database_name = current_database() OR in_search_path(database_name, schema_name))
    ELSE lower($qualifiers[1]) = lower(database_name) AND lower($qualifiers[2]) = lower(schema_name)
END
ORDER BY
    name <> $name ASC,
    database_name <> 'temp' ASC,
    database_name <> current_database() ASC,
    NOT in_search_path(database_name, schema_name) ASC,
    schema_name <> current_schema() ASC
