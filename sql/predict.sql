-- Every source row with the label that a model gives it. Nothing here waits for the end of the source, or
-- holds its rows, so each label stays with its row and the rows stay in order.
WITH model AS MATERIALIZED (FROM $model),
loaded AS MATERIALIZED (
    -- Check the model, and get a ticket under which Python holds it.
    SELECT model_rows, _dbclust_load_model($request, NULL::BIGINT, model_rows) AS ticket
    FROM (SELECT coalesce(list($row), []) AS model_rows FROM model)
)
SELECT $columns
FROM (
    SELECT
        numbered.*,
        -- A reader may stop, or pause for hours, and nothing tells a UDF which. So Python lets go of an idle
        -- model. The answer is then NULL, and the model is sent again, with one row of the batch.
        coalesce(
            _dbclust_predict(ticket, $inputs),
            _dbclust_predict(
                _dbclust_load_model($request, ticket, CASE WHEN _dbclust_is_first(ticket) THEN model_rows END),
                $inputs
            )
        ) AS answer
    FROM (SELECT * $keys FROM $source AS source($aliases)) AS numbered CROSS JOIN (FROM loaded LIMIT 1)
) AS numbered
