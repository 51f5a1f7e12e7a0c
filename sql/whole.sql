-- The answer of a function that takes all rows at once.
answer AS (SELECT unnest($udf(ticket, NULL), max_depth := 2) FROM blocks)
