"""What one call uses of Spark: tasks, and the rows that it holds between them.

It is all the public DataFrame API, so classic and Connect sessions run the same code.
"""

import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple

from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import BinaryType, LongType, StructField, StructType

from dbclust import runtime
from dbclust.engines.spark import session, tasks
from dbclust.runtime.errors import DbclustError, TooLargeError
from dbclust.runtime.passes import Pass, Passes, Result, drive, summarize_all
from dbclust.runtime.progress import Progress

PIECES = StructType([StructField("key", LongType()), StructField("piece", BinaryType())])
# monotonically_increasing_id() counts a partition's rows in its low bits, and the partition in the others.
PLACE_BITS = 33

_MERGED_AT_ONCE = 32
_MESSAGE_TOO_LARGE = re.compile(
    "message (larger than max|exceeds maximum size)"
)  # from the client, or the server


class HeldOutput(NamedTuple):
    """What tasks gave, held. `partitions` counts those that have rows."""

    rows: DataFrame
    partitions: int


class Engine:
    def __init__(self, spark: SparkSession, function_name: str) -> None:
        self.spark = spark
        self.allowance = tasks.Allowance(
            function_name, session.task_threads(spark), session.task_memory(spark), tasks.version()
        )

    @cached_property
    def parallelism(self) -> int:
        return session.parallelism(self.spark)

    @cached_property
    def _is_reliable(self) -> bool:
        return session.has_checkpoint_folder(self.spark)

    @contextmanager
    def running(self) -> Iterator[None]:
        """The driver's part of the call."""
        job = runtime.Job(
            memory_budget=self.allowance.memory, progress=Progress(self.allowance.function_name)
        )
        try:
            with runtime.running(job):
                yield
        except PySparkException as error:
            if "No module named 'dbclust" in str(error):
                raise DbclustError(tasks.not_installed(self.allowance.version)) from error
            if _MESSAGE_TOO_LARGE.search(str(error)):
                raise TooLargeError(
                    "the model is larger than one message of Spark Connect, which is 128 MB by default. Fit it "
                    "on a sample, or on some of the groups at a time, or use a classic session."
                ) from error
            raise

    def map(self, frame: DataFrame, task: tasks.Task, schema: StructType = PIECES) -> DataFrame:
        """A plan that runs `task` on each partition, and adds the column `refusal`.

        It must end in `hold_output` or `collect`, which raise what that column holds.
        """
        schema = StructType([*schema, StructField(tasks.REFUSAL, BinaryType())])
        return frame.mapInArrow(
            partial(tasks.run_refusing, self.allowance, to_arrow_schema(schema), task), schema
        )

    def frame_of(self, table: Any, schema: StructType) -> DataFrame:
        """From an Arrow table. PySpark fails on an empty one."""
        return self.spark.createDataFrame(table if len(table) else [], schema)

    def hold(self, frame: DataFrame) -> DataFrame:
        """Evaluates it now, and never again. Spark frees it once no DataFrame refers to it."""
        if self._is_reliable:
            held = frame.checkpoint()
        else:
            held = frame.localCheckpoint(storageLevel=StorageLevel.MEMORY_AND_DISK_DESER)
        # A Connect client takes every checkpoint for one of its active session's.
        is_ours = held.sparkSession is self.spark
        return held if is_ours else session.query(self.spark, "SELECT * FROM held", {"held": held})

    def hold_output(self, mapped: DataFrame) -> HeldOutput:
        held = self.hold(mapped)
        is_first = f"monotonically_increasing_id() % {1 << PLACE_BITS} = 0"
        found = held.where(f"{is_first} OR {tasks.REFUSAL} IS NOT NULL").select(tasks.REFUSAL).collect()
        _raise_refusal(found)
        return HeldOutput(held.drop(tasks.REFUSAL), len(found))

    def collect(self, mapped: DataFrame) -> list[Any]:
        """The values of its pieces."""
        rows = mapped.collect()
        _raise_refusal(rows)
        return [pickle.loads(row.piece) for row in rows]

    def run_passes(self, passes: Passes[Result], blocks: HeldOutput) -> Result:
        """A job for each pass. Only merged summaries reach the driver."""
        return drive(passes, lambda step: self._summarize(step, blocks))

    def _summarize(self, step: Pass, blocks: HeldOutput) -> Any:
        summaries, partitions = self.map(blocks.rows, partial(tasks.summarize, step)), blocks.partitions
        merging = Pass(tasks.unchanged, step.merge, step.name)
        while partitions > _MERGED_AT_ONCE:
            partitions = -(-partitions // _MERGED_AT_ONCE)
            summaries = self.map(summaries.repartition(partitions), partial(tasks.summarize, merging))
        return summarize_all(merging, self.collect(summaries))


def _raise_refusal(rows: list[Any]) -> None:
    for row in rows:
        if (refusal := row[tasks.REFUSAL]) is not None:
            raise pickle.loads(refusal)
