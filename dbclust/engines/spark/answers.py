"""The ways from a source to a function's answer: in one task, in passes over blocks, or through tiles too."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.functions import arrow_udf
from pyspark.sql.types import StructType

from dbclust import runtime
from dbclust.engines.spark import tasks
from dbclust.engines.spark.columns import answer_schema
from dbclust.engines.spark.engine import PIECES, Engine, HeldOutput
from dbclust.engines.spark.source import Source, input_values
from dbclust.execution.answers import answer_types, to_arrow
from dbclust.execution.out_of_core import driver, sizes
from dbclust.execution.out_of_core.final_stage import FinalStage
from dbclust.execution.out_of_core.report_stage import ReportStage
from dbclust.features.rows import held_width
from dbclust.functions.declarations import Function, load
from dbclust.runtime.errors import TooLargeError
from dbclust.runtime.passes import Passes

# Fewer rows than this are not worth the jobs that it takes to share them out.
_FEWEST_ROWS_A_TASK = 2_000
_BATCHES_A_CORE = 4


def labelled_rows(engine: Engine, source: Source) -> DataFrame:
    """The source's `rows`, in order, with a method's answer in the struct `answer`."""
    request, function = source.request, source.request.call.function
    can_spread = function.blocks or request.selection.partition
    spread = _in_passes(engine, source, driver.label) if can_spread else None
    if spread is None:
        return source.beside(answer_rows(engine, source))
    blocks, stage = spread
    if not stage.has_tiles:
        label = partial(tasks.label_batch, engine.allowance, request, stage)
        inputs = input_values(request, source.rows)
        return source.rows.withColumn("answer", row_by_row(label, function, inputs))
    pieces, summaries = _through_tiles(engine, source, blocks, stage)
    finish = partial(tasks.run, engine.allowance, partial(tasks.finish, stage, stage.merge(summaries)))
    answers = pieces.where(f"key = {tasks.ANSWERS}").mapInArrow(finish, _numbered_schema(function))
    return source.beside(_nested(answers))


def answer_rows(engine: Engine, source: Source) -> DataFrame:
    """From one task: the function's answer in the struct `answer`, and its order in `row_no`."""
    schema = _numbered_schema(source.request.call.function)
    return _nested(engine.hold_output(_in_one_task(engine, source, tasks.answer_as_rows, schema)).rows)


def held_answers(engine: Engine, source: Source, inputs: DataFrame, task: tasks.Task) -> DataFrame:
    """As `answer_rows`, from a task of the caller's."""
    schema = _numbered_schema(source.request.call.function)
    return _nested(engine.hold_output(engine.map(inputs, task, schema)).rows)


def collected_report(engine: Engine, source: Source) -> dict[str, Any]:
    """The columns of a report that has `blocks`."""
    spread = _in_passes(engine, source, load(source.request.call.function.blocks))
    if spread is None:
        [columns] = engine.collect(_in_one_task(engine, source, tasks.report_as_piece, PIECES)) or [{}]
    else:
        blocks, columns = spread
        if isinstance(columns, ReportStage):
            columns = columns.report(_through_tiles(engine, source, blocks, columns)[1])
    return dict(columns)


def report_rows(engine: Engine, source: Source) -> DataFrame:
    """As `answer_rows`, but in passes where the report has them."""
    function = source.request.call.function
    if not function.blocks:
        return answer_rows(engine, source)
    columns = collected_report(engine, source) or {"group_row": []}
    numbered = {"row_no": range(len(columns["group_row"])), **columns}
    table = pa.table(to_arrow(numbered, {"row_no": "BIGINT", **answer_types(function)}))
    return _nested(engine.frame_of(table, _numbered_schema(function)))


def row_by_row(label: Callable[[Any], Any], function: Function, inputs: list[Column]) -> Column:
    """`label` goes from the inputs' arrays to a struct of answers. No other column leaves the JVM."""

    def labels(*columns: pa.Array) -> pa.Array:
        return label(columns)

    udf = cast(Any, arrow_udf)(labels, answer_schema(answer_types(function)))
    answer: Column = udf(*inputs)
    return answer


def _sizes(source: Source, width: int) -> sizes.Sizes:
    return sizes.for_width(held_width(source.request.call, width))


def _in_one_task(engine: Engine, source: Source, task: Callable[..., Any], schema: StructType) -> DataFrame:
    request, least_width = source.request, source.widths[0]
    if source.count > _sizes(source, least_width).most_rows:
        raise sizes.too_large(request.call, source.count, least_width)
    bound = partial(task, request, source.count, source.text_samples())
    return engine.map(source.inputs().coalesce(1), bound, schema)


def _in_passes(
    engine: Engine, source: Source, steps: Callable[..., Passes[Any]]
) -> tuple[HeldOutput, Any] | None:
    """The held blocks, and what the passes return. None where one task is the better way, or the only one."""
    request, limits = source.request, _sizes(source, source.widths[1])
    is_worth_sharing = request.selection.partition and source.count > _FEWEST_ROWS_A_TASK
    if source.count <= limits.block_rows and not is_worth_sharing:
        return None
    inputs = source.inputs()
    if source.partitions < source.ranges:
        inputs = inputs.repartition(source.ranges, "row_no")
    blocks = engine.hold_output(engine.map(inputs, partial(tasks.pack, request)))
    batch_rows = max(_FEWEST_ROWS_A_TASK, source.count // (_BATCHES_A_CORE * engine.parallelism))
    try:
        with runtime.running(replace(runtime.current_job(), most_in_a_batch=batch_rows)):
            return blocks, engine.run_passes(steps(request, source.count, source.text_samples()), blocks)
    except TooLargeError:
        # Some options have no form in blocks, such as eps := 'auto'. They are refused only past a task's size.
        if source.count > _sizes(source, source.widths[0]).most_rows:
            raise
        return None


def _through_tiles(
    engine: Engine, source: Source, blocks: HeldOutput, stage: FinalStage
) -> tuple[DataFrame, dict[int, Any]]:
    """The held pieces of answers, and each tile's summary.

    A tile is a region of a large group with its halo, or a batch of small groups.
    """
    partitions = max(engine.parallelism, source.count // stage.reader.sizes.batch_rows)
    partitions = min(partitions, max(engine.parallelism, source.count // _FEWEST_ROWS_A_TASK))
    # Tiles are dealt out in turn: hashing would give some tasks several and others none.
    turn = f"CAST(pmod(IF(key < 0, spark_partition_id(), key + shiftright(key, 32)), {partitions}) AS INT)"
    has_early = any(getattr(outcome.result, "early", 0) for outcome in stage.outcomes.values())

    pieces = engine.map(blocks.rows, partial(tasks.route, stage))
    for only_early in (True, False) if has_early else (False,):
        dealt = pieces.withColumn("turn", sql.expr(turn)).repartitionById(partitions, "turn").drop("turn")
        # Held, since a tile's labels mean something only beside the summary from the same attempt.
        worked = engine.map(dealt.sortWithinPartitions("key"), partial(tasks.work, stage, only_early))
        pieces = engine.hold_output(worked).rows

    summaries = pieces.where(f"key = {tasks.SUMMARY}").collect()
    return pieces, dict(pickle.loads(row.piece) for row in summaries)


def _numbered_schema(function: Function) -> StructType:
    return answer_schema({"row_no": "BIGINT", **answer_types(function)})


def _nested(answers: DataFrame) -> DataFrame:
    return answers.select("row_no", sql.struct(*answers.columns[1:]).alias("answer"))
