"""What one call uses of Spark: tasks, and the rows that it holds between them."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from pyspark import AccumulatorParam, StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import BinaryType, LongType, StructField, StructType

from dbclust import runtime
from dbclust.engines.spark import tasks
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.passes import Pass, Passes, Result, drive, summarize_all
from dbclust.runtime.progress import Progress

MEMORY_SETTING = "spark.dbclust.taskMemory"
PIECES = StructType([StructField("key", LongType()), StructField("piece", BinaryType())])

_DEFAULT_MEMORY = "1g"
_MERGED_AT_ONCE = 32


class _FirstError(AccumulatorParam):  # type: ignore[misc]
    def zero(self, value: Any) -> None:
        return None

    def addInPlace(self, value1: Any, value2: Any) -> Any:
        return value1 or value2


class Engine:
    def __init__(self, spark: SparkSession, function_name: str) -> None:
        self.spark = spark
        self.parallelism = spark.sparkContext.defaultParallelism
        self._function_name = function_name
        self._is_reliable = spark.sparkContext.getCheckpointDir() is not None
        self._held: list[DataFrame] = []
        # A refusal comes back through this. Raised in the task, it would be retried and logged as a crash.
        self._refusal = spark.sparkContext.accumulator(None, _FirstError())
        threads = int(float(spark.sparkContext.getConf().get("spark.task.cpus", "1")))
        self.allowance = tasks.Allowance(function_name, max(1, threads), _task_memory(spark))

    @contextmanager
    def running(self) -> Iterator[None]:
        """The driver's part of the call. After an error, nothing stays held."""
        job = runtime.Job(memory_budget=self.allowance.memory, progress=Progress(self._function_name))
        try:
            with runtime.running(job):
                yield
        except BaseException:
            self.release(*self._held)
            raise

    def map(self, frame: DataFrame, task: tasks.Task, schema: StructType = PIECES) -> DataFrame:
        """A plan that runs `task` on each partition. It must end in `hold` or `collect`, which raise its refusal."""
        return frame.mapInArrow(partial(tasks.run_refusing, self.allowance, self._refusal, task), schema)

    def hold(self, frame: DataFrame) -> DataFrame:
        """Evaluates it now, and never again. Spark frees it once no DataFrame refers to it."""
        if self._is_reliable:
            held = frame.checkpoint()
        else:
            held = frame.localCheckpoint(storageLevel=StorageLevel.MEMORY_AND_DISK_DESER)
        self._held.append(held)
        self._raise_refusal()
        return held

    def release(self, *frames: DataFrame) -> None:
        """Frees what `hold` returned without waiting for the JVM's garbage collector."""
        context = self.spark.sparkContext._jsc.sc()
        for frame in frames:  # DataFrame.unpersist does not reach a checkpoint
            context.unpersistRDD(frame._jdf.queryExecution().analyzed().rdd().id(), False)
        self._held = [held for held in self._held if not any(held is frame for frame in frames)]

    def collect(self, pieces: DataFrame) -> list[Any]:
        rows = pieces.collect()
        self._raise_refusal()
        return [pickle.loads(row.piece) for row in rows]

    def run_passes(self, passes: Passes[Result], blocks: DataFrame) -> Result:
        """A job for each pass. Only merged summaries reach the driver."""
        partitions = blocks.rdd.getNumPartitions()
        return drive(passes, lambda step: self._summarize(step, blocks, partitions))

    def _summarize(self, step: Pass, blocks: DataFrame, partitions: int) -> Any:
        summaries = self.map(blocks, partial(tasks.summarize, step))
        merging = Pass(tasks.unchanged, step.merge, step.name)
        while partitions > _MERGED_AT_ONCE:
            partitions = -(-partitions // _MERGED_AT_ONCE)
            summaries = self.map(summaries.repartition(partitions), partial(tasks.summarize, merging))
        return summarize_all(merging, self.collect(summaries))

    def _raise_refusal(self) -> None:
        refusal, self._refusal.value = self._refusal.value, None
        if refusal is not None:
            raise refusal


def _task_memory(spark: SparkSession) -> int:
    size = spark.conf.get(MEMORY_SETTING, _DEFAULT_MEMORY)
    assert spark._jvm is not None
    try:
        return int(spark._jvm.org.apache.spark.network.util.JavaUtils.byteStringAsBytes(size))
    except PySparkException:
        raise ArgumentError(
            f"{MEMORY_SETTING} must be a size such as '512m' or '4g', not '{size}'."
        ) from None
