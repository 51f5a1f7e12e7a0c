"""DBSCAN: `method` runs it, `steps` has its three steps, `walks` and `blocked` their kernels."""
