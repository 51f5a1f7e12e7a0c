"""The ways into `kmeans`. A call without limits goes straight on to plain k-means."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers import model
from dbclust.algorithms.centers.nearest import with_distances
from dbclust.algorithms.kmeans import method, passes, refit
from dbclust.algorithms.kmeans.model import MODEL as PLAIN_MODEL
from dbclust.algorithms.limits.group import Placed, fit_group
from dbclust.algorithms.limits.request import KMeansOptions, Limits
from dbclust.algorithms.primitives.blocks import Block, Group
from dbclust.algorithms.primitives.model_protocol import FittedModel, KeptCenters, ModelClusters
from dbclust.algorithms.primitives.points import Clustering, Floats, Labels, Points
from dbclust.algorithms.primitives.segments import Centers, bounds_of
from dbclust.algorithms.primitives.sorting import value_order
from dbclust.runtime.errors import DataError, TooLargeError

Start = str | Floats | KeptCenters


def fit_with_limits(
    points: Points, limits: Limits, k: int | None, init: Start, **options: Any
) -> tuple[Centers, Labels]:
    labels = np.empty(len(points.values), np.int32)
    order = value_order(np.column_stack([points.values, points.weights]), points.bounds)
    group_count = len(points.bounds) - 1

    def fit(group: int) -> Placed | DataError:
        rows = order[points.bounds[group] : points.bounds[group + 1]]
        own = KMeansOptions(_start_of(group, init, k), **options)
        try:
            placed = fit_group(
                Points.of(points.values[rows], points.weights[rows], points.metric), k, limits, own
            )
        except DataError as error:  # so that the refusal does not depend on which thread is first
            return DataError(f"in a group of {len(rows):,} rows, {error}") if group_count > 1 else error
        labels[rows] = placed.labels
        return placed

    centers = []
    for found in runtime.run_each(fit, range(group_count)):
        if isinstance(found, DataError):
            raise found
        centers.append(found.centers)
    return Centers(np.concatenate(centers), bounds_of([len(own) for own in centers])), labels


def _start_of(group: int, init: Start, k: int | None) -> str | Floats:
    if isinstance(init, KeptCenters):
        centers = init.centers.group(group)
        return centers[None] if len(centers) == k else "k-means++"
    return init if isinstance(init, str) else init[group : group + 1]


def _either(plain: Callable[..., Any], limited: Callable[..., Any]) -> Callable[..., Any]:
    def run(rows: Any, **options: Any) -> Any:
        limits = Limits._make(options.pop(name, None) for name in Limits._fields)
        return limited(rows, limits, **options) if any(limits) else plain(rows, **options)

    return run


def _label(points: Points, limits: Limits, **options: Any) -> Clustering:
    return with_distances(points, *fit_with_limits(points, limits, **options))


def _label_block(block: Block, limits: Limits, **options: Any) -> Clustering:
    return refit.labelled(block.points, *_clusters(block, limits, **options))


def _fit_model(block: Block, limits: Limits, **options: Any) -> FittedModel:
    return model.model_of(_clusters(block, limits, **options)[0])


def _clusters(block: Block, limits: Limits, init: Start, **options: Any) -> tuple[ModelClusters, Labels]:
    """Numbered by size, or as those of the model in `init`."""
    centers, labels = fit_with_limits(block.points, limits, init=init, **options)
    clusters = model.numbered(centers, labels, block)
    if isinstance(init, KeptCenters):
        kept = refit.matched_numbers(block.points, centers, init)
        clusters = clusters._replace(numbers=np.where(kept < 0, clusters.numbers, kept))
    return clusters, labels


def _refuse_passes(group: Group, limits: Limits, **options: Any) -> None:
    raise TooLargeError(
        f"limits on sizes and radii need a whole group in memory, and one of {group.count:,} rows is over the budget "
        "(half of memory_limit). Raise memory_limit, cut the rows into smaller groups with partition_by, or round "
        "the features and give each distinct row's count as weight."
    )


kmeans = _either(method.kmeans, _label)
label_in_passes = _either(passes.label, _refuse_passes)
label_from_model = _either(refit.label, _label_block)
label_from_model_in_passes = _either(refit.label_in_passes, _refuse_passes)

assert PLAIN_MODEL.fit_in_passes
MODEL = PLAIN_MODEL._replace(
    fit=_either(PLAIN_MODEL.fit, _fit_model), fit_in_passes=_either(PLAIN_MODEL.fit_in_passes, _refuse_passes)
)
