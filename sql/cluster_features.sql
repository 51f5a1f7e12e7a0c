-- What names and types say of each column, unless the rows say more.
WITH $steps,
described (place, name, type, used, reason) AS (VALUES $columns),
counted AS (SELECT count(*) AS row_count, [$value_counts] AS value_counts FROM numbered)
SELECT
    described.name AS column_name,
    described.type AS column_type,
    described.used,
    coalesce(answer.reason, described.reason) AS reason,
    coalesce(answer.missing_rows, row_count - value_counts[place + 1]) AS missing_rows,
    answer.variance_share,
    answer.preparation
FROM counted, described LEFT JOIN answer ON answer.answer_no = place
ORDER BY place ASC
