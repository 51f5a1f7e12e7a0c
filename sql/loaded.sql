model AS MATERIALIZED (FROM $model),

-- Check the model, and get a ticket under which Python holds it. The model itself cannot go along with the
-- rows: DuckDB would copy it for every batch.
loaded AS MATERIALIZED (
    SELECT _dbclust_load_model($request, coalesce(list($row), []), current_connection_id(), current_query_id()) AS ticket
    FROM model
)
