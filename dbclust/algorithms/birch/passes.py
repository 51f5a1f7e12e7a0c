"""BIRCH on a group over the memory budget."""

from typing import Any

import numpy as np

from dbclust.algorithms.birch import waves
from dbclust.algorithms.birch.method import global_centers
from dbclust.algorithms.centers import nearest
from dbclust.algorithms.centers.passes import by_nearest_center, run_lloyd
from dbclust.algorithms.kmeans.method import TOL
from dbclust.algorithms.primitives.blocks import ByBlock, Group, on_points
from dbclust.algorithms.primitives.points import Floats, Points
from dbclust.algorithms.primitives.segments import Centers
from dbclust.runtime.passes import Pass, Passes


def label(group: Group, **options: Any) -> Passes[ByBlock]:
    return by_nearest_center(fit_birch(group, **options))


def fit_birch(
    group: Group, k: int | None, threshold: float | None, branching: int, leaf_size: int, min_size: float
) -> Passes[Centers]:
    k = None if k is None else min(k, group.count)
    tree, some_rows = yield from waves.grow_tree(group, k, threshold, branching, leaf_size)
    state = global_centers(tree, group.metric, k, min_size)
    if _cluster_weights(some_rows, state.centers).all():
        return Centers.of(state.centers)
    weights = yield Pass(on_points(_cluster_weights, state.centers), sum, "assigning")
    if k is None or weights.all():
        return Centers.of(state.centers[weights > 0])
    centers, _ = yield from run_lloyd(group, state, TOL)
    return Centers.of(centers)


def _cluster_weights(points: Points, centers: Floats) -> Any:
    return np.bincount(nearest.nearest_labels(points, Centers.of(centers)), points.weights, len(centers))
