"""The Spark engine. PySpark is imported by nothing outside this package and `dbclust.spark`."""
