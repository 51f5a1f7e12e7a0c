-- What PostgreSQL takes a name for. Its family are the table, its partitions and its heirs.
WITH RECURSIVE family (oid) AS (
    SELECT ($found)::oid
    UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = family.oid
)
SELECT
    oid::bigint,
    format('%s.%I', relnamespace::regnamespace, relname),
    relname::text,
    relkind::text,
    ARRAY(SELECT oid::bigint FROM family),
    NOT EXISTS (
        SELECT FROM family JOIN pg_catalog.pg_class AS member USING (oid) LEFT JOIN pg_catalog.pg_am ON pg_am.oid = member.relam
        WHERE member.relkind <> 'p' AND amname IS DISTINCT FROM 'heap'
    ) AS is_heap,
    pg_has_role(relowner, 'USAGE') AS is_owned,
    row_security_active(oid) AS hides_rows
FROM pg_catalog.pg_class
WHERE oid = ($found)
