-- Copy the labels to the rows where they differ. A key names one version of a row, so it matches no row that
-- another transaction has changed since, or has put in its place.
UPDATE $table AS target
SET $assignments
FROM $labels AS found
WHERE target.ctid = found.place::tid AND $key = found.key AND ($differs)
