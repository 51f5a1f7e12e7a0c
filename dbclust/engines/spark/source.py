"""A call's source, evaluated once and numbered."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from dbclust.engines.spark import columns
from dbclust.engines.spark.engine import PLACE_BITS, Engine
from dbclust.execution.request import Request
from dbclust.features.encoding import MOST_CATEGORIES
from dbclust.features.schema import CATEGORIES, SourceColumn, alias
from dbclust.runtime.errors import ArgumentError

_FEWEST_ROWS_A_RANGE = 50_000
_TEXT_SAMPLE = 2_000


@dataclass(frozen=True)
class Source:
    """rows: the columns as c0, c1, ..., `row_no`, which counts from 0 in source order, and a constant `one_group`.
    widths: the least and the most features that there may be, since categories are not counted yet.
    partitions, ranges: how many partitions hold the rows, and how many a result has.
    """

    request: Request
    rows: DataFrame
    count: int
    widths: tuple[int, int]
    partitions: int
    ranges: int

    def inputs(self) -> DataFrame:
        """`row_no`, then the features, the auxiliary columns and the group's code."""
        rows, partition = self.rows, self.request.selection.partition
        values = input_values(self.request, rows)
        if partition:
            rows, values = self.with_group_codes(), [*values, sql.col("code")]
        return rows.select("row_no", *(value.alias(f"input{place}") for place, value in enumerate(values)))

    def with_group_codes(self) -> DataFrame:
        """The rows, with their groups' `code`."""
        partition = self.request.selection.partition
        codes = self.groups().toDF(*(f"key{column.position}" for column in partition), "code")
        same = " AND ".join(f"{alias(column)} <=> key{column.position}" for column in partition)
        return self.rows.join(codes, sql.expr(same))

    def groups(self) -> DataFrame:
        """Each group's key, and its first row as its `code`. Spark decides what is equal, under any collation."""
        keys = map(alias, self.request.selection.partition)
        return self.rows.groupBy(*keys).agg(sql.expr("min(row_no) AS code"))

    def text_samples(self) -> list[list[str | None]]:
        """About 2,000 values of each text column, from all over the table, to see whether they are numbers."""
        texts = [f"left({alias(column)}, 40)" for column in self.request.selection.sampled_text]
        if not texts or not self.count:
            return []
        sample = self.rows.where(f"pmod(xxhash64(row_no), {self.count}) < {_TEXT_SAMPLE}").selectExpr(*texts)
        return [list(values) for values in zip(*sample.collect(), strict=True)]

    def beside(self, answers: DataFrame) -> DataFrame:
        """The rows with the answers of the same `row_no`, in source order."""
        if self.ranges == 1:
            return self.rows.coalesce(1).join(answers.coalesce(1).hint("merge"), "row_no").orderBy("row_no")
        # Both sides are cut into the same ranges, so the join's own shuffle and sort restore the order.
        place = sql.expr(f"CAST(row_no DIV {-(-self.count // self.ranges)} AS INT)")
        rows, answers = (
            side.withColumn("range", place).repartitionById(self.ranges, "range")
            for side in (self.rows, answers)
        )
        return rows.join(answers.hint("merge"), ["row_no", "range"]).sortWithinPartitions("row_no")

    def looked_up(self, answers: DataFrame, pointer: str, wanted: Sequence[SourceColumn]) -> DataFrame:
        """A report's rows, with a struct named as the answer's field `pointer`: the source row that it points to."""
        fields = ", ".join(map(alias, wanted))
        rows = self.rows.selectExpr(f"row_no AS {pointer}_no", f"struct({fields}) AS {pointer}")
        if self.ranges == 1:
            answers, rows = answers.coalesce(1), rows.coalesce(1).hint("merge")
        return answers.join(rows, sql.expr(f"answer.{pointer} = {pointer}_no"), "left")


def by_position(frame: DataFrame) -> DataFrame:
    """Inside a plan, source columns go by position, so that no name of the user's meets one of ours."""
    return frame.toDF(*(f"c{position}" for position in range(len(frame.columns))))


def input_values(request: Request, rows: DataFrame) -> list[Column]:
    """The selection's features and auxiliary columns."""
    selection = request.selection
    features = [columns.feature_value(column, rows.schema) for column in selection.features]
    return features + [
        columns.auxiliary_value(auxiliary, selection.partition)
        for auxiliary in selection.auxiliaries.values()
    ]


def hold_source(engine: Engine, request: Request, frame: DataFrame) -> Source:
    if frame.isStreaming:
        raise ArgumentError(
            "the source is a stream, which never ends. Fit cluster_model on a table, and label the stream with "
            "cluster_predict."
        )
    features = request.selection.features  # a bad column fails here, before the scan
    held = engine.hold(by_position(frame).selectExpr("*", "monotonically_increasing_id() AS place"))
    lengths = [
        f"max(array_size({alias(c)}))"
        for c in features
        if held.schema[alias(c)].dataType.typeName() == "array"
    ]
    census = held.groupBy(sql.expr(f"shiftright(place, {PLACE_BITS})")).agg(
        *map(sql.expr, ["count(*)", *lengths])
    )
    partitions = sorted(census.collect())

    count = sum(partition[1] for partition in partitions)
    elements = max((sum(length or 0 for length in partition[2:]) for partition in partitions), default=0)
    least = max(1, len(features) - len(lengths) + elements)
    most = least + min(count, MOST_CATEGORIES) * sum(column.kind in CATEGORIES for column in features)
    ranges = max(1, count // _FEWEST_ROWS_A_RANGE)
    if ranges > max(1, len(partitions)):
        ranges = min(ranges, max(len(partitions), engine.parallelism))
    rows = held.selectExpr("*", f"{_row_number(partitions)} AS row_no", "place < 0 AS one_group")
    return Source(request, rows, count, (least, most), len(partitions), ranges)


def _row_number(partitions: Sequence[Sequence[int]]) -> str:
    """From each partition's index and its count of rows."""
    firsts, count = [0] * (partitions[-1][0] + 1 if partitions else 1), 0
    for index, size, *_ in partitions:
        firsts[index] = count
        count += size
    listed = ", ".join(f"{first}L" for first in firsts)
    return (
        f"array({listed})[CAST(shiftright(place, {PLACE_BITS}) AS INT)] + (place & {(1 << PLACE_BITS) - 1})"
    )
