-- The answer of a function that can work on a block at a time. The empty block of a table that fits in
-- memory starts no round, and falls through to the last step.

-- A round summarizes every block under the present state, and the merged summaries give the next state. For
-- k-means, the state is the centres, and a summary is the sum of the rows nearest to each. For BIRCH, the
-- state is the CF tree, and a summary is what the rows add to its entries. Earlier rounds check, scale and
-- sample the rows, and the last numbers the clusters. Python holds the state under the ticket.
finished AS MATERIALIZED (
    WITH RECURSIVE rounds (run, round) AS (
        SELECT ticket, 1 FROM (FROM blocks LIMIT 1) WHERE block <> ''
        UNION ALL
        SELECT any_value(run), any_value(round) + 1
        FROM blocks CROSS JOIN rounds
        HAVING CASE WHEN count(_dbclust_summarize(run, block)) > 0 THEN _dbclust_advance(any_value(run)) END
    )
    SELECT count(*) AS round_count FROM rounds
),

-- Label each block under the last state. Rows whose labels depend on other rows are sent to a tile instead.
-- Either way a piece comes out: some bytes, the key that they go to, and their place among that key's bytes.
routed AS MATERIALIZED (
    SELECT ticket, unnest(_dbclust_route(ticket, block, round_count)) AS piece FROM blocks CROSS JOIN finished
),
$tiles

-- The key of a label is the stretch of the source that its row lies in, so sorting restores the source's order.
answer AS (
    SELECT unnest($udf(ticket, piece), max_depth := 2) FROM (FROM $pieces ORDER BY piece.key, piece.place)
)
