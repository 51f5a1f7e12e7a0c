"""Spark's worker daemon, less two chores that are nine tenths of a small task.

Between tasks it rereads the index of each of PySpark's archives, and collects garbage among all of Numba's objects.
"""

import gc
import runpy
import zipimport

if __name__ == "__main__":
    zipimport.zipimporter.invalidate_caches = lambda importer: None
    gc.collect = lambda generation=2: 0
    runpy.run_module("pyspark.daemon", run_name="__main__", alter_sys=True)
