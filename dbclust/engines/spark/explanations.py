"""Explanations on Spark: the passes that DuckDB runs, over blocks held by the executors, or its SQL."""

import re
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from dbclust.engines.common import terms
from dbclust.engines.spark import tasks
from dbclust.engines.spark.columns import answer_schema, microseconds
from dbclust.engines.spark.engine import Engine
from dbclust.engines.spark.source import hold_source
from dbclust.execution.answers import answer_types, to_arrow
from dbclust.execution.request import Request
from dbclust.features.schema import CATEGORIES, NUMBERS, alias
from dbclust.functions.declarations import load
from dbclust.reports.explaining.columns import (
    ColumnRole,
    Described,
    as_block,
    cluster_keys,
    counted_rows,
    described_columns,
)
from dbclust.runtime.errors import DataError


def explained_rows(engine: Engine, request: Request, frame: DataFrame) -> DataFrame:
    """In order, the structs `answer` and `group_row`, which has the cluster's keys and label."""
    function, (rows, clusters) = request.call.function, _labelled_rows(engine, request, frame)
    inputs = ["cluster_no", "group_no", "is_noise", _weight(request)]
    inputs += map(_sent, described_columns(request))
    named = rows.selectExpr(*(f"{value} AS input{place}" for place, value in enumerate(inputs)))
    blocks = engine.hold_output(engine.map(named, partial(tasks.pack_with, as_block)))
    collated = [
        place for place, field in enumerate(frame.schema) if "collate" in field.dataType.simpleString()
    ]
    columns = engine.run_passes(load(function.run)(request, collated), blocks)

    types = answer_types(function)
    table = pa.table({"place": np.arange(len(columns["group_row"])), **to_arrow(columns, types)})
    schema = answer_schema({"place": "BIGINT", **types})
    answers = engine.frame_of(table, schema)
    answers = answers.select(sql.struct("*").alias("answer"))
    return answers.join(clusters, sql.expr("answer.group_row = cluster_no")).orderBy("answer.place")


def term_rows(engine: Engine, request: Request, frame: DataFrame) -> DataFrame:
    """As `explained_rows`, for `cluster_terms`. It all runs in Spark's SQL."""
    body = f"CAST(CAST({alias(terms.text_column(request))} AS BINARY) AS STRING) AS body"  # without its collation
    rows, clusters = _labelled_rows(engine, request, frame)
    labelled = rows.selectExpr("cluster_no", "group_no", "is_noise", f"{_weight(request)} AS weight", body)
    if request.call["weight"] and not labelled.where("weight < 0 AND weight > double('-inf')").isEmpty():
        raise DataError(f"{request.call.function.name}: {terms.negative_weight(request)}")
    answers = _run_steps(engine, terms.term_steps(request, terms.SPARK), labelled=labelled)
    answers = answers.select(sql.struct("*").alias("answer"))
    return answers.join(clusters, sql.expr("answer.cluster_no = cluster_no")).orderBy("cluster_no")


def _run_steps(engine: Engine, steps: str, **frames: DataFrame) -> DataFrame:
    """The last of some CTEs. Spark would plan one again for each use, so those that say MATERIALIZED are held."""
    done = [f"{name} AS (SELECT * FROM {{{name}}})" for name in frames]
    for step in re.split(r",\s*\n(?=\w+ AS )", steps.replace("{", "{{").replace("}", "}}")):
        name, is_held, body = step.partition(" AS MATERIALIZED ")
        if is_held:
            query = f"WITH {', '.join(done)}, {name} AS {body} SELECT * FROM {name}"
            frames[name] = engine.hold(engine.spark.sql(query, None, **frames))
        done.append(f"{name} AS (SELECT * FROM {{{name}}})" if is_held else step)
    return list(frames.values())[-1]


def _labelled_rows(engine: Engine, request: Request, frame: DataFrame) -> tuple[DataFrame, DataFrame]:
    """The rows that have a label, each with its cluster's columns, and the clusters."""
    source, keys = hold_source(engine, request, frame), list(dict.fromkeys(map(alias, cluster_keys(request))))
    clusters = engine.hold(_numbered_clusters(request, source.rows, keys))
    same_keys = " AND ".join(f"{key} <=> group_row.{key}" for key in keys)
    return source.rows.join(clusters, sql.expr(same_keys)), clusters


def _weight(request: Request) -> str:
    weight = request.selection.auxiliaries.get("weight")
    return f"CAST({alias(weight.column) if weight else 1} AS DOUBLE)"


def _numbered_clusters(request: Request, rows: DataFrame, keys: list[str]) -> DataFrame:
    *partition, label = cluster_keys(request)
    may_be_noise = label.kind in NUMBERS + CATEGORIES
    is_noise = f"TRY_CAST({alias(label)} AS DOUBLE) <=> -1" if may_be_noise else "false"
    distinct = rows.where(counted_rows(request)).select("one_group", *keys).distinct()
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
    """See `ColumnRole`."""
    name = alias(described.column)
    if described.role is ColumnRole.CATEGORY:
        return f"CAST({name} AS STRING)"
    if described.role is ColumnRole.OPAQUE:
        return f"IF({name} IS NULL, NULL, 0D)"
    if described.role is ColumnRole.TIME:
        return f"CAST({microseconds(described.column)} AS DOUBLE)"
    return name if described.is_sent_exactly else f"CAST({name} AS DOUBLE)"
