"""One Spark application at a time, in one JVM, on the loopback address alone.

It has a classic session, and serves Spark Connect too, so that a second kind of session costs no second JVM.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

CLASSIC, CONNECT = KINDS = "classic", "connect"
LOCAL, CLUSTER = "local[2,2]", "local-cluster[2,1,1024]"  # two threads, and two attempts at a task

# A test's JVM never runs long enough to gain from the optimizing compiler.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xss4m"
SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.connect.grpc.binding.port": "0",
}
QUICK_SETTINGS = {
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.executor.extraJavaOptions": QUICK_JVM,
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.session.timeZone": "America/New_York",
    "spark.sql.ui.explainMode": "simple",
    "spark.locality.wait": "0",
    "spark.shuffle.io.maxRetries": "0",
    "spark.python.daemon.module": "tests.engines.spark.daemon",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}


# By this, pyspark.sql.functions makes the columns of a Connect session.
_CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"

_sessions = {}


def what_is_missing():
    """Why Spark cannot start here, or None."""
    if find_spec("pyspark") is None:
        return "PySpark is not installed"
    java = shutil.which("java", path=f"{home}/bin" if (home := os.environ.get("JAVA_HOME")) else None)
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', banner)
    return None if version and int(version[1]) >= 17 else "Spark needs Java 17 or later"


def start(master, settings, kind=CLASSIC):
    """A session of the running application if it has that master, or else of a new one in its place."""
    from pyspark.sql import SparkSession

    os.environ.pop(_CONNECT_MODE, None)
    if _sessions and context().master != master:
        _stop_sessions()
    if not _sessions:
        # Connect's workers get the JVM's environment, and not spark.executorEnv.
        path = os.pathsep.join(filter(None, [str(Path(__file__).parents[3]), os.environ.get("PYTHONPATH")]))
        with mock.patch.dict(
            os.environ, SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, PYTHONPATH=path
        ):
            builder = SparkSession.builder.master(master).config(map=SETTINGS | settings)
            _sessions[CLASSIC] = builder.getOrCreate()
    if kind == CONNECT:
        if CONNECT not in _sessions:
            _sessions[CONNECT] = new_client()
        os.environ[_CONNECT_MODE] = "1"
    return _sessions[kind]


def context():
    """The application's own, whatever session is in use."""
    return _sessions[CLASSIC].sparkContext


def address():
    service = getattr(context()._jvm.org.apache.spark.sql.connect.service, "SparkConnectService$")
    return f"sc://127.0.0.1:{getattr(service, 'MODULE$').localPort()}"


def new_client():
    from pyspark.sql.connect.session import SparkSession

    return SparkSession.builder.remote(address()).create()


def stop():
    """The JVM too, which would otherwise stay until Python exits."""
    from pyspark import SparkContext

    _stop_sessions()
    if (gateway := SparkContext._gateway) is not None:
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait(30)
        SparkContext._gateway = SparkContext._jvm = None


def _stop_sessions():
    while _sessions:
        _sessions.popitem()[1].stop()
        os.environ.pop(_CONNECT_MODE, None)
