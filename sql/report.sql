-- A function's own table, with the columns of the groups and rows that it points to.
WITH $steps
SELECT $columns FROM answer $joins ORDER BY answer.answer_no
