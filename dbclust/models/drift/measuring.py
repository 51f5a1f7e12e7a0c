"""Measuring a batch of rows against a model's baseline."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbclust.algorithms.primitives.points import NOISE, Clustering, Ints
from dbclust.execution.request import Request
from dbclust.features.checks import check_weights
from dbclust.features.rows import SourceRows
from dbclust.models.baseline import Baseline, ClusterFinder, distances_in
from dbclust.models.keys import UNSEEN
from dbclust.models.loading import Model, ModelPart
from dbclust.models.predicting import PartPredictor, Predictor


class Measurer(Predictor):
    """Gives `cluster` and the `DRIFT_MEASURES`."""

    def __init__(self, request: Request, model: Model) -> None:
        super().__init__(request, model)
        self._baseline, self._finder = Baseline.of(model), ClusterFinder(model.numbers, model.bounds)

    def _part_predictor(self, request: Request, part: ModelPart) -> PartPredictor:
        function = replace(request.call.function, outputs=(part.measure,))
        return _PartMeasurer(
            replace(request, call=replace(request.call, function=function)), self.model.signature, part
        )

    def predict(self, columns: Sequence[Any]) -> dict[str, Any]:
        rows, groups = self._read_batch(columns)
        weights = rows.auxiliaries.get("weight", np.ones(rows.count))
        check_weights(self._selection, weights)
        found = self._label(rows, groups)
        labels = np.ma.masked_array(found["cluster"], ~np.isfinite(weights))
        distances = np.ma.filled(found.get("distance", np.full(rows.count, np.nan)), np.nan)
        levels = self._baseline.levels(self._finder(groups, labels.data), distances)
        return {
            "cluster": labels,
            "model_group": groups,
            "weight": weights,
            "distance": distances,
            "level": levels,
        }


class _PartMeasurer(PartPredictor):
    def _predict_chosen(self, rows: SourceRows, groups: Ints) -> dict[str, Any]:
        """A row that gets no label for a category that is new has moved, and is not merely incomplete."""
        found = super()._predict_chosen(rows, groups)
        labels = np.ma.masked_array(found["cluster"])
        if np.ma.is_masked(labels):
            for part, block in zip(self._selection.parts, rows.parts, strict=True):
                if (texts := self.encoding.categories.get(part[0])) is not None:
                    is_new = pc.and_not(block.is_valid(), pc.is_in(block, pa.array(texts, block.type)))
                    labels[is_new.to_numpy(zero_copy_only=False) & labels.mask & (groups != UNSEEN)] = NOISE
        return {"cluster": labels, "distance": distances_in(Clustering(labels, found))}
