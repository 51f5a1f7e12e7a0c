-- SQL decides which labels and keys are equal, and numbers the clusters in their order.
clusters AS MATERIALIZED (
    SELECT
        $keys,
        count(*) AS row_count,
        row_number() OVER (ORDER BY $cluster_order) - 1 AS cluster_no,
        dense_rank() OVER ($group_order) - 1 AS group_no,
        ($is_noise IS TRUE)::TINYINT AS is_noise
    FROM numbered WHERE $counted GROUP BY $keys
)
