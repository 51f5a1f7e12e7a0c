"""k-means: `method` runs it, and the other modules look for a good start."""
