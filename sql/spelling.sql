-- A text key as the model spells it. Types do not show a collation, but a constant takes on that of a column
-- beside it, and the optimizer folds the test. So only a column that ignores case, accents or composition pays.
CASE WHEN coalesce(chr(233), $key) IN $variants THEN coalesce(
    list_filter(
        (
            SELECT list(DISTINCT model.$stored::VARCHAR) FROM model
            WHERE coalesce(chr(233), (SELECT $name FROM $source WHERE false)) IN $variants
        ),
        lambda spelling: spelling = $key
    )[1],
    $key
) ELSE $key END
