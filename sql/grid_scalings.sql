-- Each group's fitted transforms, for region_join.sql. A group that has lost them would match nothing.
scalings AS MATERIALIZED (
    SELECT $group_keys coalesce(any_value($held), $lost) AS scaling
    FROM stored
    WHERE $key IS NOT NULL OR $held IS NOT NULL
    GROUP BY $grouping
    HAVING count(*) > 0
),
