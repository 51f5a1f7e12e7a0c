-- A function's own table, with the columns of the groups and rows that it points to. Groups come in the
-- order of their keys, whatever the order of the source.
WITH $steps
SELECT $columns FROM answer $joins ORDER BY $groups answer.answer_no ASC
