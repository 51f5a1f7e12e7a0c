-- Every source row with its labels. The answer comes in row order, so a positional join pairs them without
-- a hash table. Each pair is checked: a label can never land on another row.
WITH $steps
SELECT $columns
FROM (FROM numbered $ordering) AS numbered POSITIONAL JOIN answer
WHERE CASE
    WHEN numbered.row_no = answer.answer_no THEN true
    -- When a LIMIT stops the scan early, the join still flushes the labels that are left.
    WHEN numbered.row_no IS NULL THEN false
    ELSE error('dbclust: the labels did not line up with their rows. This is a bug: please report it.')
END
