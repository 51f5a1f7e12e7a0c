"""k-means under limits on the sizes and radii of its clusters."""
