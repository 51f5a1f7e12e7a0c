-- Every source row with its labels. They came back in runs, each for neighbouring rows of one page, as an array for
-- each column. So the table is read in order, a run at a time, which is far quicker than a join on single rows.
-- A row is found by its ctid, under the snapshot that read its features.
SELECT $columns
FROM (
    -- The offset has each array unpacked once, and not for each row.
    SELECT
        format('(%s,%s)', first_key >> 16, first_key & 65535)::tid AS first_row,
        format('(%s,%s)', last_key >> 16, last_key & 65535)::tid AS last_row,
        (first_key & 255)::int - 1 AS skipped,
        $arrays
    FROM $runs AS runs OFFSET 0
) AS run, LATERAL (
    SELECT get_byte(tidsend(source.ctid), 5) - run.skipped AS place $source_columns
    FROM $table AS source
    WHERE source.ctid BETWEEN run.first_row AND run.last_row OFFSET 0
) AS found
-- It cuts nothing off, and tells the planner how many rows there are.
LIMIT $count
