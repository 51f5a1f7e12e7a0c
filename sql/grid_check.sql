-- Whether a grid index still holds the source's rows, in any order. Both sides are hashed here and now, so any
-- hash will do. That takes a fifth of the time of the stored fingerprint, which only tells which side has changed.
mismatch AS MATERIALIZED (
    FROM (
        SELECT sum(hash(hash($described))) AS digest, min(stamp) AS stamp, max(stamp) AS last_stamp
        FROM (SELECT $stored_columns, stored.$stored_fingerprint AS stamp FROM $index AS stored($aliases))
    )
    WHERE digest IS DISTINCT FROM (SELECT sum(hash(hash($described))) FROM numbered)
),

-- With no mismatch to join, the source is not read again.
checked AS MATERIALIZED (
    SELECT count(*) = 0 AS is_current
    FROM mismatch
    WHERE CASE
        WHEN stamp <> last_stamp OR TRY_CAST(stamp AS UUID) = ($fingerprint) THEN error($damaged)
        ELSE error($stale)
    END
)
