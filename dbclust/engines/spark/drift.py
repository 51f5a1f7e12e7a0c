"""`cluster_drift` on Spark. The rows stream through a prediction, and only totals reach the driver."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from dbclust.engines.spark.engine import Engine
from dbclust.engines.spark.models import as_frame, predicted_rows, stored_model
from dbclust.execution.request import Request
from dbclust.features.schema import alias
from dbclust.models.drift.report import drift_report
from dbclust.models.drift.request import TALLIED_BY, TALLIES, key_names


def plan_drift(engine: Engine, request: Request, frames: Mapping[str, DataFrame]) -> DataFrame:
    source, model = request.schemas["source"], stored_model(request, frames)
    keys = {alias(source.find(name, "model")): shown for name, shown in key_names(request).items()}
    rows = predicted_rows(engine, request, frames, model)
    cells = rows.groupBy(*keys, *(sql.col(f"answer.{name}").alias(name) for name in TALLIED_BY))
    tallies = cells.agg(*(sql.expr(value).alias(name) for name, value in TALLIES.items()))
    by_group = tallies.groupBy(*keys).agg(
        sql.collect_list(sql.struct(*TALLIED_BY, *TALLIES)).alias("tallies")
    )
    groups = (by_group.orderBy(*map(sql.asc_nulls_last, keys)) if keys else by_group).toArrow()

    lists = groups["tallies"].combine_chunks()
    parts = pa.array(np.asarray(lists.value_parent_indices(), np.int64))
    report = drift_report(
        model, pa.RecordBatch.from_struct_array(lists.flatten()).append_column("part", parts)
    )
    parts = report.pop("part")
    return as_frame(engine, pa.table({name: groups[key].take(parts) for key, name in keys.items()} | report))
