"""The grid as a stored table: `building` makes it, `searching` is `region_query`, `checking` is `index :=`."""
