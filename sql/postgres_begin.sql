-- The server's version, whether it can take rows into a temporary table, and the settings of our transaction.
SELECT
    current_setting('server_version_num')::int / 10000,
    has_database_privilege(current_database(), 'TEMP') AND NOT current_setting('transaction_read_only')::boolean,
    set_config('lock_timeout', coalesce(nullif(current_setting('lock_timeout'), '0'), '30s'), true),
    set_config('client_encoding', 'UTF8', true),
    set_config('client_min_messages', 'warning', true),
    set_config('enable_tidscan', 'on', true),
    -- Below this, a float loses digits on its way through text.
    set_config('extra_float_digits', '1', true)
