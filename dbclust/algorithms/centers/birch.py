"""BIRCH: one summary of the rows in a CF tree, k-means on its entries, and each row to its nearest centre.

A CF tree depends on the order of insertion, so rows enter in the order of their hashes, in waves that grow
eightfold. The first wave is inserted row by row. In the later ones, every row within the threshold of the
entry that it descends to is added to it at once, and only the others are inserted. So a wave is `summarize`
on each block, `merge_summaries`, then `advance`, and its result does not depend on the blocks.
"""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.center_sets import (
    at_least,
    heavy_enough,
    nearest_fit,
    of_groups,
    replace_groups,
    without_empty,
)
from dbclust.algorithms.centers.cf_tree import (
    Features,
    Rule,
    Tree,
    absorb_all,
    find_entries,
    insert,
    joining_limits,
)
from dbclust.algorithms.centers.groups import (
    Centers,
    join_groups,
    onto_sphere,
    rows_per_task,
    select_groups,
    sizes_of,
)
from dbclust.algorithms.centers.kmeans import MAX_ITER, TOL, first_centers
from dbclust.algorithms.centers.lloyd import Fit, State, lloyd
from dbclust.algorithms.centers.nearest import with_distances
from dbclust.algorithms.centers.sampling import (
    Sample,
    in_key_order,
    random_keys,
    representatives,
    smallest_keys,
)
from dbclust.algorithms.centers.sums import Sums, means_of, merge_sums, sum_by_label
from dbclust.algorithms.metrics import EUCLIDEAN, reduced_radius
from dbclust.algorithms.points import Clustering, Floats, Ints, Points
from dbclust.algorithms.sorting import distinct_points
from dbclust.algorithms.subsets import subset

FIRST_WAVE = 4096
SEED = 0

_WAVE_GROWTH = 8
_SEARCHED_ENTRIES = 1024
_SMALL_TREE = 2048
_LARGE_TREE = 65_536


class Growth(NamedTuple):
    """A tree that holds the rows whose keys are at most `reached`; at 1, all of them.

    limit: the threshold as a squared radius. It grows when the tree has over `most_entries`.
    """

    tree: Tree
    limit: float
    most_entries: int
    reached: float


class Summary(NamedTuple):
    """A wave's rows: sums of those near the entries in `slots`, their squared distances, and the rest."""

    slots: Ints
    sums: Sums
    squares: Sums
    others: Sample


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
    if threshold is None and rows.max() <= _SMALL_TREE:  # the threshold stays 0, so each row is an entry
        entries = representatives(points, _SMALL_TREE, 1, SEED)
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


def build_tree(
    points: Points, k: int | None, threshold: float | None, branching: int, leaf_size: int
) -> Tree:
    """Phase 1, for one group."""
    keys = random_keys(points, SEED)
    growth = first_wave(smallest_keys(points, keys, FIRST_WAVE), k, threshold, branching, leaf_size)
    while growth.reached < 1:
        growth = advance(growth, summarize(points, keys, growth))
    return growth.tree


def first_wave(
    sample: Sample, k: int | None, threshold: float | None, branching: int, leaf_size: int
) -> Growth:
    """From the `smallest_keys` of all rows, of size FIRST_WAVE."""
    points = sample.points
    if threshold is None:
        limit, most_entries = 0.0, max(_SMALL_TREE, 16 * (k or 0))
    else:
        limit = reduced_radius(points.metric, threshold)
        most_entries = sys.maxsize if k is None else max(_LARGE_TREE, 16 * k)
    reached = float(sample.keys[-1]) if len(sample.keys) > FIRST_WAVE else 1.0
    growth = Growth(Tree.empty(points.values.shape[1], branching, leaf_size), limit, most_entries, reached)
    return insert_rows(growth, points, only_near=False)


def _wave_end(growth: Growth) -> float:
    return min(1.0, growth.reached * _WAVE_GROWTH)


