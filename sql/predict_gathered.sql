-- The steps of labels.sql for a prediction on a small stored table. As in gathered.sql, its rows go in one list.
$numbered,
$loaded,
answer AS (
    SELECT unnest($udf((SELECT ticket FROM loaded), $first_number, list($row)), max_depth := 2)
    FROM numbered
    HAVING count(*) > 0
)
