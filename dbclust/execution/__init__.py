"""Running a checked call on rows, in memory or out of core. No engine is needed."""
