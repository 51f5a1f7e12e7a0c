-- Copy one batch of labels to the rows where they differ. Only the label columns are written, so no index or key
-- is touched.
UPDATE $table AS __dbclust_target
SET $assignments
FROM (FROM $labels WHERE $in_batch) AS __dbclust_found
WHERE $row_key = __dbclust_found.$key AND ($differs)
