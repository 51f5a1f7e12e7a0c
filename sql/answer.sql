-- The steps from a source to a function's answer.
$numbered,

-- Tell Python how many rows are coming and how wide they are, and get a ticket for this run of the statement.
-- Here it decides whether they fit the memory budget.
opened AS MATERIALIZED (
    SELECT _dbclust_open(
        $request, count(*), $first_number, [$widths], $text_samples,
        current_connection_id(), current_query_id()
    ) AS ticket, $is_small AS is_small
    FROM numbered
),

-- Stream the features. Rows that fit stay in Python, each batch copied to the places that its row numbers
-- give, and a block of one byte stands for them all. Otherwise they come back packed into blocks of some
-- kilobytes, which DuckDB can spill.
-- Materialized, because inside a positional join the optimizer cannot tell which side of a join is small.
blocks AS MATERIALIZED (
    FROM (
        -- A window on the ticket keeps this on one thread: several would spend longer handing over the GIL
        -- than copying. After a join there is none, since DuckDB would then copy all rows into the window.
        -- With it goes an offset, which makes the order count: DuckDB would let large batches overtake small ones.
        SELECT ticket, _dbclust_receive($ticket, row_no $inputs) AS block
        FROM (FROM opened WHERE NOT is_small) CROSS JOIN (FROM numbered $offset) $joins
    )
    WHERE block <> ''
    $or_gathered
),

-- Run the function. Its answer comes back in lists, in order.
$answer
