"""The grid as a stored table: `building` makes it, `searching` and `joining` are `region_query`, and `checking` is
`index :=`."""
