-- In a refit, a group with no usable row keeps its rows from the old model. So an empty night loses nothing.
UNION ALL (
    WITH old AS MATERIALIZED (SELECT $row AS stored, row_number() OVER () AS place FROM $model AS model)
    SELECT $keys stored.cluster, stored.size, stored.center, stored.method, $version, $signature, kept.state
    FROM (
        SELECT unnest(_dbclust_keep_groups(
            $request, coalesce(list(stored ORDER BY place ASC), []), (SELECT list(DISTINCT source_row) FROM answered)
        ), max_depth := 2)
        FROM old
    ) AS kept JOIN old USING (place)
)
