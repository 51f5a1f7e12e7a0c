-- Every source row with the label that a model gives it. Nothing here waits for the end of the source, or
-- holds its rows, so each label stays with its row and the rows stay in order.
WITH $loaded
SELECT $columns
FROM (
    SELECT *, $udf((SELECT ticket FROM loaded), $inputs) AS answer
    FROM (
        -- The offset makes the order count. Without it, the join with the ticket holds nearly empty batches back.
        (FROM $source AS source($aliases) OFFSET 0)
        -- No rows, which the optimizer takes for many. A source that it took for one row, as it does an unnest,
        -- would be held in memory, and the ticket streamed past it.
        UNION ALL BY NAME SELECT NULL AS c0 FROM range(100) WHERE range::VARCHAR LIKE '%-%'
    )
) AS numbered
