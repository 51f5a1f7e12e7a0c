"""DBSCAN as a stored model: its distinct core rows. A new row joins the nearest within `eps`, as a border row does."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from dbclust.algorithms.centers.nearest_point import nearest_point_search, stored_points
from dbclust.algorithms.dbscan.method import BORDER_ROLE, CORE_ROLE, run
from dbclust.algorithms.labelled_rows.storing import (
    clusters_with_means,
    counted_copies,
    distinct_rows,
    nearest_other,
)
from dbclust.algorithms.neighbors.noise import join_nearest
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
from dbclust.algorithms.primitives.numbering import number_by_size
from dbclust.algorithms.primitives.points import NOISE, Clustering, Floats, Labels, Points
from dbclust.algorithms.primitives.segments import Centers, per_row, select_groups, subset
from dbclust.algorithms.primitives.sorting import value_order
from dbclust.algorithms.scores.members import owners


def _fit(block: Block, noise: str | None = None, **options: Any) -> FittedModel:
    points, found = block.points, run(block.points, **options)
    labels = number_by_size(found.labels, block.tie_breakers(), points.weights, points.bounds)
    timed = points._replace(values=np.column_stack([points.values, *block.auxiliaries.values()]))
    roles, state = found.columns["role"], {}
    state["points"], state["clusters"] = distinct_rows(timed, labels, roles == CORE_ROLE)
    state["eps"] = ByGroup.one_each(_radii(points, options["eps"], options["min_pts"]))
    if noise == "nearest":
        is_border = (roles == BORDER_ROLE) & (points.weights > 0)
        state["border_points"], state["border_clusters"] = distinct_rows(timed, labels, is_border)
        labels = join_nearest(points, labels)
    return FittedModel(state, clusters_with_means(points, labels, with_noise=True), labels)


def _radii(points: Points, eps: float | str, min_pts: int) -> Floats:
    if not isinstance(eps, str):
        return np.full(len(points.bounds) - 1, eps)
    from dbclust.algorithms.dbscan.k_distances import suggest_eps  # other calls need not load its kernels

    return suggest_eps(points, min_pts)


def _predictor(state: State, metric: int, width: int, options: Mapping[str, Any]) -> Predict:
    max_gap = options.get("max_gap")
    cores, clusters = stored_points(state, width + (max_gap is not None))
    if options.get("outlier_score"):
        return _at_any_distance([(cores, clusters)], metric, width)
    radii = state["eps"].values.reshape(len(cores.bounds) - 1)
    within_eps = nearest_point_search(cores, clusters, metric, radii, max_gap)
    if options.get("noise") != "nearest":
        return within_eps
    borders = {"points": state["border_points"], "clusters": state["border_clusters"]}
    members = [(cores, clusters), stored_points(borders, cores.values.shape[1])]
    return partial(_with_noise_joined, within_eps, _at_any_distance(members, metric, width))


def _at_any_distance(parts: list[tuple[Centers, Labels]], metric: int, width: int) -> Predict:
    """The nearest of the stored points, at any time. Ties go as in `join_nearest`."""
    values = np.concatenate([points.values[:, :width] for points, _ in parts])
    clusters = np.concatenate([labels for _, labels in parts])
    groups = np.concatenate([owners(points.bounds) for points, _ in parts])
    order = value_order(np.column_stack((groups, values, clusters)), np.array([0, len(values)]))
    bounds = np.sum([points.bounds for points, _ in parts], axis=0)
    search = nearest_point_search(Centers(values[order], bounds), clusters[order], metric)
    return lambda rows: search(rows._replace(auxiliaries={}))


def _with_noise_joined(within_eps: Predict, nearest: Predict, rows: NewRows) -> Clustering:
    """A row that joins has no distance, as noise has none."""
    found = within_eps(rows)
    noise = np.flatnonzero((found.labels == NOISE) & (rows.groups != SKIPPED))
    found.labels[noise] = nearest(NewRows(rows.values[noise], rows.groups[noise], {})).labels
    return found


def _held_out(fitted: FittedModel, block: Block, options: Mapping[str, Any]) -> Clustering:
    """A row would reach only those core rows that are core without it. A model in time keeps no distances."""
    points, groups, radii = block.points, owners(block.points.bounds), fitted.state["eps"].values
    labels = fitted.labels
    assert labels is not None
    if "max_gap" in options:
        return Clustering(labels)
    is_core = np.empty(len(groups), np.bool_)
    for radius in np.unique(radii).tolist():
        own = run(select_groups(points, radii == radius), radius, options["min_pts"] + 1)
        is_core[per_row(radii == radius, points.bounds)] = own.columns["role"] == CORE_ROLE
    rows = counted_copies(points)
    cores, kept = subset(rows.points, np.bincount(rows.of_row, is_core) > 0)
    found = nearest_other(ByGroup(cores.values, cores.bounds), labels[rows.first_row[kept]], rows)
    is_noise = ~(found.columns["distance"] <= radii[groups])
    found.columns["distance"][is_noise] = np.nan
    found.labels[is_noise] = labels[is_noise] if options.get("noise") == "nearest" else NOISE
    return found


MODEL = ModelProtocol(_fit, _predictor, held_out=_held_out)
