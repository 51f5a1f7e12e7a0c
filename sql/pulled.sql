-- labels.sql for a stored table with wide rows that is known to fit in memory. A positional join keeps all that
-- follows it on one thread, such as writing a table or a file. Here each thread asks for its own rows' labels.
WITH $steps
SELECT $columns
FROM (
    SELECT *, $udf(
        held[1], CASE WHEN row_id <= held[2] + row_no AND row_no < held[3] THEN row_no ELSE $misaligned END
    ) AS answer
    -- Past any positional join, the optimizer expects no rows. So a DELETE or MERGE reads the whole call before it
    -- changes the table, as it does with labels.sql.
    FROM numbered CROSS JOIN (FROM held POSITIONAL JOIN (SELECT true AS is_held))
) AS numbered
