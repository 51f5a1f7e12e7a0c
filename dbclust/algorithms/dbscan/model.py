"""DBSCAN as a stored model: its distinct core rows. A new row joins the nearest within `eps`, as a border row does."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dbclust.algorithms.centers.nearest_point import nearest_point_search, stored_points
from dbclust.algorithms.dbscan.method import CORE_ROLE, run
from dbclust.algorithms.distances.means import means_of
from dbclust.algorithms.primitives.blocks import Block
from dbclust.algorithms.primitives.model_protocol import (
    ByGroup,
    FittedModel,
    ModelClusters,
    ModelProtocol,
    Predict,
    State,
)
from dbclust.algorithms.primitives.numbering import number_by_size
from dbclust.algorithms.primitives.points import Floats, Labels, Points
from dbclust.algorithms.primitives.segments import bounds_of, per_row, places_in_group, subset
from dbclust.algorithms.primitives.sorting import distinct_points
from dbclust.algorithms.primitives.sums import sum_by_label


def _fit(block: Block, **options: Any) -> FittedModel:
    points, found = block.points, run(block.points, **options)
    labels = number_by_size(found.labels, block.tie_breakers(), points.weights, points.bounds)
    timed = points._replace(values=np.column_stack([points.values, *block.auxiliaries.values()]))
    core, core_rows = subset(timed, found.columns["role"] == CORE_ROLE)
    kept = np.empty(0, np.int64)
    if len(core_rows):
        kept = core_rows[distinct_points(core._replace(bounds=np.unique(core.bounds))).first_row]
    core_groups = np.searchsorted(points.bounds, kept, "right") - 1
    bounds = np.searchsorted(core_groups, np.arange(len(points.bounds)))
    state = {
        "points": ByGroup(timed.values[kept], bounds),
        "clusters": ByGroup(labels[kept], bounds),
        "eps": ByGroup.one_each(_radii(points, options["eps"], options["min_pts"])),
    }
    return FittedModel(state, _clusters(points, labels))


def _clusters(points: Points, labels: Labels) -> ModelClusters:
    """Every group gets a row for its noise, and a centre is a mean."""
    bounds = bounds_of(np.maximum.reduceat(labels, points.bounds[:-1]) + 2)
    places = (per_row(bounds[:-1], points.bounds) + labels + 1).astype(np.int32)
    sums = sum_by_label(points.values, points.weights, places, int(bounds[-1]))
    numbers = (places_in_group(bounds) - 1).astype(np.int32)
    return ModelClusters(bounds, numbers, sums.weights, means_of(sums, points.metric))


def _radii(points: Points, eps: float | str, min_pts: int) -> Floats:
    if not isinstance(eps, str):
        return np.full(len(points.bounds) - 1, eps)
    from dbclust.algorithms.dbscan.k_distances import suggest_eps  # other calls need not load its kernels

    return suggest_eps(points, min_pts)


def _predictor(state: State, metric: int, width: int, options: Mapping[str, Any]) -> Predict:
    max_gap = options.get("max_gap")
    cores, clusters = stored_points(state, width + (max_gap is not None))
    return nearest_point_search(
        cores, clusters, metric, state["eps"].values.reshape(len(cores.bounds) - 1), max_gap
    )


MODEL = ModelProtocol(_fit, _predictor)
