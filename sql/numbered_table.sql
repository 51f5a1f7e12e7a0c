-- numbered.sql for a stored table. Each scan in a statement finds the same rows in the same order, so nothing
-- need be copied: one step reads only the features, and the last reads the rest.
numbered AS NOT MATERIALIZED (
    SELECT *, row_number() OVER () - 1 AS row_no, rowid AS row_id FROM $table AS source($aliases)
)
