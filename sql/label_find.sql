-- The tables of a name, in any letter case, each with its full path. Schemas can nest.
WITH RECURSIVE schemas (database_name, schema_oid, path) AS (
    SELECT database_name, oid, [database_name, schema_name] FROM duckdb_schemas() WHERE parent_schema IS NULL
    UNION ALL
    SELECT child.database_name, child.oid, path || [schema_name]
    FROM duckdb_schemas() AS child
    JOIN schemas ON child.database_name = schemas.database_name AND parent_schema_oid = schema_oid
)
SELECT schemas.path || [table_name], table_oid, schema_oid, readonly, type
FROM duckdb_tables() JOIN schemas USING (database_name, schema_oid) JOIN duckdb_databases() USING (database_name)
WHERE lower(table_name) = lower($name)
