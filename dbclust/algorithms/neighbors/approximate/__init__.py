"""Most of the nearest neighbours of wide rows, in near-linear time."""
