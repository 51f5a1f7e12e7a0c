-- Keys that are no whole numbers go as their ranks. Text goes only where a refusal will show it.
ranked AS MATERIALIZED (
    SELECT
        $kept,
        $key AS row_key,
        CASE WHEN row_key IS NOT NULL THEN row_number() OVER by_key END AS key_code,
        CASE WHEN row_key = lag(row_key) OVER by_key THEN row_key::VARCHAR END AS repeated
    FROM numbered WINDOW by_key AS (ORDER BY $key ASC NULLS LAST)
),
known AS NOT MATERIALIZED (SELECT row_key, key_code FROM ranked WHERE repeated IS NULL),
coded AS NOT MATERIALIZED (
    SELECT
        given.*,
        coalesce(firsts.key_code, 0) AS first_code,
        coalesce(seconds.key_code, 0) AS second_code,
        first_code = 0 OR second_code = 0 OR $has_bad_value AS is_at_fault
    FROM given
    LEFT JOIN known AS firsts ON first_key = firsts.row_key
    LEFT JOIN known AS seconds ON second_key = seconds.row_key
),
