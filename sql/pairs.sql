-- answer.sql for a method that is given its distances. No feature is read.
$numbered,

opened AS MATERIALIZED (
    SELECT _dbclust_open(
        $request, count(*), $first_number, [], [], current_connection_id(), current_query_id()
    ) AS ticket
    FROM numbered
),

-- The user's query of pairs runs once, and its rows are not kept here.
given AS NOT MATERIALIZED (
    FROM (SELECT $pair_columns FROM $pairs AS pairs($aliases)) WHERE $is_whole
),
$ranking

-- Stream the rows' keys, and the pairs. A window on the ticket keeps a quick scan on one thread.
received AS MATERIALIZED (
    SELECT any_value(ticket) AS ticket
    FROM (
        SELECT ticket, _dbclust_receive($ticket, row_no, $row_inputs) AS block
        FROM opened CROSS JOIN $rows $joins
        UNION ALL
        SELECT ticket, _dbclust_receive(ticket, true, $pair_inputs)
        FROM (FROM opened WHERE ticket >= 0) CROSS JOIN $pair_rows
    )
    HAVING max(octet_length(block)) = 0
),

answer AS (SELECT unnest($udf(ticket, NULL), max_depth := 2) FROM received)
