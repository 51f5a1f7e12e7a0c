"""Models on Spark. A model is small, so it is put together, and checked, on the driver."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType, StringType

from dbclust.algorithms.primitives.points import Ints
from dbclust.engines.spark import tasks
from dbclust.engines.spark.answers import collected_report, row_by_row
from dbclust.engines.spark.columns import identifier
from dbclust.engines.spark.engine import Engine
from dbclust.engines.spark.source import Source, by_position, hold_source, input_values
from dbclust.execution.request import Request, read_request
from dbclust.features.schema import SourceColumn, alias
from dbclust.models import refit
from dbclust.models.key_types import key_casts, stored_type
from dbclust.models.loading import Model, load_model
from dbclust.models.predicting import predictor_for, require_rows
from dbclust.models.rows import model_table
from dbclust.models.signature import Signature, signature_in, users_columns

# The other types of key are compared by value, as they are.
_CASTS = {"VARCHAR": "STRING", "TIMESTAMP": "TIMESTAMP_NTZ", "TIMESTAMP WITH TIME ZONE": "TIMESTAMP_LTZ"}


def source_to_fit(engine: Engine, request: Request, frames: Mapping[str, DataFrame]) -> Source:
    """With `init := 'model'`, its request holds that model's centres."""
    if "init" not in frames:
        return hold_source(engine, request, frames["source"])
    table = _stored_rows(request, frames, "init")
    source = hold_source(engine, request, frames["source"])
    keys, codes = _groups(source, _keys_to_match(request, "init", load_model(table), source.rows))
    return replace(source, request=read_request(refit.add_starts(request, table, keys, codes)))


def fitted_model(engine: Engine, source: Source, frames: Mapping[str, DataFrame]) -> DataFrame:
    call, selection = source.request.call, source.request.selection
    signature, columns = Signature.of(call, selection), collected_report(engine, source)
    keys, codes = _groups(source, [_key(column, stored_type(column)) for column in selection.partition])
    places = np.searchsorted(codes, np.asarray(columns.get("group_row", []), np.int64))
    keys = [key.take(places) for key in keys]
    if "init" in frames:
        table = _refitted(source.request, frames, signature, columns, keys)
    else:
        table = model_table(signature, columns, keys)
    table = table.sort_by([(name, "ascending") for name in (*signature.key_columns, "cluster")])
    return as_frame(engine, table)


def as_frame(engine: Engine, table: Any) -> DataFrame:
    return engine.frame_of(table, from_arrow_schema(table.schema, prefer_timestamp_ntz=True))


def _refitted(
    request: Request,
    frames: Mapping[str, DataFrame],
    signature: Signature,
    columns: dict[str, Any],
    keys: list[Any],
) -> Any:
    """With the groups that the old model keeps, and the columns that the user added to it."""
    own = users_columns(request.schemas["init"], signature)
    stored, replaced = (
        _stored_rows(request, frames, "init", own),
        np.asarray(columns.get("source_row", []), np.int64),
    )
    old = refit.old_rows(request, stored, replaced)
    table = model_table(signature, columns, keys, old.kept)
    places = {
        pair: row
        for row, pair in enumerate(zip(old.groups.tolist(), stored["cluster"].to_pylist(), strict=True))
    }
    groups = [*replaced.tolist(), *old.groups[old.is_kept].tolist()]
    rows = pa.array(map(places.get, zip(groups, table["cluster"].to_pylist(), strict=True)), pa.int64())
    for column, name in own.items():
        table = table.append_column(name, stored[column.name].take(rows))
    return table


def stored_model(request: Request, frames: Mapping[str, DataFrame]) -> Model:
    return load_model(_stored_rows(request, frames, "model"))


def predicted_rows(
    engine: Engine, request: Request, frames: Mapping[str, DataFrame], model: Model
) -> DataFrame:
    """The source's columns by position, and the struct `answer`. Nothing is held, so a stream will do."""
    if not model.parts and (frames["source"].isStreaming or not frames["source"].isEmpty()):
        require_rows(model)
    predictor_for(request, model)  # what it refuses is refused now, and not in a task
    predict = tasks.Prediction(engine.allowance, request, model)
    rows = by_position(_pinned(frames["source"]))
    inputs = input_values(request, rows) + _keys_to_match(request, "model", model, rows)
    return rows.withColumn("answer", row_by_row(predict, request.call.function, inputs))


def _pinned(frame: DataFrame) -> DataFrame:
    """Connect looks a table up again for each action, and its columns may have changed places by then."""
    names = frame.columns
    are_distinct = len({name.lower() for name in names}) == len(names)
    return frame.select(*map(identifier, names)) if are_distinct else frame


def _stored_rows(
    request: Request, frames: Mapping[str, DataFrame], option: str, own: Collection[SourceColumn] = ()
) -> Any:
    schema = request.schemas[option]
    names = [*signature_in(schema).columns, *(column.name for column in own)]
    wanted = by_position(frames[option]).select(*(alias(schema.find(name, option)) for name in names))
    return wanted.toArrow().rename_columns(names)


def _keys_to_match(request: Request, option: str, model: Model, rows: DataFrame) -> list[Column]:
    """The source's group columns, in a form whose values equal the model's keys."""
    keys = []
    for place, (column, type_) in enumerate(key_casts(request.schemas["source"], request.schemas[option])):
        own_type = rows.schema[alias(column)].dataType
        if isinstance(own_type, StringType) and not own_type.isUTF8BinaryCollation():
            keys.append(_respelt(sql.col(alias(column)), own_type, {key[place] for key in model.groups}))
        else:
            keys.append(_key(column, type_))
    return keys


def _respelt(text: Column, type_: StringType, spellings: Collection[Any]) -> Column:
    """Under a collation, a key may have another spelling than the model's."""
    known = sql.lit(list(spellings)).cast(ArrayType(type_))
    return sql.coalesce(sql.get(sql.filter(known, lambda spelling: spelling == text), 0), text).cast("STRING")


def _key(column: SourceColumn, type_: str | None) -> Column:
    key = sql.col(alias(column))
    return key.cast(_CASTS[type_]) if type_ in _CASTS else key


def _groups(source: Source, keys: list[Column]) -> tuple[list[Any], Ints]:
    """Those keys of each group as Arrow arrays, and the groups' codes, which rise."""
    if not keys:
        return [], np.empty(0, np.int64)
    named = (key.alias(f"key{place}") for place, key in enumerate(keys))
    *values, codes = source.groups().select(*named, "code").toArrow().sort_by("code").columns
    return [column.combine_chunks() for column in values], codes.to_numpy()
