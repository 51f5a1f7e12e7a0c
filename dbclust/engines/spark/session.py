"""What a call asks of its session, in ways that a classic session and Spark Connect both answer."""

import re
import weakref
from collections.abc import Mapping
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession, is_remote
from pyspark.sql import functions as sql

from dbclust.runtime.errors import ArgumentError

MEMORY_SETTING = "spark.dbclust.taskMemory"

_DEFAULT_MEMORY = "1g"
# Databricks' serverless compute hides its settings, and gives a Python worker 1 GB in all.
_SERVERLESS_MEMORY = "512m"
_SIZE = re.compile(r"(\d+)([kmgtp]?)i?b?")
_MOST_CORES = 1 << 16


def task_memory(spark: SparkSession) -> int:
    size = _setting(spark, MEMORY_SETTING, _DEFAULT_MEMORY) or _SERVERLESS_MEMORY
    if not (found := _SIZE.fullmatch(size.strip().lower())):
        raise ArgumentError(f"{MEMORY_SETTING} must be a size such as '512m' or '4g', not '{size}'.")
    return int(found[1]) << 10 * ["", *"kmgtp"].index(found[2])


def task_threads(spark: SparkSession) -> int:
    return max(1, int(float(_setting(spark, "spark.task.cpus", "1") or 1)))


def parallelism(spark: SparkSession) -> int:
    """How many tasks can run at once. Spark cuts a range into as many partitions."""
    [(last,)] = spark.range(_MOST_CORES).selectExpr("spark_partition_id()").tail(1)
    return int(last) + 1


def has_checkpoint_folder(spark: SparkSession) -> bool:
    if is_remote():
        return bool(_setting(spark, "spark.checkpoint.dir", ""))
    # A classic program may also name one while it runs, and that shows in no setting.
    try:
        spark.range(0).checkpoint(eager=False)
    except Exception as error:  # Py4J's, which a Connect client cannot import
        if "Checkpoint directory has not been set" in str(error):
            return False
        raise
    return True


def query(
    spark: SparkSession, text: str, frames: Mapping[str, DataFrame], args: dict[str, Any] | None = None
) -> DataFrame:
    """`spark.sql`, where the keys of `frames` are tables. The result needs no view, and keeps those frames alive."""
    if not frames:
        return spark.sql(text, args)
    template = re.sub("|".join(frames), r"{\g<0>}", text.replace("{", "{{").replace("}", "}}"))
    # Connect frees a checkpoint when the last Python plan that has it is gone, and a SQL result has none.
    # Every DataFrame made from the result has this condition, though.
    always = sql.lit(True)
    weakref.finalize(always, len, dict(frames))
    return spark.sql(template, args, **frames).where(always)


def _setting(spark: SparkSession, key: str, default: str) -> str | None:
    """None where the platform hides it."""
    try:
        value: str = spark.conf.get(key, default)
    except PySparkException as error:
        if "CONFIG_NOT_AVAILABLE" in str(error):
            return None
        raise
    return value
