"""The SQL plans. `dbclust.planning.templates` fills in their `$names`."""
