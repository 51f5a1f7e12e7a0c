-- The answer of a function that can work on a block at a time. The one-byte block of a table that fits in
-- memory starts no round, and falls through to the last step.

-- A round summarizes every block under the present state, and the merged summaries give the next state. For
-- k-means, the state is the centres, and a summary is the sum of the rows nearest to each. For BIRCH, the
-- state is the CF tree, and a summary is what the rows add to its entries. Earlier rounds check, scale and
-- sample the rows, and the last numbers the clusters. Python holds the state under the ticket.
finished AS MATERIALIZED (
    WITH RECURSIVE rounds (run, round) AS (
        SELECT ticket, 1 FROM (FROM blocks LIMIT 1) WHERE octet_length(block) > 1
        UNION ALL
        SELECT any_value(run), any_value(round) + 1
        FROM blocks CROSS JOIN rounds
        HAVING CASE WHEN count(_dbclust_summarize(run, block)) > 0 THEN _dbclust_advance(any_value(run)) END
    )
    SELECT count(*) AS round_count FROM rounds
),

$labels
