-- Every source row with the label that a model gives it. Nothing here waits for the end of the source, or
-- holds its rows, so each label stays with its row and the rows stay in order.
WITH model AS MATERIALIZED (FROM $model),

-- Check the model, and get a ticket under which Python holds it. The model itself cannot go along with the
-- rows: DuckDB would copy it for every batch.
loaded AS MATERIALIZED (SELECT _dbclust_load_model($request, coalesce(list($row), [])) AS ticket FROM model)

SELECT $columns
FROM (
    SELECT *, _dbclust_predict((SELECT ticket FROM loaded), $inputs) AS answer FROM $source AS source($aliases)
) AS numbered
