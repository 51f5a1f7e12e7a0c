-- The rows of a grid index within a radius of a point.
WITH stored AS NOT MATERIALIZED (FROM $index AS stored($aliases)),
-- Under scaling, where the point lies in each group's units.
$targets
-- The index is in cell order, so this reads only the blocks that hold these cells.
nearby AS NOT MATERIALIZED (FROM stored WHERE $in_nearby_cells)
SELECT $columns FROM (SELECT *, $reduced AS reduced FROM $embedded) WHERE reduced <= $limit
