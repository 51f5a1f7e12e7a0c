-- For answer.sql, where only the scan shows that the rows are few. They then go in one list, as in gathered.sql.
-- The UDF hands the ticket on, since DuckDB would drop a call whose result no later step reads.
UNION ALL
SELECT _dbclust_receive_all(any_value(ticket), list($row)), '1'::BLOB
FROM (FROM opened WHERE is_small) CROSS JOIN numbered
HAVING count(*) > 0
