-- A Parquet file's rows, which DuckDB counts from its footer: see probe_storage.sql.
struct_extract({'seen': true}, _dbclust_note_count(json_serialize_plan($trial, optimize := true)::VARCHAR))
