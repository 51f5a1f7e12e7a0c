"""The model of a method whose rows belong to their nearest centres. Its state is those and their clusters."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from dbclust.algorithms.centers import nearest
from dbclust.algorithms.centers.lloyd import Fit
from dbclust.algorithms.centers.nearest_point import nearest_point_search, stored_points
from dbclust.algorithms.primitives.blocks import Block, Group, on_points
from dbclust.algorithms.primitives.cluster_sizes import count_clusters
from dbclust.algorithms.primitives.model_protocol import (
    SKIPPED,
    ByGroup,
    FittedModel,
    KeptCenters,
    ModelClusters,
    ModelProtocol,
    NewRows,
    Predict,
    State,
)
from dbclust.algorithms.primitives.numbering import number_by_size
from dbclust.algorithms.primitives.points import NOISE, Clustering, Labels
from dbclust.algorithms.primitives.segments import Centers, per_row
from dbclust.runtime.errors import DataError
from dbclust.runtime.passes import Passes


def center_model(fit: Callable[..., Fit], fit_in_passes: Callable[..., Passes[Centers]]) -> ModelProtocol:
    return ModelProtocol(
        partial(fit_centers, fit), predictor, partial(fit_centers_in_passes, fit_in_passes), centers
    )


def fit_centers(fit: Callable[..., Fit], block: Block, **options: Any) -> FittedModel:
    found = fit(block.points, **options)
    return model_of(numbered(found.centers, found.labels, block))


def fit_centers_in_passes(
    fit: Callable[..., Passes[Centers]], group: Group, **options: Any
) -> Passes[FittedModel]:
    found = yield from fit(group, **options)
    return model_of((yield from numbered_in_a_pass(found, on_points(nearest.label_rows, found))))


def numbered(found: Centers, labels: Labels, block: Block) -> ModelClusters:
    """By size. `labels` count each group's centres."""
    _, weights, _, bounds = block.points
    center_of_row = per_row(found.bounds[:-1], bounds) + labels
    numbers = np.zeros(found.bounds[-1], np.int32)
    numbers[center_of_row] = number_by_size(labels, block.raw, weights, bounds)
    sizes = np.bincount(center_of_row, weights, len(numbers)).astype(np.float64)
    return ModelClusters(found.bounds, numbers, sizes, found.values)


def numbered_in_a_pass(found: Centers, label: Callable[[Block], Clustering]) -> Passes[ModelClusters]:
    counted = yield from count_clusters(label)
    return ModelClusters(found.bounds, counted.numbers(), counted.sizes, found.values)


def model_of(clusters: ModelClusters) -> FittedModel:
    points, numbers = ByGroup(clusters.centers, clusters.bounds), ByGroup(clusters.numbers, clusters.bounds)
    return FittedModel({"points": points, "clusters": numbers}, clusters)


def centers(state: State) -> KeptCenters:
    return KeptCenters(Centers(*state["points"]), state["clusters"].values)


def predictor(state: State, metric: int, width: int, options: Mapping[str, Any]) -> Predict:
    return partial(within_range, nearest_point_search(*stored_points(state, width), metric))


def within_range(predict: Predict, rows: NewRows) -> Clustering:
    found = predict(rows)
    if ((rows.groups != SKIPPED) & ((found.labels == NOISE) | np.isinf(found.columns["distance"]))).any():
        raise DataError(
            "a row lies too far from the model's centres to measure in float64. "
            "Filter it out in a query as the source."
        )
    return found
