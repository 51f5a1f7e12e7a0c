-- answer.sql for a method that is given its distances. No feature is read.
$numbered,

opened AS MATERIALIZED (
    SELECT _dbclust_open(
        $request, count(*), $first_number, [], [], current_connection_id(), current_query_id()
    ) AS ticket
    FROM numbered
),

-- The user's query of pairs runs once. It is stopped as soon as there are too many to hold.
given AS NOT MATERIALIZED (
    FROM (SELECT $pair_columns FROM $pairs AS pairs($aliases)) WHERE $is_whole LIMIT ($too_many)
),
$ranking

-- Send the rows' keys in one list, and the pairs in another. For so few columns that is quicker than a stream.
received AS MATERIALIZED (
    SELECT any_value(ticket) AS ticket
    FROM (
        SELECT any_value(ticket) AS ticket, _dbclust_receive(any_value(ticket), false, $row_lists) AS block
        FROM opened CROSS JOIN $rows $joins
        HAVING count(*) > 0
        UNION ALL
        SELECT any_value(ticket), _dbclust_receive(any_value(ticket), true, $pair_lists)
        FROM (FROM opened WHERE ticket >= 0) CROSS JOIN $pair_rows
        HAVING count(*) > 0
    )
    HAVING max(octet_length(block)) = 0
),

answer AS (SELECT unnest($udf(ticket, NULL), max_depth := 2) FROM received)
