-- Each group's key, beside the code that codes.sql gives it.
(SELECT list($group) FROM (SELECT $keys, min(row_no) AS code FROM numbered GROUP BY $keys))
