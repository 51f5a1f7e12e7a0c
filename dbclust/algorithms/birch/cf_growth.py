"""Growing BIRCH's tree so that it does not depend on the order of the rows.

A CF tree depends on the order of insertion, so rows enter in the order of their hashes, in waves that grow
eightfold. The first wave is inserted row by row. In the later ones, every row within the threshold of the
entry that it descends to is added to it at once, and only the others are inserted. So a wave is `summarize`
on each block, `merge_summaries`, then `advance`, and its result does not depend on the blocks.
"""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.birch.cf_search import find_entries
from dbclust.algorithms.birch.cf_tree import CFTree, Features, MergeRule, absorb_all, insert, joining_limits
from dbclust.algorithms.centers.sampling import (
    Sample,
    join_samples,
    random_keys,
    smallest_keys,
)
from dbclust.algorithms.distances.means import means_of
from dbclust.algorithms.distances.metrics import EUCLIDEAN, reduced_radius
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.segments import rows_per_task
from dbclust.algorithms.primitives.sums import Sums, merge_sums, sum_by_label

FIRST_WAVE = 4096
SEED = 0
SMALL_TREE = 2048

_LARGE_TREE = 8192
_WAVE_GROWTH = 8


class Growth(NamedTuple):
    """A tree that holds the rows whose keys are at most `reached`; at 1, all of them.

    limit: the threshold as a squared radius. It grows when the tree has over `most_entries`.
    """

    tree: CFTree
    limit: float
    most_entries: int
    reached: float


class WaveSummary(NamedTuple):
    """A wave's rows: sums of those near the entries in `slots`, their squared distances, and the rest."""

    slots: Ints
    sums: Sums
    squares: Sums
    others: Sample


def build_tree(
    points: Points, k: int | None, threshold: float | None, branching: int, leaf_size: int
) -> CFTree:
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
        limit, most_entries = 0.0, max(SMALL_TREE, 16 * (k or 0))
    else:
        limit = reduced_radius(points.metric, threshold)
        most_entries = sys.maxsize if k is None else max(_LARGE_TREE, 16 * k)
    reached = float(sample.keys[-1]) if len(sample.keys) > FIRST_WAVE else 1.0
    growth = Growth(CFTree.empty(points.values.shape[1], branching, leaf_size), limit, most_entries, reached)
    return insert_rows(growth, points, only_near=False)


def wave_end(growth: Growth) -> float:
    return min(1.0, growth.reached * _WAVE_GROWTH)


def summarize(block: Points, keys: Floats, growth: Growth) -> WaveSummary:
    tree, width = growth.tree, block.values.shape[1]

    def summarize_chunk(start: int, stop: int) -> WaveSummary:
        rows = np.empty(stop - start + 1, np.int64)
        rows = rows[: _list_wave(start, stop, keys, block.weights, growth.reached, wave_end(growth), rows)]
        values, weights = block.values.take(rows, axis=0), block.weights.take(rows)
        slots, labels, squares = find_entries(tree, values, growth.limit)
        sums = (sum_by_label(part, weights, labels, len(slots)) for part in (values, squares[:, None]))
        far = np.flatnonzero(labels < 0)
        others = Points.of(values.take(far, axis=0), weights.take(far), block.metric)
        return WaveSummary(slots, next(sums), next(sums), Sample(keys[rows[far]], others))

    chunk = int(max(rows_per_task(64 * width + 256), 2048) / math.sqrt(wave_end(growth)))
    return merge_summaries(
        runtime.run_chunks(summarize_chunk, len(keys), chunk=chunk, name="building the tree")
    )


@kernel(_nrt=False)
def _list_wave(
    start: int, stop: int, keys: Floats, weights: Floats, low: float, high: float, rows: Ints
) -> int:
    count = 0
    for row in range(np.uint64(start), np.uint64(stop)):
        rows[np.uint64(count)] = row
        count += (keys[row] > low) & (keys[row] <= high) & (weights[row] > 0)
    return count


def merge_summaries(parts: Sequence[WaveSummary]) -> WaveSummary:
    is_used = np.bincount(np.concatenate([part.slots for part in parts])) > 0
    slots, numbers = np.flatnonzero(is_used), is_used.cumsum() - 1
    places = [numbers.take(part.slots) for part in parts]
    sums = merge_sums([part.sums for part in parts], places)
    squares = merge_sums([part.squares for part in parts], places)
    return WaveSummary(slots, sums, squares, join_samples([part.others for part in parts]))


def advance(growth: Growth, summary: WaveSummary) -> Growth:
    """It changes the tree in place."""
    tree = growth.tree
    means, weights = means_of(summary.sums, EUCLIDEAN), summary.sums.weights
    offsets = np.square(means - tree.slots.means[summary.slots]).sum(axis=1)
    deviations = weights * np.maximum(means_of(summary.squares, EUCLIDEAN)[:, 0] - offsets, 0.0)
    absorb_all(tree, summary.slots, Features(weights, means, deviations))
    growth = growth._replace(reached=wave_end(growth))
    return insert_rows(growth, summary.others.points, only_near=True)


def insert_rows(growth: Growth, rows: Points, only_near: bool) -> Growth:
    """With `only_near`, a row beyond the threshold starts an entry, which the next wave's rows can join."""
    new, start = Features(rows.weights, rows.values, np.zeros(len(rows.values))), 0
    tree, limit, most = growth.tree, growth.limit, growth.most_entries
    while start < len(rows.values):
        tree, start = insert(
            tree, new, start, MergeRule(limit, limit if only_near else math.inf, math.inf), most
        )
        while tree.entry_count > most:
            tree, limit = _rebuilt(tree, limit)
    return growth._replace(tree=tree, limit=limit)


def _rebuilt(tree: CFTree, limit: float) -> tuple[CFTree, float]:
    """The entries in a new tree, under a threshold that lets about half of them join a neighbour."""
    slots = tree.entry_slots()
    limits = np.empty(len(slots))
    typical = float(np.median(tree.slots.weights[slots]))
    joining_limits(tree, slots, typical, limits)
    limit = max(float(np.median(limits[np.isfinite(limits)])), 1.2 * limit, sys.float_info.min)
    nodes = int(np.count_nonzero(tree.sizes)) + 8
    smaller = CFTree.empty(tree.panels.shape[1], tree.branching, tree.leaf_size, nodes)
    heaviest_first = tree.slots.take(slots[np.argsort(-tree.slots.weights[slots], kind="stable")])
    smaller, _ = insert(smaller, heaviest_first, 0, MergeRule(limit, 4 * limit, typical), sys.maxsize)
    return smaller, limit
