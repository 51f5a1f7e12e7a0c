"""Labelling a batch of rows with a model. No row's label depends on another row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dbclust.algorithms.primitives.model_protocol import SKIPPED, NewRows
from dbclust.algorithms.primitives.points import NOISE, Floats, Ints
from dbclust.execution.request import Request
from dbclust.features.checks import Matrix, check_ranges
from dbclust.features.diagnostics.text_numbers import NumberFormat
from dbclust.features.recoding import only_chosen
from dbclust.features.rows import SourceRows, as_matrix, as_numpy
from dbclust.features.schema import CATEGORIES, SEQUENCES, SourceColumn
from dbclust.functions.declarations import MODEL_DISTANCE, OUTLIER_SCORE, FunctionKind, load
from dbclust.models.keys import UNSEEN, GroupFinder
from dbclust.models.loading import Model, ModelPart
from dbclust.models.signature import Signature, other_type
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show


class Predictor:
    """For the request of a `cluster_predict`. Thread-safe."""

    def __init__(self, request: Request, model: Model) -> None:
        self._selection, self.model = request.selection, model
        self._feature_parts = self._selection.parts
        self._groups = GroupFinder(model.groups)
        self._parts = [self._part_predictor(request, part) for part in model.parts]
        self._widths = {c: part.encoding.width_of(c) for part in self._parts for c in part.encoding.spans}

    def _part_predictor(self, request: Request, part: ModelPart) -> "PartPredictor":
        return PartPredictor(request, self.model.signature, part)

    def predict(self, columns: Sequence[Any]) -> dict[str, Any]:
        """`cluster` and the model's columns, with NULL masked or NaN.

        `columns` are Arrow arrays: those that a `RowCollector` takes, then one for each `partition_by` column.
        """
        return self._label(*self._read_batch(columns))

    def _read_batch(self, columns: Sequence[Any]) -> tuple[SourceRows, Ints]:
        require_rows(self.model)
        count, unread = len(columns[0]), iter(columns)
        features = [self._read(part[0], next(unread)) for part in self._feature_parts]
        rows = SourceRows(
            count, features, {name: as_numpy(next(unread)) for name in self._selection.auxiliaries}
        )
        return rows, self._groups.find(list(unread), count)

    def _label(self, rows: SourceRows, groups: Ints) -> dict[str, Any]:
        count = rows.count
        if len(self._parts) == 1:
            return self._parts[0].predict(rows, groups)
        found: dict[str, Any] = {"cluster": _nulls_like(np.empty(0, np.int32), count)}
        parts = np.where(groups == UNSEEN, UNSEEN, self.model.part_of[groups])
        for part in np.unique(parts[parts != UNSEEN]).tolist():
            own = np.flatnonzero(parts == part)
            predicted = self._parts[part].predict(rows.take(own), self.model.place_in_part[groups[own]])
            for name, values in predicted.items():
                if name not in found:
                    found[name] = _nulls_like(values, count)
                if values.ndim == 1:
                    found[name][own] = values
                    continue
                if (
                    lacking := values.shape[1] - found[name].shape[1]
                ) > 0:  # lists with a value for each cluster
                    found[name] = np.ma.hstack([found[name], _nulls_like(values[:, :lacking], count)])
                found[name][own, : values.shape[1]] = values
        return found

    def _read(self, first: SourceColumn, column: Any) -> Any:
        if first.kind in CATEGORIES:
            return column
        if first.kind in SEQUENCES and first not in self._widths:
            return np.empty((len(column), 0))
        width, matrix = self._widths.get(first, 1), as_matrix(first, column)
        if matrix is None:
            return np.full((len(column), width), np.nan)
        if first.kind in SEQUENCES and matrix.shape[1] != width:
            raise DataError(
                f"{show(first.name)} has {matrix.shape[1]} elements, but the model was fitted on "
                f"{width}. Keep rows of that length in a query as the source."
            )
        return np.require(matrix, np.float64, ["C", "W"])


def predictor_for(request: Request, model: Model) -> Predictor:
    is_drift = request.call.function.kind is FunctionKind.DRIFT
    made: type[Predictor] = load("dbclust.models.drift.measuring:Measurer") if is_drift else Predictor
    return made(request, model)


def require_rows(model: Model) -> None:
    """Only a source with no rows can do with an empty model."""
    if not model.parts:
        raise DataError(
            "the model has no rows: they were lost, or it was fitted on no usable row. Fit it again."
        )


class PartPredictor:
    def __init__(self, request: Request, signature: Signature, part: ModelPart) -> None:
        call, self._offered, self._pipeline = request.call, request.selection, part.pipeline
        formats = part.settings.options.get("number_formats", {})
        self._formats = {name.lower(): NumberFormat(*own) for name, own in formats.items()}
        self._turns_points = part.turns_points(signature)
        chosen = (self._offered.schema.find(name, "model") for name in part.column_names(signature))
        features = tuple(c.as_type("DOUBLE") if c.name.lower() in self._formats else c for c in chosen)
        self._selection = replace(self._offered, features=features)
        options = {
            **call.options,
            "missing": part.settings.options.get("missing"),
            "metric": part.settings.metric,
        }
        self._call = replace(
            call, function=replace(call.function, metrics=(part.pipeline.metric,)), options=options
        )
        self.encoding = part.encoding(self._selection.features)
        self._predict = (
            part.predictor(output.name for output in call.function.outputs) if part.state else None
        )
        self._has_groups = any(len(array) > 1 for step in part.pipeline.steps for array in step)
        times = {name.lower() for name in part.settings.times}
        for column in (
            *self._selection.features,
            *(own.column for own in self._selection.auxiliaries.values()),
        ):
            if (column.kind == "time") != (column.name.lower() in times):
                raise other_type(column, "a number" if column.kind == "time" else "a date or time")

    def predict(self, rows: SourceRows, groups: Ints) -> dict[str, Any]:
        chosen = only_chosen(rows, self._offered, self._selection, self._formats, self._turns_points)
        return self._predict_chosen(chosen, groups)

    def _predict_chosen(self, rows: SourceRows, groups: Ints) -> dict[str, Any]:
        matrix, metric = Matrix.of(self._call, self._selection, rows, self.encoding), self._call.metric
        if metric.on_globe:
            check_ranges(self._call, self.encoding, *matrix.extremes())
        usable = matrix.usable & (groups != UNSEEN)
        if self._predict is None:
            return {"cluster": np.ma.masked_array(np.full(rows.count, NOISE, np.int32), ~usable)}
        points = self._pipeline.embed(matrix.values, groups if self._has_groups else None)
        if metric.needs_direction:
            usable &= ~np.isnan(points[:, 0])
        found = self._predict(NewRows(points, np.where(usable, groups, SKIPPED), matrix.rows.auxiliaries))
        columns = {"cluster": found.labels, **found.columns}
        if OUTLIER_SCORE in self._call.function.outputs and OUTLIER_SCORE.name not in columns:
            columns[OUTLIER_SCORE.name] = columns[MODEL_DISTANCE.name]
        return columns if usable.all() else {name: _only_where(usable, own) for name, own in columns.items()}


def _nulls_like(values: Any, count: int) -> Any:
    return np.ma.masked_array(np.zeros((count, *values.shape[1:]), values.dtype), True)


def _only_where(usable: Any, values: Floats) -> Any:
    masked = np.ma.masked_array(values, False)
    masked[~usable] = np.ma.masked
    return masked
