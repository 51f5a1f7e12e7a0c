"""Labelling a batch of rows with a model. No row's label depends on another row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dbclust.algorithms.neighbors.lookup import NO_TIMES, NONE
from dbclust.algorithms.primitives.columns import column_ranges
from dbclust.algorithms.primitives.points import NOISE, Floats, Ints
from dbclust.execution.request import Request
from dbclust.features.dataset import check_ranges
from dbclust.features.encoding import Encoding, encode
from dbclust.features.rows import SourceRows, as_matrix
from dbclust.features.schema import CATEGORIES, SEQUENCES, SourceColumn
from dbclust.features.space import Space
from dbclust.models.keys import UNSEEN, GroupFinder
from dbclust.models.loading import Model
from dbclust.models.search import search_for
from dbclust.models.signature import other_type
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show


class Predictor:
    """For the request of a `cluster_predict`. Thread-safe."""

    def __init__(self, request: Request, model: Model) -> None:
        self._call, self._selection, self._model = request.call, request.selection, model
        features = self._selection.features
        self._parts = self._selection.parts
        self._widths = dict(zip(features, model.widths, strict=True))
        self._categories = {c: texts for c, texts in zip(features, model.categories, strict=True) if texts}
        self._has_points = np.diff(model.rule.points.bounds) > 0
        self._groups = GroupFinder(model.groups)
        self._search = search_for(model)
        times = {name.lower() for name in model.times}
        for column in (*features, *(auxiliary.column for auxiliary in self._selection.auxiliaries.values())):
            if (column.kind == "time") != (column.name.lower() in times):
                raise other_type(column, "a number" if column.kind == "time" else "a date or time")

    def predict(self, columns: Sequence[Any]) -> dict[str, Any]:
        """`cluster` and `distance`, with NULL masked or NaN.

        `columns` are Arrow arrays: those that a `RowCollector` takes, then one for each `partition_by` column.
        """
        count, after_parts = len(columns[0]), columns[len(self._parts) :]
        values, encoding = self._encode(columns, count)
        times, keys = NO_TIMES, after_parts[len(self._selection.auxiliaries) :]
        usable = np.ones(count, np.bool_) if np.isfinite(values).all() else column_ranges(values).is_whole
        if self._selection.auxiliaries:
            times = after_parts[0].to_numpy(zero_copy_only=False)
            usable &= np.isfinite(times)
        if self._call.metric == "haversine":
            check_ranges(self._call, encoding, column_ranges(values))

        groups = self._groups.find(keys, count)
        usable &= groups != UNSEEN
        embedded = self._embed(values, groups)
        if self._call.metric == "cosine":
            usable &= values.any(axis=1) & ~np.isnan(embedded[:, 0])
        searched = usable & self._has_points.take(groups)
        labels, distances = self._search(embedded, times, np.where(searched, groups, NONE))
        if self._model.rule.eps is None and (searched & ((labels == NOISE) | np.isinf(distances))).any():
            raise DataError(
                "a row lies too far from the model's centres to measure in float64. "
                "Filter it out in a query as the source."
            )
        return {
            "cluster": labels if usable.all() else np.ma.masked_array(labels, ~usable),
            "distance": distances,
        }

    def _encode(self, columns: Sequence[Any], count: int) -> tuple[Floats, Encoding]:
        parts = [
            column if part[0].kind in CATEGORIES else self._numbers(part[0], column)
            for part, column in zip(self._parts, columns, strict=False)
        ]
        return encode(self._selection, SourceRows(count, parts), self._categories)

    def _numbers(self, first: SourceColumn, column: Any) -> Floats:
        matrix = as_matrix(first, column)
        if matrix is None:
            return np.full((len(column), self._widths[first]), np.nan)
        if first.kind in SEQUENCES and matrix.shape[1] != self._widths[first]:
            raise DataError(
                f"{show(first.name)} has {matrix.shape[1]} elements, but the model was fitted on "
                f"{self._widths[first]}. Keep rows of that length in a query as the source."
            )
        numbers: Floats = np.require(matrix, np.float64, ["C", "W"])
        return numbers

    def _embed(self, values: Floats, groups: Ints) -> Floats:
        space = self._model.rule.space
        if space.offset is not None and space.divisor is not None and len(space.offset) > 1:
            space = Space(space.metric, space.offset.take(groups, axis=0), space.divisor.take(groups, axis=0))
        with np.errstate(all="ignore"):
            return space.embed(values, np.arange(len(values) + 1))
