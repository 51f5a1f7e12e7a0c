-- A model. The function's answer gets its groups' keys and a centre with named fields, and then a checksum
-- over all of that. The names are part of the format, so they are quoted against preserve_identifier_case.
WITH $steps,
answered AS MATERIALIZED (FROM answer),
$old
fitted AS MATERIALIZED (
    SELECT
        $keys
        answer."cluster",
        answer."size",
        CASE WHEN answer.center IS NOT NULL THEN $center END AS "center",
        answer."method",
        answer."format_version",
        $signature AS "signature",
        answer."state",
        answer.source_row AS __dbclust_old_group
    FROM answered AS answer $joins
    $kept
)
SELECT
    fitted.* EXCLUDE (signature, state, __dbclust_old_group),
    (SELECT _dbclust_checksum(list($row)) FROM fitted) AS "checksum",
    fitted."signature",
    fitted."state"
    -- The columns that the user added to the old model go with their clusters' numbers.
    $own_columns
FROM fitted $own_join
ORDER BY $ordering
