"""NumPy in, NumPy out. Nothing here knows of SQL, Arrow or Spark."""
