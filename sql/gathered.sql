-- answer.sql for a table that is known to be small as the statement is bound. Its features go to Python in one
-- list, with the call that opens the inbox. That saves a scan, a call for each batch, and the binding of all
-- that a large table needs.
$numbered,

blocks AS MATERIALIZED (
    SELECT _dbclust_open(
        $request, count(*), $first_number, [$widths], $text_samples,
        current_connection_id(), current_query_id(), list($row)
    ) AS ticket
    FROM numbered $joins
    HAVING count(*) > 0
),

$answer
