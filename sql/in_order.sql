-- Label each block under the last state. The blocks are in source order, so the labels are too, and nothing
-- need be sorted or spilled again. The first arm has no rows: it only makes the second wait for the rounds.
answer AS (
    SELECT unnest($udf(ticket, {'key': NULL, 'place': NULL, 'bytes': block}), max_depth := 2)
    FROM (SELECT NULL AS ticket, NULL AS block FROM finished WHERE round_count < 0 UNION ALL FROM blocks)
)
