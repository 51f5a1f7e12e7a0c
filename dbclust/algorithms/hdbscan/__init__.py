"""HDBSCAN: `method` runs it, `condensed_tree` picks the clusters, and `significance` drops those of chance."""
