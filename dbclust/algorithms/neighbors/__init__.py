"""Ways to find the points near a point: a k-d tree, a grid, and blocked matrix products."""
