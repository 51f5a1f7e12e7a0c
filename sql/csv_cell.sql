-- The type that holds a CSV cell with no loss, as a bit: 1 BIGINT, 2 HUGEINT, 4 DOUBLE, 8 VARCHAR.
CASE
    WHEN $cell IS NULL THEN 0
    $quick
    WHEN system.main.regexp_full_match($cell, $whole) THEN CASE
        WHEN TRY_CAST($digits AS BIGINT) IS NOT NULL THEN 1
        WHEN TRY_CAST($digits AS HUGEINT) IS NOT NULL THEN 2
        ELSE 4
    END
    WHEN system.main.regexp_full_match($cell, $real) THEN 4
    ELSE 8
END
