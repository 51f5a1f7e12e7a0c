-- The table that `dbclust warmup` calls every function on: blobs, and a column for each use.
CREATE OR REPLACE TEMP MACRO coordinate(step, axis) AS
    hash(hash(step % $blobs) // 1000 + axis) % 1000 / 250 + (hash(step, axis, 1) % 9973 + hash(step, axis, 2) % 9973) / 20000;
CREATE OR REPLACE TABLE t AS
SELECT
    $features,
    step::DOUBLE AS step,
    (step % 5)::INTEGER AS cluster,
    step % 4 / 2 AS copies,
    (step % 3)::VARCHAR || 'rd' AS part,
    (step // 10)::VARCHAR || 'th' AS few,
    CASE WHEN step % 11 > 0 THEN coordinate(step, 0) END AS gappy,
    ['a', 'b'][step % 2 + 1] AS word,
    [coordinate(step, 0), coordinate(step, 1)]::FLOAT[] AS embedding
FROM range($rows) AS steps(step)
