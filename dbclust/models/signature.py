"""What a model's column types say of it. This is all that a planner can see, so it names every column read."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from dbclust.execution.answers import arrow_type
from dbclust.features.choice import Selection
from dbclust.features.names import kept_names
from dbclust.features.schema import CATEGORIES, PLAIN_NUMBER, SEQUENCES, Schema, SourceColumn
from dbclust.functions.calls import Call
from dbclust.functions.declarations import MODEL_DISTANCE, SCALE
from dbclust.functions.registry import all_metrics, prediction_outputs
from dbclust.functions.stored import cluster_model
from dbclust.runtime.errors import ArgumentError, DataError
from dbclust.runtime.messages import show

FORMAT_VERSION = 2
OWN_COLUMNS = tuple(output.name for output in cluster_model.FUNCTION.outputs)

NUMBER, LIST, TEXT = "a number", "a list of numbers or a point", "text"
_USUALLY_ADDED = (MODEL_DISTANCE.name,)
_FOR_REPORTS = ("weight", "missing", "column_weights", "decided", "include")
_DECIDED = ("method", "columns", "metric", "scale")


class Signature(NamedTuple):
    """features: by source column, in order: NUMBER, LIST or TEXT.
    time: the column of times, if any.
    adds: the columns that a prediction adds after `cluster`.
    weight, missing, column_weights: where given, for reports on the labels. The last has `name*weight` for each.
    decided: the options that `auto_cluster` was left to settle. include: the features that it was told to use.
    """

    features: Mapping[str, str]
    metric: str
    scale: str
    partition_by: tuple[str, ...]
    time: tuple[str, ...]
    adds: tuple[str, ...]
    weight: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    column_weights: tuple[str, ...] = ()
    decided: tuple[str, ...] = ()
    include: tuple[str, ...] = ()

    @classmethod
    def of(cls, call: Call, selection: Selection) -> "Signature":
        features = {column.name: form_of(column) for column in selection.features}
        time = (selection.auxiliaries["time"].column.name,) if "time" in selection.auxiliaries else ()
        stored_as = cluster_model.METHODS.chosen(call.options).model
        assert stored_as is not None
        if "order_by" in selection.auxiliaries and not selection.is_ordered_by_itself:
            order = show(selection.auxiliaries["order_by"].column.name)
            raise ArgumentError(
                f"these runs are stretches of {order}, so a new row's features cannot place it. Only natural breaks "
                f"have a model: give columns := [{order}]. Or keep each run's least and greatest {order}, and join on "
                "those."
            )
        partition, adds = (
            tuple(each.name for each in own) for own in (selection.partition, stored_as.outputs)
        )
        weight = (selection.auxiliaries["weight"].column.name,) if "weight" in selection.auxiliaries else ()
        missing = ("impute",) if call.imputes else ()
        weights = tuple(f"{name}*{own}" for name, own in (call["column_weights"] or {}).items())
        signature = cls(
            features, call.metric.name, call.scale, partition, time, adds, weight, missing, weights
        )
        if not call.function.prepares:
            return signature
        decided = tuple(name for name in _DECIDED if name == "method" or call[name] is None)
        return signature._replace(
            decided=decided, include=tuple(column.name for column in selection.included)
        )

    def as_options(self) -> dict[str, Any]:
        """The shared options of the fit."""
        weights = (text.rpartition("*") for text in self.column_weights)
        return {
            "columns": list(self.features),
            "metric": self.metric,
            "scale": self.scale,
            "partition_by": list(self.partition_by),
            "weight": next(iter(self.weight), None),
            "missing": next(iter(self.missing), None),
            "column_weights": {name: float(own) for name, _, own in weights if PLAIN_NUMBER.fullmatch(own)},
        }

    @property
    def key_columns(self) -> list[str]:
        """The names that the `partition_by` columns have in the model."""
        return kept_names(self.partition_by, OWN_COLUMNS)

    @property
    def columns(self) -> list[str]:
        return [*self.key_columns, *OWN_COLUMNS]

    def without_hints(self) -> "Signature":
        """What the checksum covers. A table that was made for format 1 drops the fields that only reports read."""
        return self._replace(**dict.fromkeys(_FOR_REPORTS, ()))  # type: ignore[arg-type]

    def as_struct(self) -> dict[str, dict[str, bool]]:
        """The value of the column `signature`."""
        fields = {"metric": (self.metric,), "scale": (self.scale,)}
        named = fields | {"partition_by": self.partition_by, "time": self.time}
        named["adds"] = () if self.adds == _USUALLY_ADDED else self.adds
        named |= {field: getattr(self, field) for field in _FOR_REPORTS}
        return {field: dict.fromkeys(names, True) for field, names in named.items() if names}


def form_of(column: SourceColumn) -> str:
    return LIST if column.kind in SEQUENCES else TEXT if column.kind in CATEGORIES else NUMBER


def damaged(fault: str) -> DataError:
    return DataError(
        f"the model is damaged: {fault}. Use all the rows and columns that cluster_model returned, unchanged, "
        "or fit it again."
    )


def read_signature(types: Mapping[str, Any]) -> Signature:
    """From a model's columns: the Arrow type of each that is a struct, by name."""
    if len(set(OWN_COLUMNS) - set(types)) > 1 and "format_version" not in types:
        raise ArgumentError(
            f"that is not a model: its columns are {show(list(types)[:12])}. Make one, as in "
            "CREATE TABLE model AS FROM cluster_model('points', 'kmeans', k := 3)."
        )
    _require_columns(OWN_COLUMNS, types)
    named = {name: tuple(_fields(type_)) for name, type_ in _fields(types["signature"]).items()}
    features = {name: _form_of_type(type_) for name, type_ in _fields(types["center"]).items()}
    metric, scale = (" ".join(named.get(field, ())) for field in ("metric", "scale"))
    adds = named.get("adds", _USUALLY_ADDED)
    if (
        not features
        or metric not in all_metrics()
        or SCALE.kind.read(scale) is None
        or adds not in prediction_outputs()
    ):
        raise _other_layout(
            "its center or signature has another type than it should, or two models are mixed"
        )
    signature = Signature(features, metric, scale, named.get("partition_by", ()), named.get("time", ()), adds)
    signature = signature._replace(**{field: named.get(field, ()) for field in _FOR_REPORTS})  # type: ignore[arg-type]
    _require_columns(signature.key_columns, types)
    return signature


