-- A number for each distinct key. SQL decides what is equal, so any type and any collation will do.
JOIN (SELECT $keys, $code AS code FROM numbered GROUP BY $grouping) AS $name ON $same_keys
