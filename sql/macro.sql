-- What the user calls. DuckDB folds the planner while it binds the statement, and binds the SQL that it
-- returns in its place, so that SQL sees whatever the caller sees. The planner cannot rewrite this statement, so
-- here the built-ins have their full names.
CREATE OR REPLACE $scope MACRO $name($parameters) AS TABLE
FROM system.main.query(_dbclust_bind(system.main.to_json(system.main.struct_pack(
    "function" := $function,
    "arguments" := system.main.struct_pack($arguments),
    "settings" := system.main.struct_pack(
        "registration" := $registration,
        "database" := $database,
        "threads" := system.main.current_setting('threads'),
        "memory_limit" := system.main.current_setting('memory_limit'),
        "enable_external_access" := system.main.current_setting('enable_external_access'),
        "preserve_insertion_order" := system.main.current_setting('preserve_insertion_order')
    )
))::VARCHAR));
COMMENT ON MACRO TABLE $name IS $summary
