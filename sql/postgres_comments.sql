-- The comments on a relation's columns, and on those that it reads if it is a view.
WITH RECURSIVE read (relation, place) AS (
    SELECT attrelid, attnum::int FROM pg_catalog.pg_attribute WHERE attrelid = ($oid)
    UNION
    SELECT refobjid, refobjsubid
    FROM read
    JOIN pg_catalog.pg_rewrite ON ev_class = relation
    JOIN pg_catalog.pg_depend ON (classid, objid, refclassid) = ('pg_rewrite'::regclass, pg_rewrite.oid, 'pg_class'::regclass)
)
SELECT attname::text, col_description(relation, place)
FROM read JOIN pg_catalog.pg_attribute ON (attrelid, attnum) = (relation, place)
WHERE place > 0
