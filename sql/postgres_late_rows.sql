-- In DuckDB: labels for the rows that were written while we computed. Equal rows get equal labels, so one whose
-- features are those of a row that we read takes that row's.
WITH late AS (FROM $late ANTI JOIN $labels USING ($key)),
twins AS (SELECT $features, min($key) AS __dbclust_twin FROM $read AS read SEMI JOIN late ON $same_features GROUP BY ALL)
SELECT late.$key, labels.* EXCLUDE ($key)
FROM late $join twins AS read ON $same_features LEFT JOIN $labels AS labels ON labels.$key = __dbclust_twin
