"""DBSCAN: `method` runs it, `steps` has its three steps, `walks` and `tiles` their kernels."""
