-- The model that a refit replaces. Python numbers its groups, and says which of them have no usable row now.
old AS MATERIALIZED (SELECT $row AS stored, $own AS own, row_number() OVER () AS place FROM $model AS model),
old_rows AS MATERIALIZED (
    FROM (
        SELECT unnest(_dbclust_keep_groups(
            $request, coalesce(list(stored ORDER BY place ASC), []), (SELECT list(DISTINCT source_row) FROM answered)
        ), max_depth := 2)
        FROM old
    ) JOIN old USING (place)
),
