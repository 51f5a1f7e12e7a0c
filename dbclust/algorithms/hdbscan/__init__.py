"""HDBSCAN: `method` runs it, and `condensed_tree` picks the clusters."""
