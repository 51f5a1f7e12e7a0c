-- In DuckDB: the labels, and those of the rows that were written while we computed. Equal rows get equal labels, so
-- one whose features are those of a row that we read takes that row's.
WITH late AS (FROM $late ANTI JOIN $labels USING ($key)),
twins AS (
    SELECT late.$key AS late_key, min(read.$key) AS twin_key
    FROM late $join $read AS read ON $same_features
    GROUP BY late_key
)
FROM $labels
UNION ALL
SELECT late_key, labels.* EXCLUDE ($key) FROM twins LEFT JOIN $labels AS labels ON labels.$key = twin_key
