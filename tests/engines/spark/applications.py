"""One Spark application at a time, in one JVM, on the loopback address alone."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

LOCAL, CLUSTER = "local[2,2]", "local-cluster[2,1,1024]"  # two threads, and two attempts at a task

# A test's JVM never runs long enough to gain from the optimizing compiler.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xss4m"
SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
}
QUICK_SETTINGS = {
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.executor.extraJavaOptions": QUICK_JVM,
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.session.timeZone": "America/New_York",
    "spark.sql.ui.explainMode": "simple",
    "spark.locality.wait": "0",
    "spark.python.daemon.module": "tests.engines.spark.daemon",
    "spark.executorEnv.PYTHONPATH": str(Path(__file__).parents[3]),
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}


def what_is_missing():
    """Why Spark cannot start here, or None."""
    if find_spec("pyspark") is None:
        return "PySpark is not installed"
    java = shutil.which("java", path=f"{home}/bin" if (home := os.environ.get("JAVA_HOME")) else None)
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', banner)
    return None if version and int(version[1]) >= 17 else "Spark needs Java 17 or later"


def start(master, settings):
    """The running application if it has that master, or else a new one in its place."""
    from pyspark.sql import SparkSession

    if (running := SparkSession.getActiveSession()) is not None:
        if running.sparkContext.master == master:
            return running
        running.stop()
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    return SparkSession.builder.master(master).config(map=SETTINGS | settings).getOrCreate()


def stop():
    """The JVM too, which would otherwise stay until Python exits."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    if (running := SparkSession.getActiveSession()) is not None:
        running.stop()
    if (gateway := SparkContext._gateway) is not None:
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait(30)
        SparkContext._gateway = SparkContext._jvm = None
