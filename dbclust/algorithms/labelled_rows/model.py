"""Any method's labelled rows as a stored model. A new row takes the label of the nearest, be it noise.

Where the method can leave a row alone, each cluster also has a reach, and a row beyond it is noise.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from dbclust.algorithms.centers.model import within_range
from dbclust.algorithms.centers.nearest_point import nearest_point_search, stored_points
from dbclust.algorithms.labelled_rows.storing import (
    clusters_with_means,
    counted_copies,
    distinct_rows,
    nearest_other,
)
from dbclust.algorithms.neighbors.queries import k_nearest_others
from dbclust.algorithms.primitives.blocks import Block
from dbclust.algorithms.primitives.model_protocol import (
    SKIPPED,
    ByGroup,
    FittedModel,
    ModelProtocol,
    NewRows,
    Predict,
    State,
)
from dbclust.algorithms.primitives.points import NOISE, Clustering, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import Centers, bounds_of, per_row, sizes_of
from dbclust.algorithms.scores.members import owners

_REACHED_MEMBERS = 4  # by every member of a cluster, besides itself


def _fit(block: Block, labels: Labels, **options: Any) -> FittedModel:
    points, state = block.points, {}
    state["points"], state["clusters"] = distinct_rows(points, labels, points.weights > 0)
    counts = np.maximum.reduceat(labels, points.bounds[:-1]).astype(np.int64) + 1
    if (reaches := _reaches(state, points.metric, bounds_of(counts), options)) is not None:
        state["reaches"] = ByGroup(reaches, bounds_of(counts))
    if not points.weights.all():
        # A row without weight draws no other to it. It is kept only where the rule would give it another label.
        groups = np.where(points.weights > 0, SKIPPED, owners(points.bounds))
        placed = _predictor(state, points.metric, points.values.shape[1], {})(
            NewRows(points.values, groups, {})
        )
        if (is_odd := (groups != SKIPPED) & (placed.labels != labels)).any():
            state["weightless_points"], state["weightless_clusters"] = distinct_rows(points, labels, is_odd)
    return FittedModel(
        state, clusters_with_means(points, labels, "reaches" in state or labels.min() == NOISE)
    )


def _reaches(state: State, metric: int, bounds: Ints, options: Mapping[str, Any]) -> Floats | None:
    """By cluster: the radius at which the method cut, or else the sparsest member's distance to a few others."""
    if options.get("noise") == "nearest":
        return None
    radius = options.get("eps") if options.get("cut") is None else options["cut"]
    if radius is not None and options.get("xi") is None:
        return np.full(bounds[-1], float(radius))
    if "noise" not in options:
        return None
    (values, row_bounds), labels = state["points"], state["clusters"].values
    clusters = (per_row(bounds[:-1], row_bounds) + labels)[labels != NOISE]
    reaches = np.zeros(bounds[-1])
    if len(clusters):
        present, sizes = np.unique(clusters, return_counts=True)
        members = values[labels != NOISE][np.argsort(clusters, kind="stable")]
        by_cluster = Points(members, np.ones(len(members)), metric, bounds_of(sizes))
        distances = k_nearest_others(by_cluster, _REACHED_MEMBERS).distances
        farthest = distances.max(axis=1, initial=0, where=np.isfinite(distances))
        reaches[present] = np.maximum.reduceat(farthest, by_cluster.bounds[:-1])
    return reaches


def _predictor(state: State, metric: int, width: int, options: Mapping[str, Any]) -> Predict:
    rows, clusters = stored_points(state, width)
    if options.get("outlier_score"):
        members = Centers(rows.values[clusters != NOISE], bounds_of(clusters != NOISE)[rows.bounds])
        return nearest_point_search(members, clusters[clusters != NOISE], metric)
    nearest = nearest_point_search(rows, clusters, metric)
    if "reaches" in state:
        reaches = state["reaches"]
        if reaches.values.ndim != 1 or (clusters >= per_row(sizes_of(reaches.bounds), rows.bounds)).any():
            raise ValueError("a cluster has no reach")
        nearest = partial(_nearest_within_reach, nearest, reaches)
    elif clusters.min() != NOISE:
        nearest = partial(within_range, nearest)
    if "weightless_points" not in state:
        return nearest
    odd = {"points": state["weightless_points"], "clusters": state["weightless_clusters"]}
    radii = np.zeros(len(rows.bounds) - 1)
    return partial(_unless_kept, nearest, nearest_point_search(*stored_points(odd, width), metric, radii))


def _nearest_within_reach(nearest: Predict, reaches: ByGroup, rows: NewRows) -> Clustering:
    return _within_reach(nearest(rows), reaches, rows.groups)


def _within_reach(found: Clustering, reaches: ByGroup, groups: Ints) -> Clustering:
    labels, distances = found.labels, found.columns["distance"]
    placed = np.flatnonzero(labels != NOISE)
    limits = reaches.values[reaches.bounds[groups[placed]] + labels[placed]]
    labels[placed[distances[placed] > limits]] = NOISE
    distances[labels == NOISE] = np.nan
    return found


def _unless_kept(nearest: Predict, equal: Predict, rows: NewRows) -> Clustering:
    found, kept = nearest(rows), equal(rows)
    is_kept = kept.columns["distance"] == 0
    found.labels[is_kept] = kept.labels[is_kept]
    found.columns["distance"][is_kept] = np.where(kept.labels[is_kept] == NOISE, np.nan, 0)
    return found


def _held_out(fitted: FittedModel, block: Block, options: Mapping[str, Any]) -> Clustering:
    state, groups = fitted.state, owners(block.points.bounds)
    clusters, bounds = state["clusters"]
    found = nearest_other(state["points"], clusters, counted_copies(block.points))
    if "reaches" in state:
        return _within_reach(found, state["reaches"], groups)
    is_alone = np.isnan(found.columns["distance"])
    found.labels[is_alone] = clusters[bounds[groups[is_alone]]]
    return found


MODEL = ModelProtocol(_fit, _predictor, held_out=_held_out, takes_labels=True)
