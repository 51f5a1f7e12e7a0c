-- A relation's columns, each with the type that lies beneath its domains and arrays.
SELECT
    attname::text,
    format_type(atttypid, atttypmod),
    base.typname::text,
    base.typnamespace::regnamespace::text,
    coalesce(string_to_array(substring(format_type(base.oid, base.typmod) FROM '\((.*)\)'), ','), '{}'),
    base.is_array,
    ARRAY(SELECT enumlabel::text FROM pg_catalog.pg_enum WHERE enumtypid = base.oid ORDER BY enumsortorder),
    col_description(attrelid, attnum),
    attgenerated <> '' OR attidentity <> '' AS is_generated,
    -- Dropping a column takes its indexes and constraints along, in any partition.
    attinhcount > 0 OR EXISTS (
        SELECT FROM pg_catalog.pg_attribute AS kin
        JOIN pg_catalog.pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, kin.attrelid, kin.attnum)
        WHERE kin.attrelid IN ($family) AND kin.attname = own.attname
    ) AS is_fixed
FROM pg_catalog.pg_attribute AS own, LATERAL (
    WITH RECURSIVE steps (oid, typmod, is_array, depth) AS (
        SELECT atttypid, atttypmod, false, 0
        UNION ALL
        SELECT
            CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
            CASE typtype WHEN 'd' THEN typtypmod ELSE typmod END,
            is_array OR typtype <> 'd',
            depth + 1
        FROM steps JOIN pg_catalog.pg_type USING (oid)
        WHERE typtype = 'd' OR typcategory = 'A' AND typelem <> 0
    )
    SELECT * FROM (SELECT * FROM steps ORDER BY depth DESC LIMIT 1) AS deepest JOIN pg_catalog.pg_type USING (oid)
) AS base
WHERE attrelid = ($oid) AND attnum > 0 AND NOT attisdropped
ORDER BY attnum
