-- In a refit, a group with no usable row keeps its rows from the old model. So an empty night loses nothing.
UNION ALL
SELECT $keys stored.cluster, stored.size, stored.center, stored.method, $version, $signature, state, old_group
FROM old_rows
WHERE is_kept
