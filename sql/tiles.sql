-- Sorting brings each tile's pieces together, and a tile is clustered when its last piece arrives. A tile is a
-- batch of whole groups, or a part of space with a halo around it. The window keeps it to one tile at a time.
worked AS MATERIALIZED (
    SELECT ticket, unnest(_dbclust_work(first_value(ticket) OVER (), piece)) AS piece
    FROM (FROM routed ORDER BY piece.key ASC, piece.place ASC)
),
