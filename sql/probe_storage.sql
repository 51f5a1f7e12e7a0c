-- Whether the source is a table in DuckDB's own storage. Only there has it a rowid under its full name.
-- For any other source, the same name falls through to a stand-in's struct, which holds text.
(SELECT struct_extract({'seen': true}, _dbclust_locate([$rowid_types])) FROM $table, $stand_ins)
