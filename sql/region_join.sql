-- Each of some points with each row of a grid index within a radius of it. Two tables are joined on their cells,
-- which are cut anew to suit the radius. A row lies in one cell, so no pair is found twice.
WITH stored AS NOT MATERIALIZED (FROM $index AS stored($aliases)),
given AS (FROM $points AS given($point_aliases)),
$scalings
-- The points in the index's units.
targets AS MATERIALIZED (SELECT $target_columns FROM $given WHERE $is_whole),
-- Each point once for every cell that its radius reaches.
reached AS (FROM $reached),
-- The index is in cell order, so this passes over the blocks on either side of all the points.
nearby AS NOT MATERIALIZED (FROM stored WHERE $in_nearby_cells)
SELECT $columns
FROM (SELECT *, $reduced AS reduced FROM $embedded JOIN reached ON $same_cell)
WHERE reduced <= $limit
