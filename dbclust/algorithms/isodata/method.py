"""ISODATA: k-means that discards small clusters, splits wide ones and merges close ones.

The steps are those of Tou and Gonzalez, "Pattern Recognition Principles" (1974). They run on a sample, for all
groups together, and Lloyd's rounds on all rows follow.
"""

import math
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.center_sets import (
    at_least,
    heavy_enough,
    keep_centers,
    nearest_fit,
    of_groups,
    replace_groups,
    without_empty,
)
from dbclust.algorithms.centers.lloyd import Fit, lloyd
from dbclust.algorithms.centers.nearest import with_distances
from dbclust.algorithms.centers.sampling import representatives
from dbclust.algorithms.distances.metrics import reduced_radius
from dbclust.algorithms.isodata.steps import measure, merge, split
from dbclust.algorithms.kmeans.method import MAX_ITER, TOL, first_centers
from dbclust.algorithms.primitives.points import Clustering, Flags, Floats, Points
from dbclust.algorithms.primitives.segments import Centers, select_groups, sizes_of

# In units of a cluster's spread. The halves of a split end up just too far apart to merge again.
_DEFAULT_MAX_STD = 2.0
_DEFAULT_MIN_DISTANCE = 3.0


def sample_size(k: int) -> int:
    return max(16_384, 128 * k)


def isodata(points: Points, *options: Any, **named: Any) -> Clustering:
    """Takes all groups at once, with rows in any order."""
    fit = fit_isodata(points, *options, **named)
    return with_distances(points, fit.centers, fit.labels)


def fit_isodata(
    points: Points,
    k: int,
    min_size: float = 0.0,
    max_std: float | None = None,
    min_distance: float | None = None,
    max_merges: int = 2,
    max_iter: int = 30,
    init: str | Floats = "k-means++",
    seed: int = 0,
) -> Fit:
    sample = representatives(points, sample_size(k), k, seed, grows=True)
    centers = explore(sample, k, min_size, max_std, min_distance, max_merges, max_iter, init, seed)
    fit = without_empty(points, lloyd(points, centers, max_iter, TOL))
    while True:
        kept = large_enough(fit.centers, fit.weights, min_size, sample, k)
        shrunk = sizes_of(kept.bounds) < sizes_of(fit.centers.bounds)
        if not shrunk.any():
            return fit
        part = select_groups(points, shrunk)
        fit = without_empty(part, lloyd(part, of_groups(kept, shrunk), max_iter, TOL))
        if not shrunk.all():
            fit = nearest_fit(points, replace_groups(kept, shrunk, fit.centers))


def large_enough(centers: Centers, sizes: Floats, min_size: float, sample: Points, k: int) -> Centers:
    """Step 3: without the clusters under `min_size`, as far as the least count allows."""
    rows = sizes_of(sample.bounds)
    fewest = np.where(rows < k, rows, (k + 1) // 2)
    return keep_centers(centers, heavy_enough(sizes, centers.bounds, min_size, fewest))


def explore(
    sample: Points,
    k: int,
    min_size: float,
    max_std: float | None,
    min_distance: float | None,
    max_merges: int,
    max_iter: int,
    init: str | Floats,
    seed: int,
) -> Centers:
    """The centres that the steps end with: from k/2 to 2k a group, or its rows if it has under k."""
    rows, has_enough = Centers(sample.values, sample.bounds), sizes_of(sample.bounds) >= k
    if not has_enough.any():
        return rows
    whole = sample = select_groups(sample, has_enough)
    if sizes_of(whole.bounds).max() > sample_size(k):
        sample = representatives(whole, sample_size(k), k, seed + 1)
    limits = np.empty((len(sample.bounds) - 1, 2))
    if None in (max_std, min_distance):
        limits = _default_limits(sample, k, seed)
    for column, given in enumerate((max_std, min_distance)):
        if given is not None:
            limits[:, column] = math.sqrt(reduced_radius(sample.metric, given))
    if isinstance(init, str):
        centers = first_centers(sample, k, init, 1, MAX_ITER, TOL, seed)
    else:
        centers = Centers.of(init[has_enough])

    fewest, unchanged = (k + 1) // 2, np.zeros(len(limits), np.int64)
    with runtime.stage("splitting and merging", max_iter) as report:
        for iteration in range(1, max_iter + 1):
            moving = unchanged < 2
            if not moving.any():
                break
            before = of_groups(centers, moving)
            clusters = measure(select_groups(sample, moving), before, min_size, fewest)
            after = clusters.listed()
            if iteration < max_iter:
                counts, (widest, closest) = sizes_of(after.bounds), limits[moving].T
                may_split = (counts <= k / 2) | ((counts < 2 * k) & (iteration % 2 == 1))
                after = split(clusters, k, min_size, np.where(may_split, widest, np.inf))
                merges = np.minimum(max_merges, counts - fewest) * (sizes_of(after.bounds) == counts)
                if (merging := merges > 0).any():
                    merged = merge(clusters.of_groups(merging), closest[merging], merges[merging])
                    after = replace_groups(after, merging, merged)
            unchanged[moving] = (unchanged[moving] + 1) * _are_equal(before, after)
            centers = replace_groups(centers, moving, after)
            report(1)
    centers = at_least(centers, fewest)
    # The last splits leave the centres far from rest, and rounds on a grown sample save most of those on all rows.
    if (sampled := sizes_of(whole.bounds) > sample_size(k)).any():
        rested = lloyd(select_groups(whole, sampled), of_groups(centers, sampled), MAX_ITER, TOL / 4).centers
        centers = replace_groups(centers, sampled, rested)
    return replace_groups(rows, has_enough, centers)


def _are_equal(before: Centers, after: Centers) -> Flags:
    """For each group, whether its centres are the same in both."""
    equal: Flags = sizes_of(before.bounds) == sizes_of(after.bounds)
    if equal.any():
        before, after = of_groups(before, equal), of_groups(after, equal)
        equal[equal] = np.logical_and.reduceat(
            (before.values == after.values).all(axis=1), before.bounds[:-1]
        )
    return equal


def _default_limits(sample: Points, k: int, seed: int) -> Floats:
    """Each group's `max_std` and `min_distance`, from the spread of 2k clusters, few of which span two true ones."""
    counts = np.clip(sizes_of(sample.bounds) // 4, k, 2 * k)
    limits = np.empty((len(counts), 2))
    for count in np.unique(counts).tolist():
        part = select_groups(sample, counts == count)
        clusters = measure(part, first_centers(part, count, "k-means++", 1, MAX_ITER, TOL, seed), 0.0, 1)
        spreads = clusters.stds.max(axis=2)
        each, order = np.arange(len(spreads)), np.argsort(spreads, axis=1, kind="stable")
        passed = np.take_along_axis(clusters.sizes * (spreads > 0), order, axis=1).cumsum(axis=1)
        spreads.sort(axis=1)
        typical = spreads[each, (passed >= passed[:, -1:] / 2).argmax(axis=1)]  # the median row's
        with_spread = (spreads > 0).sum(axis=1)
        upper_quartile = spreads[each, 3 * (with_spread - 1) // 4 - with_spread]
        widest = _DEFAULT_MAX_STD * np.maximum(typical, upper_quartile)
        limits[counts == count] = np.column_stack([widest, _DEFAULT_MIN_DISTANCE * typical])
    return limits