def signature_in(model: Schema) -> Signature:
    is_struct = {column: column.type.startswith("STRUCT(") for column in model.columns}
    wanted = ("center", "signature")
    return read_signature(
        {c.name: arrow_type(c.type) if is_struct[c] and c.name in wanted else None for c in model.columns}
    )


def users_columns(model: Schema, refitted: Signature) -> dict[SourceColumn, str]:
    """Those that were added to a model, and their names in its refit."""
    own = {name.lower() for name in signature_in(model).columns}
    added = [column for column in model.columns if column.name.lower() not in own]
    return dict(zip(added, kept_names([column.name for column in added], refitted.columns), strict=True))


def _fields(type_: Any) -> dict[str, Any]:
    return {field.name: field.type for field in type_} if isinstance(type_, pa.StructType) else {}


def _form_of_type(type_: Any) -> str:
    return LIST if pa.types.is_nested(type_) else TEXT if "string" in str(type_) else NUMBER


def _require_columns(names: Any, types: Mapping[str, Any]) -> None:
    for name in names:
        if name not in types:
            raise _other_layout(f"it has no column {show(name)}")


def _other_layout(fault: str) -> DataError:
    return DataError(
        f"the model is damaged, or newer than format {FORMAT_VERSION}: {fault}. Use all the columns that "
        "cluster_model returned, stored in a table or as Parquet; for a higher format_version, upgrade dbclust."
    )


def find_column(source: Schema, name: str, use: str) -> SourceColumn:
    if (column := source.get(name)) is None:
        raise ArgumentError(
            f"the model needs {show(name)} {use}, but the source has no such column. It has "
            f"{source.listed()}. Add or rename it in a query as the source."
        )
    return column


def check_source(signature: Signature, source: Schema) -> None:
    for name in signature.partition_by:
        find_column(source, name, "to tell its groups apart")
    for name, form in signature.features.items():
        column = find_column(source, name, "as a feature")
        if column.kind == "other" or form_of(column) != form:
            raise other_type(column, form)


def other_type(column: SourceColumn, fitted_on: str) -> ArgumentError:
    return ArgumentError(
        f"{show(column.name)} is of type {column.type}, but the model was fitted on {fitted_on} there. "
        "Cast it in a query as the source."
    )
