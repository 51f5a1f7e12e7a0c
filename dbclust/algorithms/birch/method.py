"""BIRCH: one summary of the rows in a CF tree, k-means on its entries, and each row to its nearest centre."""

from typing import Any

import numpy as np

from dbclust.algorithms.birch.cf_growth import SEED, SMALL_TREE, build_tree
from dbclust.algorithms.birch.cf_tree import CFTree
from dbclust.algorithms.centers.center_sets import (
    at_least,
    heavy_enough,
    nearest_fit,
    of_groups,
    replace_groups,
    without_empty,
)
from dbclust.algorithms.centers.lloyd import Fit, State, lloyd
from dbclust.algorithms.centers.nearest import with_distances
from dbclust.algorithms.centers.sampling import (
    representatives,
)
from dbclust.algorithms.distances.means import onto_sphere
from dbclust.algorithms.kmeans.method import MAX_ITER, TOL, first_centers, sample_size
from dbclust.algorithms.primitives.points import Clustering, Points
from dbclust.algorithms.primitives.segments import Centers, join_groups, select_groups, sizes_of, subset
from dbclust.algorithms.primitives.sorting import distinct_points


def birch(points: Points, *options: Any, **named: Any) -> Clustering:
    """Takes all groups at once, with rows in any order. O(n d log entries) to build the tree."""
    fit = fit_birch(points, *options, **named)
    return with_distances(points, fit.centers, fit.labels)


def fit_birch(
    points: Points,
    k: int | None = None,
    threshold: float | None = None,
    branching: int = 32,
    leaf_size: int = 32,
    min_size: float = 0.0,
) -> Fit:
    rows = sizes_of(points.bounds)
    k = None if k is None else min(k, int(rows.max()))
    if threshold is None and rows.max() <= SMALL_TREE:  # the threshold stays 0, so each row is an entry
        entries = representatives(points, SMALL_TREE, 1, SEED)
    else:
        trees = (
            build_tree(points.group(group), k, threshold, branching, leaf_size) for group in range(len(rows))
        )
        entries = join_groups([_entries(tree, points.metric) for tree in trees])
    centers = _cluster_entries(entries, k, min_size)
    if k is None:
        return without_empty(points, nearest_fit(points, centers))
    if (short := sizes_of(centers.bounds) < np.minimum(k, rows)).any():
        start = at_least(of_groups(centers, short), np.minimum(k, rows[short]))
        centers = replace_groups(
            centers, short, lloyd(select_groups(points, short), start, MAX_ITER, TOL).centers
        )
    fit = nearest_fit(points, centers)
    return fit if fit.weights.all() else without_empty(points, lloyd(points, centers, 0, TOL))


def global_centers(tree: CFTree, metric: int, k: int | None, min_size: float) -> State:
    """Phases 2 and 3. If fewer than k of these centres get rows, Lloyd's rounds go on from this state."""
    centers = _cluster_entries(_entries(tree, metric), k, min_size)
    is_short = k is not None and len(centers.values) < k
    return State(at_least(centers, k or 0).values, MAX_ITER if is_short else 0)


def _entries(tree: CFTree, metric: int) -> Points:
    entries = tree.entries()
    return Points.of(onto_sphere(metric, entries.means), entries.weights, metric)


def _cluster_entries(entries: Points, k: int | None, min_size: float) -> Centers:
    if entries.weights.min() < min_size:
        entries = distinct_points(entries).points  # values settle which of the equally heavy stay
        entries = subset(entries, heavy_enough(entries.weights, entries.bounds, min_size, k or 1))[0]
    if k is None:
        return Centers(entries.values, entries.bounds)
    sample = representatives(entries, sample_size(k, entries.values.shape[1]), k, SEED)
    start = first_centers(sample, k, "k-means++", 1, MAX_ITER, TOL, SEED)
    return lloyd(entries, start, MAX_ITER, TOL).centers
