-- A report on all columns of labelled rows, which takes a few scans of them and holds none that it cannot afford.
WITH $numbered,

$clusters,

-- A type does not tell its collation, so each text column is asked whether it takes different texts for equal.
opened AS MATERIALIZED (
    SELECT _dbclust_open(
        $request, coalesce(sum(row_count), 0)::BIGINT, 0, $collated, [],
        current_connection_id(), current_query_id()
    ) AS ticket
    FROM clusters
),

-- Each round streams the rows to Python, which then says whether it needs another.
finished AS MATERIALIZED (
    WITH RECURSIVE rounds (run, round) AS (
        SELECT ticket, 1 FROM opened WHERE ticket >= 0
        UNION ALL
        SELECT any_value(run), any_value(round) + 1
        FROM numbered JOIN clusters ON $same_keys CROSS JOIN rounds
        HAVING CASE
            WHEN count(_dbclust_receive(run, cluster_no, group_no, is_noise, $inputs)) > 0
            THEN _dbclust_advance(any_value(run))
        END
    )
    SELECT any_value(run) AS ticket FROM rounds HAVING count(*) > 0
),
answer AS MATERIALIZED (SELECT unnest($udf(ticket, NULL), max_depth := 2) FROM finished)

SELECT $columns FROM answer JOIN clusters AS group_row ON group_row.cluster_no = answer.group_row
ORDER BY answer.answer_no ASC
