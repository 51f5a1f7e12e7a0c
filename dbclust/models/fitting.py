"""Fitting a model on rows in memory. The fits and the numbering are those of the methods themselves."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dbclust.algorithms.birch import method as birch
from dbclust.algorithms.bisecting import method as bisecting
from dbclust.algorithms.centers.lloyd import Fit
from dbclust.algorithms.dbscan.method import CORE_ROLE
from dbclust.algorithms.distances.means import means_of
from dbclust.algorithms.isodata import method as isodata
from dbclust.algorithms.kmeans import method as kmeans
from dbclust.algorithms.kmedoids import method as kmedoids
from dbclust.algorithms.primitives.numbering import measure_clusters
from dbclust.algorithms.primitives.points import NOISE, Floats, Points
from dbclust.algorithms.primitives.segments import Centers, bounds_of, per_row, places_in_group, subset
from dbclust.algorithms.primitives.sorting import distinct_points
from dbclust.algorithms.primitives.sums import sum_by_label
from dbclust.execution import in_memory
from dbclust.execution.request import Request
from dbclust.features.choice import Selection
from dbclust.features.dataset import Dataset, prepare
from dbclust.features.resolution import check_resolution
from dbclust.features.rows import SourceRows
from dbclust.functions.calls import Call
from dbclust.functions.stored.cluster_model import METHODS
from dbclust.models import refit
from dbclust.models.center_fits import CenterFit, describe, numbered
from dbclust.models.rows import Clusters, Rule, joined, model_rows, weightless_rows
from dbclust.models.starts import Starts

_FITS: Mapping[str, Callable[..., Fit]] = {
    "kmeans": kmeans.fit_kmeans,
    "birch": birch.fit_birch,
    "isodata": isodata.fit_isodata,
}


def method_call(call: Call) -> Call:
    """The call of the method that a `cluster_model` names."""
    method = METHODS.methods[call["method"]]
    defaults = {option.name: option.default for option in method.all_options}
    given = {name: value for name, value in METHODS.arguments(call.options).items() if value is not None}
    return Call(method, defaults | given, call.kinds)


def fit_model(request: Request, rows: SourceRows) -> dict[str, Any]:
    return joined(fit_groups(request.call, request.selection, prepare(request.call, request.selection, rows)))


def fit_groups(model_call: Call, selection: Selection, dataset: Dataset) -> list[Any]:
    """The `model_rows` of whole groups. Their `group_row` is the group's code."""
    call, parts = method_call(model_call), []
    if dataset.group_count:
        if call.function.name == "dbscan":
            rule, clusters = _fit_dbscan(call, dataset)
        else:
            rule, clusters = describe(_fit_centers(call, dataset), dataset.space)
        parts.append(model_rows(call, selection, dataset.encoding, rule, clusters, dataset.group_codes()))
    if len(dataset.weightless):
        codes = (
            np.zeros(1, np.int64) if dataset.groups is None else np.unique(dataset.groups[dataset.weightless])
        )
        parts.append(weightless_rows(call, selection, dataset.encoding, codes))
    return parts


def _fit_centers(call: Call, dataset: Dataset) -> CenterFit:
    check_resolution(call, dataset)
    if isinstance(call.options.get("init"), Starts):
        return refit.fit_from_model(call, dataset)[0]
    points, method, options = dataset.points, call.function.name, in_memory.method_options(call, dataset)
    children, is_medoid = None, None
    if method == "bisecting_kmeans":
        nodes, children = tree = bisecting.fit_bisecting(points, **options)
        labels = bisecting.label_rows(points, tree).labels
    elif method == "kmedoids":
        nodes = kmedoids.fit_kmedoids(points, **options)
        found = kmedoids.label_rows(points, nodes)
        labels, is_medoid = found.labels, found.columns["role"] == kmedoids.MEDOID
    else:
        nodes, labels, _ = _FITS[method](points, **options)

    fit = numbered(nodes, children, labels, points, dataset.raw)
    if is_medoid is None:
        return fit
    medoid_labels = np.where(is_medoid, labels, np.int32(NOISE))
    smallest = measure_clusters(medoid_labels, dataset.raw, points.weights, points.bounds, nodes.bounds)[1]
    return fit._replace(members=dataset.raw[smallest])


def _fit_dbscan(call: Call, dataset: Dataset) -> tuple[Rule, Clusters]:
    """The rule is the distinct core rows. Every group gets a row for its noise, and a centre is a mean."""
    points, found = dataset.points, in_memory.cluster(call, dataset)
    timed = points._replace(values=in_memory.tie_breakers(points.values, dataset.auxiliaries))
    core, core_rows = subset(timed, found.columns["role"] == CORE_ROLE)
    kept = np.empty(0, np.int64)
    if len(core_rows):
        kept = core_rows[distinct_points(core._replace(bounds=np.unique(core.bounds))).first_row]
    core_groups = np.searchsorted(points.bounds, kept, "right") - 1
    cores = Centers(timed.values[kept], np.searchsorted(core_groups, np.arange(len(points.bounds))))
    rule = Rule(dataset.space, cores, found.labels[kept], eps=_radii(call, points))

    bounds = bounds_of(np.maximum.reduceat(found.labels, points.bounds[:-1]) + 2)
    places = (per_row(bounds[:-1], points.bounds) + found.labels + 1).astype(np.int32)
    sums = sum_by_label(points.values, points.weights, places, int(bounds[-1]))
    centers = dataset.space.restore(
        means_of(sums, points.metric), per_row(np.arange(dataset.group_count), bounds)
    )
    return rule, Clusters(bounds, (places_in_group(bounds) - 1).astype(np.int32), sums.weights, centers)


def _radii(call: Call, points: Points) -> Floats:
    if call["eps"] != "auto":
        return np.full(len(points.bounds) - 1, call["eps"])
    from dbclust.algorithms.dbscan.k_distances import suggest_eps  # other calls need not load its kernels

    return suggest_eps(points, call["min_pts"])
