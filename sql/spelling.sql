-- A text key as the model spells it. Types do not show a collation, but a constant that takes on the column's
-- does, and the optimizer folds the test: only a column that ignores case, accents or composition pays.
CASE
    WHEN coalesce(chr(233), $key) IN (chr(201), 'e', 'e' || chr(769))
    THEN coalesce(list_filter($spellings, lambda spelling: spelling = $key)[1], $key)
    ELSE $key
END
