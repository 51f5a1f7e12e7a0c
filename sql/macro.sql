-- What the user calls. DuckDB folds the planner while it binds the statement, and binds the SQL that it
-- returns in its place, so that SQL sees whatever the caller sees.
CREATE OR REPLACE $scope MACRO $name($parameters) AS TABLE
FROM query(_dbclust_bind(to_json({
    'function': $function,
    'arguments': {$arguments},
    'settings': {
        'registration': $registration,
        'database': $database,
        'threads': current_setting('threads'),
        'memory_limit': current_setting('memory_limit'),
        'preserve_insertion_order': current_setting('preserve_insertion_order')
    }
})::VARCHAR));
COMMENT ON MACRO TABLE $name IS $summary
