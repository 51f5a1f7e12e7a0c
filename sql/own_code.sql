-- A whole-number key as its group's code, with no join. NULL takes a number that was drawn at random.
CASE
    WHEN $key::BIGINT = -6917361425903748211
        THEN error('dbclust: partition_by cannot take the key -6917361425903748211. Cast the column to text.')
    ELSE coalesce($key::BIGINT, -6917361425903748211)
END
