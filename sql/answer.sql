-- The steps from a source to a function's answer.
$numbered,

-- Tell Python how many rows are coming, and get a ticket for this run of the statement.
opened AS MATERIALIZED (
    SELECT _dbclust_open($request, count(*), $text_samples) AS ticket FROM numbered
),

-- Stream the features. Each batch is copied to the places that its row numbers give, so the order of the
-- batches does not matter. Packing the rows with list() would copy them several times more.
-- Materialized, because inside a positional join the optimizer cannot tell which side of a join is small.
sent AS MATERIALIZED (
    SELECT any_value(ticket) AS ticket, count(receipt) AS row_count
    FROM (
        -- The window keeps this on one thread: several would spend longer handing over the GIL than copying.
        SELECT ticket, _dbclust_receive(first_value(ticket) OVER (), row_no $inputs) AS receipt
        FROM opened CROSS JOIN numbered $joins
    )
),

-- Run the function. Its whole answer comes back as one list.
answer AS (
    SELECT unnest($udf(ticket, row_count), max_depth := 2) FROM sent WHERE row_count > 0
)
