-- cluster_terms runs wholly in SQL, so all of its steps can spill.
WITH $numbered,
$clusters,
labelled AS NOT MATERIALIZED (
    -- As bytes, a text sheds its collation.
    SELECT cluster_no, group_no, is_noise, $weight AS weight, decode(encode(numbered.$text::VARCHAR)) AS body
    FROM numbered JOIN clusters ON $same_keys
),
$steps
SELECT $columns FROM answer JOIN clusters AS group_row ON group_row.cluster_no = answer.cluster_no
ORDER BY answer.cluster_no ASC
