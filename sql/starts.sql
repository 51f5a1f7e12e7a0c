-- The request of a refit, with the stored model's centres for each group of the source written into it.
(
    WITH model AS MATERIALIZED (FROM $model)
    SELECT _dbclust_add_starts($request, coalesce(list($row), []), $groups) FROM model
)
