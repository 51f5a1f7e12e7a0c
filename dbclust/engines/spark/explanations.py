"""`cluster_profile` and `cluster_rules` on Spark: the passes that DuckDB runs, over blocks held by the executors."""

from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from dbclust.engines.spark import tasks
from dbclust.engines.spark.columns import answer_schema, microseconds
from dbclust.engines.spark.engine import Engine
from dbclust.engines.spark.source import hold_source
from dbclust.execution.answers import answer_types, to_arrow
from dbclust.execution.request import Request
from dbclust.features.schema import CATEGORIES, NUMBERS, alias
from dbclust.functions.declarations import load
from dbclust.reports.explaining.columns import Described, Form, as_block, cluster_keys, described_columns


def explained_rows(engine: Engine, request: Request, frame: DataFrame) -> DataFrame:
    """In order, the structs `answer` and `group_row`, which has the cluster's keys and label."""
    source, function = hold_source(engine, request, frame), request.call.function
    keys = list(dict.fromkeys(map(alias, cluster_keys(request))))
    clusters = engine.hold(_numbered_clusters(request, source.rows, keys))
    rows = source.rows.join(clusters, sql.expr(" AND ".join(f"{key} <=> group_row.{key}" for key in keys)))
    weight = request.selection.auxiliaries.get("weight")
    inputs = [
        "cluster_no",
        "group_no",
        "is_noise",
        f"CAST({alias(weight.column) if weight else 1} AS DOUBLE)",
    ]
    inputs += map(_sent, described_columns(request))
    named = rows.selectExpr(*(f"{value} AS input{place}" for place, value in enumerate(inputs)))
    blocks = engine.hold(engine.map(named, partial(tasks.pack_with, as_block)))
    collated = [
        place for place, field in enumerate(frame.schema) if "collate" in field.dataType.simpleString()
    ]
    columns = engine.run_passes(load(function.run)(request, collated), blocks)
    engine.release(blocks)

    types = answer_types(function)
    table = pa.table({"place": np.arange(len(columns["group_row"])), **to_arrow(columns, types)})
    schema = answer_schema({"place": "BIGINT", **types})
    answers = engine.spark.createDataFrame(table if len(table) else [], schema)
    answers = answers.select(sql.struct("*").alias("answer"))
    return answers.join(clusters, sql.expr("answer.group_row = cluster_no")).orderBy("answer.place")


def _numbered_clusters(request: Request, rows: DataFrame, keys: list[str]) -> DataFrame:
    *partition, label = cluster_keys(request)
    may_be_noise = label.kind in NUMBERS + CATEGORIES
    is_noise = f"TRY_CAST({alias(label)} AS DOUBLE) <=> -1" if may_be_noise else "false"
    distinct = rows.where(f"{alias(label)} IS NOT NULL").select("one_group", *keys).distinct()
    return distinct.select(
        sql.struct(*keys).alias("group_row"),
        _number(keys).alias("cluster_no"),
        _number(["one_group", *map(alias, partition)]).alias("group_no"),
        sql.expr(f"CAST({is_noise} AS TINYINT) AS is_noise"),
    )


def _number(keys: list[str]) -> Column:
    order = ", ".join(f"{key} NULLS LAST" for key in keys)
    return sql.expr(f"dense_rank() OVER (PARTITION BY one_group ORDER BY {order}) - 1")


def _sent(described: Described) -> str:
    """See `Form`."""
    name = alias(described.column)
    if described.form is Form.CATEGORY:
        return f"CAST({name} AS STRING)"
    if described.form is Form.OPAQUE:
        return f"IF({name} IS NULL, NULL, 0D)"
    if described.form is Form.TIME:
        return f"CAST({microseconds(described.column)} AS DOUBLE)"
    return name if described.is_sent_exactly else f"CAST({name} AS DOUBLE)"
