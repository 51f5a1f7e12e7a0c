-- Label each block under the last state. Rows whose labels depend on other rows are sent to a tile instead.
-- Either way a piece comes out: some bytes, the key that they go to, and their place among that key's bytes.
routed AS MATERIALIZED (
    SELECT ticket, unnest(_dbclust_route(ticket, block, round_count)) AS piece FROM blocks CROSS JOIN finished
),
$tiles

-- The key of a label is the stretch of the source that its row lies in, so sorting restores the source's order.
answer AS (
    SELECT unnest($udf(ticket, piece), max_depth := 2)
    FROM (FROM $pieces ORDER BY piece.key ASC, piece.place ASC)
)
