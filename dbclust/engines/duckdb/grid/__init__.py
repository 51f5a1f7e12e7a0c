"""The grid as a stored table: `building` makes it, `searching` is `region_query`, `feeding` is `index :=`."""
