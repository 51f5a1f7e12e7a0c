-- The tables that we have read, and that were emptied, rewritten or replaced after our snapshot was taken. To that
-- snapshot they look empty. pg_class is read under it, and pg_relation_filenode is not.
SELECT relation::regclass::text
FROM pg_catalog.pg_locks LEFT JOIN pg_catalog.pg_class ON oid = relation
WHERE pid = pg_backend_pid() AND relfilenode IS DISTINCT FROM 0 AND coalesce(relkind, 'r') IN ('r', 'm')
    AND pg_relation_filenode(relation) <> coalesce(relfilenode, 0)
