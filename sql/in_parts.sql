-- The answer of a function that gives it a part at a time, so that neither Python nor one vector holds it all.
answer AS (
    WITH RECURSIVE parts AS (
        SELECT ticket, unnest($udf(ticket, NULL), max_depth := 2) FROM blocks
        UNION ALL
        SELECT ticket, unnest($udf(ticket, NULL), max_depth := 2) FROM parts WHERE asks_for_more
    )
    FROM parts
)
