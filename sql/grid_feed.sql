-- A method's rows, from a grid index of its source. A query is run only once, and a table is not copied.
indexed AS $keeping (
    SELECT $stored_columns, TRY_CAST(stored.$stored_row AS BIGINT) AS row_no, stored.$stored_fingerprint AS stamp
    FROM $index AS stored($aliases)
),

-- Both sides are hashed here and now, so any hash will do. The first sum covers what the index was built from,
-- in any order. The second covers all that the method reads, and each row's number too.
checked AS MATERIALIZED (
    SELECT CASE
        WHEN ours.unordered IS NULL AND theirs.unordered IS NULL THEN true
        WHEN ours.stamp <> ours.last_stamp THEN error($damaged)
        WHEN TRY_CAST(ours.stamp AS UUID) IS DISTINCT FROM ($fingerprint) THEN error($stale)
        WHEN ours.unordered IS DISTINCT FROM theirs.unordered THEN error($damaged)
        ELSE ours.ordered = theirs.ordered
    END AS lines_up
    FROM (
        SELECT
            sum(hash(hash($described))) AS unordered, sum(hash(hash($needed, row_no))) AS ordered,
            min(stamp) AS stamp, max(stamp) AS last_stamp
        FROM indexed
    ) AS ours, (
        SELECT sum(hash(hash($described))) AS unordered, sum(hash(hash($needed, row_no))) AS ordered FROM numbered
    ) AS theirs
),

-- Each row comes with its number in the source, which its label returns to, and its place in the grid. If the
-- source has the same rows in another order, the numbers mean nothing, and the source is read instead.
fed AS NOT MATERIALIZED (
    SELECT $columns, row_no, row_number() OVER () AS $place FROM indexed WHERE (FROM checked)
    UNION ALL
    SELECT $columns, row_no, row_no FROM numbered WHERE NOT (FROM checked)
)
