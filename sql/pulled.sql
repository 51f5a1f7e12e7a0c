-- labels.sql for a stored table with wide rows that is known to fit in memory. A positional join keeps all that
-- follows it on one thread, such as writing a table or a file. Here each thread asks for its own rows' labels.
WITH $steps
SELECT $columns
FROM (
    SELECT *, $udf(
        held[1], CASE WHEN row_id <= held[2] + row_no AND row_no < held[3] THEN row_no ELSE $misaligned END
    ) AS answer
    FROM numbered CROSS JOIN (SELECT any_value(held) AS held FROM held)
) AS numbered
