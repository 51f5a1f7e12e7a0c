"""From a checked call to its DataFrame. There is a plan for each kind of function that Spark serves."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from dbclust.engines.spark import models
from dbclust.engines.spark.answers import answer_rows, labelled_rows, report_rows
from dbclust.engines.spark.columns import answer_schema, output_value, type_name
from dbclust.engines.spark.drift import plan_drift
from dbclust.engines.spark.engine import Engine
from dbclust.engines.spark.explanations import explained_rows, term_rows
from dbclust.engines.spark.geometry import geometry_value, points_of_any_srid, type_by_rows
from dbclust.engines.spark.pairs import labelled_by_pairs
from dbclust.engines.spark.source import hold_source
from dbclust.execution.request import Request, read_request
from dbclust.execution.result_columns import described_columns, report_columns, result_names
from dbclust.features.coordinates import system_for
from dbclust.features.schema import SourceColumn, alias
from dbclust.functions.declarations import Function, FunctionKind, Method, Output
from dbclust.functions.reports._labelled import LabelReport
from dbclust.reports.fits import fit_of
from dbclust.runtime.errors import ArgumentError

Frames = Mapping[str, DataFrame]

# The key under which a column of labels has its fit in its metadata, which queries, views and files keep.
_FIT = "dbclust.fit"


def check_served(function: Function, relations: Collection[str]) -> None:
    if function.kind not in _PLANS:
        raise ArgumentError(
            "it runs on DuckDB only, as the stored grid does. On Spark, dbscan cuts its own tiles, and a WHERE "
            "clause finds the rows near a point."
        )
    if "index" in relations:
        raise ArgumentError("a stored grid serves DuckDB only. Leave index out: the labels are the same.")


def run(function: Function, arguments: Mapping[str, Any], frames: Frames) -> DataFrame:
    """`frames` are the relations that the options name."""
    request = _request(function, arguments, frames)
    engine = Engine(frames["source"].sparkSession, function.name)
    with engine.running():
        result = _PLANS[request.call.function.kind](engine, request, frames)  # a model may change the kind
        _ = result.schema  # Connect sends the plan only now, and may refuse it
    return result


def _request(function: Function, arguments: Mapping[str, Any], frames: Frames) -> Request:
    source, settings = frames["source"], {}
    schemas = {
        option: [(field.name, type_name(field.dataType)) for field in frame.schema]
        for option, frame in frames.items()
    }
    if isinstance(function, LabelReport):
        noted = (field for field in source.schema if _FIT in field.metadata)
        settings["fits"] = [json.loads(field.metadata[_FIT]) | {"output": field.name} for field in noted]
    fields = {"function": function.name, "arguments": arguments, "schemas": schemas, "settings": settings}
    request = read_request(json.dumps(fields))
    # A prediction reads no rows yet, and its model says what they measure.
    is_prediction = request.call.function.kind is FunctionKind.PREDICTION
    if is_prediction or not (points := points_of_any_srid(request, source)):
        return request
    for point in points:
        schemas["source"][point.position] = point.name, type_by_rows(point, source)
    return read_request(json.dumps(fields))


def _plan_labels(engine: Engine, request: Request, frames: Frames) -> DataFrame:
    if "pairs" in frames:
        source = hold_source(engine, request, frames["source"])
        return _with_labels(request, labelled_by_pairs(engine, source, frames["pairs"]))
    return _with_labels(request, labelled_rows(engine, models.source_to_fit(engine, request, frames)))


def _plan_prediction(engine: Engine, request: Request, frames: Frames) -> DataFrame:
    model = models.stored_model(request, frames)
    return _with_labels(request, models.predicted_rows(engine, request, frames, model))


def _plan_model(engine: Engine, request: Request, frames: Frames) -> DataFrame:
    return models.fitted_model(engine, models.source_to_fit(engine, request, frames), frames)


def _with_labels(request: Request, rows: DataFrame) -> DataFrame:
    """A method's result, from the source's columns by position and the struct `answer`."""
    method, source = request.call.function, request.schemas["source"].columns
    assert isinstance(method, Method)
    values = [*map(alias, source)]
    values += [output_value(output, f"answer.{output.name}") for output in method.added]
    names = result_names(request)
    place = names.index(request.call["output"])
    noted = sql.expr(values[place]).alias("noted", metadata={_FIT: json.dumps(fit_of(request))})
    values[place] = "noted"
    return _select(rows.select("*", noted), zip(values, names, strict=True))


def _plan_report(engine: Engine, request: Request, frames: Frames) -> DataFrame:
    source = hold_source(engine, request, frames["source"])
    looked_up: dict[str, list[SourceColumn]] = {}
    for _, made_of, pointer in report_columns(request):
        if not isinstance(made_of, Output):
            looked_up.setdefault(pointer, []).append(made_of)
    rows = report_rows(engine, source)
    for pointer, columns in looked_up.items():
        rows = source.looked_up(rows, pointer, columns)
    groups = [sql.col(f"group_row.{alias(key)}").asc_nulls_last() for key in request.selection.partition]
    return _select_report(request, rows.orderBy(*groups, "row_no"))


def _plan_explanation(engine: Engine, request: Request, frames: Frames) -> DataFrame:
    return _select_report(request, explained_rows(engine, request, frames["source"]))


def _plan_terms(engine: Engine, request: Request, frames: Frames) -> DataFrame:
    return _select_report(request, term_rows(engine, request, frames["source"]))


def _select_report(request: Request, rows: DataFrame) -> DataFrame:
    """From the struct `answer`, and a struct for each source row that it points to."""
    named = []
    for name, made_of, pointer in report_columns(request):
        if isinstance(made_of, Output) and made_of.type == "GEOMETRY":
            system = system_for(request.selection.features, request.call.metric.on_globe)
            named.append((geometry_value(f"answer.{name}", system), name))
        elif isinstance(made_of, Output):
            named.append((output_value(made_of, f"answer.{name}"), name))
        else:
            named.append((f"{pointer}.{alias(made_of)}", name))
    return _select(rows, named)


def _plan_feature_report(engine: Engine, request: Request, frames: Frames) -> DataFrame:
    """What names and types say of each column, unless the rows say more."""
    source = hold_source(engine, request, frames["source"])
    found = {row.row_no: row.answer.asDict() for row in answer_rows(engine, source).collect()}
    counts = [f"count(*) - count({alias(column)})" for column in request.schemas["source"].columns]
    [nulls] = source.rows.selectExpr(*counts).collect()
    rows = []
    for place, name, _, is_used, reason in described_columns(request):
        type_ = frames["source"].schema[place].dataType.simpleString()
        said = {"column_name": name, "column_type": type_, "used": is_used, "reason": reason}
        seen = {field: value for field, value in found.get(place, {}).items() if value is not None}
        rows.append(said | {"missing_rows": nulls[place]} | seen)
    schema = answer_schema({output.name: output.type for output in request.call.function.outputs})
    return engine.spark.createDataFrame(rows, schema)


def _select(rows: DataFrame, values_and_names: Iterable[tuple[str, str]]) -> DataFrame:
    values, names = zip(*values_and_names, strict=True)
    return rows.selectExpr(*values).toDF(*names)


_PLANS = {
    FunctionKind.LABELS: _plan_labels,
    FunctionKind.REPORT: _plan_report,
    FunctionKind.FEATURE_REPORT: _plan_feature_report,
    FunctionKind.EXPLANATION: _plan_explanation,
    FunctionKind.TERMS: _plan_terms,
    FunctionKind.MODEL: _plan_model,
    FunctionKind.PREDICTION: _plan_prediction,
    FunctionKind.DRIFT: plan_drift,
}
