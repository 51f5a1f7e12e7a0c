-- A text column's position if its collation overlooks case, accents or how they are composed, or else -1.
(SELECT CASE WHEN probe IN (chr(193), 'a', 'a' || chr(769)) THEN $position ELSE -1 END
FROM (SELECT $column AS probe FROM numbered WHERE false UNION ALL SELECT chr(225)))
