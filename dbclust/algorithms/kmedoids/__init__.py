"""k-medoids: `method` runs it, `swaps` chooses in a sample, and `refinement` among all rows."""
