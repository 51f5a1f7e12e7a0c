-- For pulled.sql, in place of an answer.
-- Run the function. Python holds the labels, and tells their ticket, the first `answer_no` and their count. That is
-- a list because a join that carries none holds nearly empty batches back, which would change the rows' order.
-- The condition makes it run even if no label is selected.
held AS MATERIALIZED (FROM (SELECT _dbclust_hold(ticket) AS held FROM blocks) WHERE len(held) > 0)
