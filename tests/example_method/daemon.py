"""Starts Spark's workers with the example declared, as it would be in a package installed on them."""

from importlib import import_module

from pyspark.daemon import manager

if __name__ == "__main__":
    import_module("tests.example_method.use")
    manager()
