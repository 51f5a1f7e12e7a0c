-- Whether the source is a table in DuckDB's own storage. Only there has it a rowid under its full name.
-- For any other source, the same name falls through to a stand-in's struct, which holds text.
-- A table is scanned twice, so it must have no generated column that is volatile, as one with random() is.
-- TRY() does not bind over such a column, and json_serialize_plan() reports that without failing.
-- The trial also counts the rows. Where DuckDB knows that count without a scan, the plan shows it as a constant.
(
    SELECT struct_extract({'seen': true}, _dbclust_locate(
        CASE WHEN 'BIGINT' IN ($rowid_types) THEN json_serialize_plan($trial, optimize := true)::VARCHAR ELSE '' END
    ))
    FROM $table, $stand_ins WHERE false
)
