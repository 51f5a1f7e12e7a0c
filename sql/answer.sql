-- The steps from a source to a function's answer.
$numbered,

-- Tell Python what is coming, and get a ticket for this run of the statement.
opened AS MATERIALIZED (
    SELECT _dbclust_open($request, count(*), $text_samples) AS ticket FROM numbered
),

-- Stream the features. The UDF copies each batch to the places that its row numbers give, so the order of
-- batches does not matter. It returns nothing until the last batch, and then the whole answer as one list.
answer AS (
    SELECT unnest($udf((SELECT ticket FROM opened), row_no $inputs), max_depth := 2)
    FROM numbered $joins
)
