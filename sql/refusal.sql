-- What stands for each call of a UDF in a plan. An exception would reach the user behind DuckDB's own words.
-- So a UDF that refuses returns NULL, and the next step on its thread fetches the message for error().
coalesce(udf_call, error(_dbclust_refusal()))
