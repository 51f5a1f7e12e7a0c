-- A point's coordinates. An empty geometry is a missing value.
CASE
    WHEN $x IS NOT NULL THEN $coordinates
    WHEN ST_AsText($geometry) NOT LIKE '%EMPTY' THEN error($message)
END
