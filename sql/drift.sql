-- How far rows have moved from a model's own. They stream through a prediction, and only totals are held.
WITH tallies AS MATERIALIZED (
    SELECT $keys $tallies, any_value(ticket) AS ticket, $part AS part
    FROM ($prediction)
    GROUP BY $keys $tallied_by
),
report AS (
    SELECT unnest(_dbclust_drift(any_value(ticket), list($tally ORDER BY part ASC)), max_depth := 2)
    FROM tallies
    HAVING count(*) > 0
)
SELECT $columns
FROM report JOIN (SELECT DISTINCT $keys part FROM tallies) USING (part)
ORDER BY part ASC, report.cluster ASC NULLS LAST
