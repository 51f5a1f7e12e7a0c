-- Every source row with its labels. The answer comes in row order, so a positional join pairs them without
-- a hash table. Each pair is checked: an answer carries its row's number or, for a stored table, the greatest
-- rowid that its row can have. That one also shows if the statement has deleted rows ahead of this scan.
WITH $steps
SELECT $columns
FROM (FROM numbered $ordering) AS numbered POSITIONAL JOIN answer
WHERE CASE
    WHEN numbered.$row_key $lines_up_with answer.answer_no THEN true
    -- When a LIMIT stops the scan early, the join still flushes the labels that are left.
    WHEN numbered.$row_key IS NULL THEN false
    ELSE $misaligned
END