def summarize(block: Points, keys: Floats, growth: Growth) -> Summary:
    tree, width = growth.tree, block.values.shape[1]

    def summarize_chunk(start: int, stop: int) -> Summary:
        in_wave = (keys[start:stop] > growth.reached) & (keys[start:stop] <= _wave_end(growth))
        own = start + np.flatnonzero(in_wave & (block.weights[start:stop] > 0))
        values, weights = block.values.take(own, axis=0), block.weights.take(own)
        slots, reduced = np.empty(len(own), np.int64), np.empty(len(own))
        find_entries(0, len(own), tree, values, slots, reduced)
        far = np.flatnonzero(reduced > growth.limit)
        slots[far] = len(tree.children)
        used = np.flatnonzero(np.bincount(slots, minlength=len(tree.children) + 1)[:-1])
        numbers = np.full(len(tree.children) + 1, -1, np.int32)
        numbers[used] = np.arange(len(used))
        labels = numbers.take(slots)
        sums, squares = (
            sum_by_label(part, weights, labels, len(used)) for part in (values, reduced[:, None])
        )
        return Summary(
            used, sums, squares, Sample(keys[own[far]], Points.of(values[far], weights[far], block.metric))
        )

    chunk = int(rows_per_task(32 * width) / math.sqrt(_wave_end(growth)))
    return merge_summaries(
        runtime.run_chunks(summarize_chunk, len(keys), chunk=chunk, name="building the tree")
    )


def merge_summaries(parts: Sequence[Summary]) -> Summary:
    slots = np.unique(np.concatenate([part.slots for part in parts]))
    places = [np.searchsorted(slots, part.slots) for part in parts]
    sums = merge_sums([part.sums for part in parts], places)
    squares = merge_sums([part.squares for part in parts], places)
    keys = np.concatenate([part.others.keys for part in parts])
    others = in_key_order(join_groups([part.others.points for part in parts]), keys, np.arange(len(keys)))
    return Summary(slots, sums, squares, others)


def advance(growth: Growth, summary: Summary) -> Growth:
    tree = growth.tree.copy()
    means, weights = means_of(summary.sums, EUCLIDEAN), summary.sums.weights
    offsets = np.square(means - tree.slots.means[summary.slots]).sum(axis=1)
    deviations = weights * np.maximum(means_of(summary.squares, EUCLIDEAN)[:, 0] - offsets, 0.0)
    absorb_all(tree, summary.slots, Features(weights, means, deviations))
    growth = growth._replace(tree=tree, reached=_wave_end(growth))
    return insert_rows(growth, summary.others.points, only_near=True)


def insert_rows(growth: Growth, rows: Points, only_near: bool) -> Growth:
    """With `only_near`, a row beyond the threshold starts an entry, which the next wave's rows can join."""
    new, start = Features(rows.weights, rows.values, np.zeros(len(rows.values))), 0
    tree, limit, most = growth.tree, growth.limit, growth.most_entries
    while start < len(rows.values):
        tree, start = insert(tree, new, start, Rule(limit, limit if only_near else math.inf, math.inf), most)
        while tree.entry_count > most:
            tree, limit = _rebuilt(tree, limit)
    return growth._replace(tree=tree, limit=limit)


def _rebuilt(tree: Tree, limit: float) -> tuple[Tree, float]:
    """The entries in a new tree, under a threshold that lets about half of them join a neighbour."""
    slots = tree.entry_slots()
    limits = np.empty(len(slots))
    typical = float(np.median(tree.slots.weights[slots]))
    joining_limits(tree, slots, typical, limits)
    limit = max(float(np.median(limits[np.isfinite(limits)])), 1.2 * limit, sys.float_info.min)
    smaller = Tree.empty(tree.panels.shape[1], tree.branching, tree.leaf_size, len(tree.sizes))
    slots = slots[np.argsort(-tree.slots.weights[slots], kind="stable")]
    return insert(smaller, tree.slots.take(slots), 0, Rule(limit, 4 * limit, typical), sys.maxsize)[0], limit


def global_centers(tree: Tree, metric: int, k: int | None, min_size: float) -> State:
    """Phases 2 and 3. If fewer than k of these centres get rows, Lloyd's rounds go on from this state."""
    centers = _cluster_entries(_entries(tree, metric), k, min_size)
    is_short = k is not None and len(centers.values) < k
    return State(at_least(centers, k or 0).values, MAX_ITER if is_short else 0)


def _entries(tree: Tree, metric: int) -> Points:
    entries = tree.entries()
    return Points.of(onto_sphere(metric, entries.means), entries.weights, metric)


def _cluster_entries(entries: Points, k: int | None, min_size: float) -> Centers:
    if entries.weights.min() < min_size:
        entries = distinct_points(entries).points  # values settle which of the equally heavy stay
        entries = subset(entries, heavy_enough(entries.weights, entries.bounds, min_size, k or 1))[0]
    if k is None:
        return Centers(entries.values, entries.bounds)
    sample = representatives(entries, max(_SEARCHED_ENTRIES, 48 * k), k, SEED)
    start = first_centers(sample, k, "k-means++", 1, MAX_ITER, TOL, SEED)
    return lloyd(entries, start, MAX_ITER, TOL).centers
