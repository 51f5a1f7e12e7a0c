"""A method with `pairs` on Spark: the cluster matches the keys, and one task takes the codes."""

from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from dbclust.engines.common.pair_columns import PairSql, pair_sql
from dbclust.engines.spark.answers import held_answers
from dbclust.engines.spark.engine import Engine
from dbclust.engines.spark.source import Source, by_position
from dbclust.engines.spark.tasks import Batches, numbered_batches
from dbclust.execution.pairs import PairCollector
from dbclust.execution.request import Request


def labelled_by_pairs(engine: Engine, source: Source, pairs: DataFrame) -> DataFrame:
    """As `labelled_rows`."""
    request, columns = source.request, pair_sql(source.request)
    given = by_position(pairs).selectExpr(*columns.given).where(columns.is_whole)
    rows, inputs = source.rows, columns.numbers
    if request.selection.partition:
        rows, inputs = source.with_group_codes(), [*inputs, "code"]
    rows = rows.withColumn("row_key", sql.expr(columns.key))
    if columns.is_ranked:
        rows = engine.hold(_ranked(rows))
        given, inputs = _coded(given, rows, columns), ["key_code", *inputs, "repeated"]
    else:
        inputs = ["row_key", *inputs]
    sides = [
        _as_struct(rows, ["row_no", *inputs], "row"),
        _as_struct(given, columns.inputs + columns.texts, "pair"),
    ]
    # The shuffle keeps the work of finding the pairs out of the one task.
    both = sides[0].unionByName(sides[1], allowMissingColumns=True).repartition(1)
    return source.beside(held_answers(engine, source, both, partial(_answer, request, source.count)))


def _ranked(rows: DataFrame) -> DataFrame:
    by_key = "OVER (PARTITION BY one_group ORDER BY row_key NULLS LAST)"
    return rows.selectExpr(
        "*",
        f"IF(row_key IS NULL, NULL, CAST(row_number() {by_key} AS BIGINT)) AS key_code",
        f"IF(row_key = lag(row_key) {by_key}, CAST(row_key AS STRING), NULL) AS repeated",
    )


def _coded(given: DataFrame, ranked: DataFrame, columns: PairSql) -> DataFrame:
    for end in ("first", "second"):
        known = ranked.where("repeated IS NULL").selectExpr(
            f"row_key AS {end}_known", f"key_code AS {end}_code"
        )
        given = given.join(known, sql.expr(f"{end}_key = {end}_known"), "left").fillna(0, [f"{end}_code"])
    return given.selectExpr(
        "*", f"first_code = 0 OR second_code = 0 OR {columns.has_bad_value} AS is_at_fault"
    )


def _as_struct(frame: DataFrame, values: list[str], name: str) -> DataFrame:
    fields = (sql.expr(value).alias(f"input{place}") for place, value in enumerate(values))
    return frame.select(sql.struct(*fields).alias(name))


def _answer(request: Request, count: int, batches: Batches) -> Batches:
    collector = PairCollector(request, count)
    for batch in batches:
        for add, side in zip((collector.add_rows, collector.add_pairs), batch.columns, strict=True):
            if count and side.null_count < len(side):
                add(side.drop_null().flatten())
    if count:
        yield from numbered_batches(0, collector.answer())
