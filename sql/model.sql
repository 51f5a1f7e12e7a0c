-- A model. The function's answer gets its groups' keys and a centre with named fields, and then a checksum
-- over all of that. The names are part of the format, so they are quoted against preserve_identifier_case.
WITH $steps,
answered AS MATERIALIZED (FROM answer),
fitted AS MATERIALIZED (
    SELECT
        $keys
        answer."cluster",
        answer."size",
        CASE WHEN answer.center IS NOT NULL THEN $center END AS "center",
        answer."method",
        answer."format_version",
        $signature AS "signature",
        answer."state"
    FROM answered AS answer $joins
    $kept
)
SELECT
    * EXCLUDE (signature, state),
    (SELECT _dbclust_checksum(list($row)) FROM fitted) AS "checksum",
    "signature",
    "state"
FROM fitted
ORDER BY $ordering
