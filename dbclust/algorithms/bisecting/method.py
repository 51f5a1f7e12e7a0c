"""Bisecting k-means (Steinbach, Karypis and Kumar, 2000), always making the split that gains most.

The tree of splits is grown on a sample. Then each node's centre moves to the mean of all the rows that reach
it: `summarize` on each block, `merge_sums`, `refine`. A row's label is the leaf that it descends to.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.bisecting.splits import UNOPENED, possible_splits
from dbclust.algorithms.centers.nearest import group_of, with_distances
from dbclust.algorithms.centers.sampling import representatives
from dbclust.algorithms.distances.means import means_of
from dbclust.algorithms.distances.panels import MARGIN, is_nearer
from dbclust.algorithms.kmeans.breathing import after_lloyd
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Clustering, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import (
    Centers,
    bounds_of,
    per_row,
    rows_per_task,
    sizes_of,
)
from dbclust.algorithms.primitives.simd.lane_math import sum_of
from dbclust.algorithms.primitives.simd.lanes import WIDTH, load, spread
from dbclust.algorithms.primitives.sums import Sums, sum_by_label

LEAF = 0
GUIDE_CENTERS = 32
REFINEMENTS = 2

_BATCH = 64


class SplitTree(NamedTuple):
    """Each group's nodes, root first. `children` counts from the root to the first of two, or is LEAF."""

    nodes: Centers
    children: Ints


def sample_size(k: int) -> int:
    return max(16_384, 32 * k)


def bisecting_kmeans(points: Points, k: int, max_iter: int = 300, seed: int = 0) -> Clustering:
    """Takes all groups at once, with rows in any order. O(nd) for each level of the tree."""
    return _labelled(points, *_fit(points, k, max_iter, seed))


def fit_bisecting(points: Points, k: int, max_iter: int = 300, seed: int = 0) -> SplitTree:
    return _fit(points, k, max_iter, seed)[0]


def label_rows(points: Points, tree: SplitTree) -> Clustering:
    """Labels count each group's leaves in the order of its nodes."""
    return _labelled(points, tree, _leaves_reached(points, tree))


def _labelled(points: Points, tree: SplitTree, leaves: Labels) -> Clustering:
    is_leaf = tree.children == LEAF
    before = bounds_of(is_leaf)
    bounds = before[tree.nodes.bounds]
    numbers = (before[:-1] - per_row(bounds[:-1], tree.nodes.bounds)).astype(np.int32)
    return with_distances(points, Centers(tree.nodes.values[is_leaf], bounds), numbers.take(leaves))


def _fit(points: Points, k: int, max_iter: int, seed: int) -> tuple[SplitTree, Labels]:
    sample = representatives(points, sample_size(k), GUIDE_CENTERS, seed)
    tree = earlier = grow_tree(sample, k, max_iter, seed)
    for _ in range(REFINEMENTS):
        leaves = _leaves_reached(points, tree)
        sums = sum_by_label(points.values, points.weights, leaves, len(tree.children))
        tree, earlier = refine(tree, earlier, sums, points.metric)
        if (
            np.array_equal(tree.nodes.values, earlier.nodes.values)
            and sums.weights[tree.children == LEAF].all()
        ):
            return tree, leaves
    leaves = _leaves_reached(points, tree)
    last = keep_filled(tree, earlier, np.bincount(leaves, points.weights, len(tree.children)).astype(float))
    return last, leaves if last is tree else _leaves_reached(points, last)


def grow_tree(sample: Points, k: int, max_iter: int, seed: int) -> SplitTree:
    """Every leaf has its best split ready, so that their gains can be compared. All groups grow together."""
    groups, width = len(sample.bounds) - 1, sample.values.shape[1]
    splits = np.minimum(sizes_of(sample.bounds), k) - 1
    most = 2 * int(splits.max()) + 1
    runtime.require_memory(groups * most * (3 * width + 2) * 8, f"bisecting into {k:,} clusters", "lower k")
    each, possible = np.arange(groups), possible_splits(sample, splits, max_iter, seed)
    centers, children = np.zeros((groups, most, width)), np.full((groups, most), LEAF)
    # Each node's place among the possible splits, and its gain while it is a leaf.
    places, gains = np.zeros((groups, most), np.int64), np.full((groups, most), -np.inf)
    centers[:, 0] = after_lloyd(sample, sample.values[sample.bounds[:-1], None], 1, 0.0).centers[:, 0]
    places[:, 0], gains[:, 0] = each, possible.gains[:groups]
    for child in range(1, most, 2):
        runtime.checkpoint()
        best = gains.argmax(axis=1)
        splitting = each[gains[each, best] > -np.inf]
        chosen, pair = (splitting, best[splitting]), (splitting, slice(child, child + 2))
        children[chosen], gains[chosen], centers[pair] = child, -np.inf, possible.halves[places[chosen]]
        first = possible.children[places[chosen], None]
        places[pair] = np.where(first == UNOPENED, 0, first + np.arange(2))
        gains[pair] = np.where(first == UNOPENED, -np.inf, possible.gains[places[pair]])
    counts = 2 * np.count_nonzero(children, axis=1) + 1
    used = np.arange(most) < counts[:, None]
    return SplitTree(Centers(centers[used], bounds_of(counts)), children[used])


def summarize(block: Points, tree: SplitTree) -> Sums:
    """The rows' sums by leaf."""
    return sum_by_label(block.values, block.weights, _leaves_reached(block, tree), len(tree.children))


def refine(tree: SplitTree, earlier: SplitTree, sums: Sums, metric: int) -> tuple[SplitTree, SplitTree]:
    """The tree with its centres at the means, and the latest tree known to have no empty leaf."""
    filled = keep_filled(tree, earlier, sums.weights)
    totals = Sums(sums.digits.copy(), sums.lowest, sums.weights.copy())
    roots = per_row(tree.nodes.bounds[:-1], tree.nodes.bounds)
    for child in np.unique(tree.children)[:0:-1]:
        parents = np.flatnonzero(tree.children == child)
        first = roots[parents] + child
        totals.digits[parents] = totals.digits[first] + totals.digits[first + 1]
        totals.weights[parents] = totals.weights[first] + totals.weights[first + 1]
    moved = tree._replace(nodes=tree.nodes._replace(values=means_of(totals, metric, tree.nodes.values)))
    return keep_filled(moved, earlier, sums.weights), filled


def keep_filled(tree: SplitTree, earlier: SplitTree, weights: Floats) -> SplitTree:
    """`tree`, but `earlier` for a group in which one of its leaves got no weight."""
    empty = (weights == 0) & (tree.children == LEAF)
    if not empty.any():
        return tree
    failed = per_row(np.logical_or.reduceat(empty, tree.nodes.bounds[:-1]), tree.nodes.bounds)
    values = np.where(failed[:, None], earlier.nodes.values, tree.nodes.values)
    return tree._replace(nodes=tree.nodes._replace(values=values))


def _leaves_reached(points: Points, tree: SplitTree) -> Labels:
    """As positions among all groups' nodes."""
    leaves = np.empty(len(points.values), np.int32)

    def descend(start: int, stop: int) -> None:
        _descend(start, stop, points, tree, leaves, np.empty(_BATCH, np.int64))

    runtime.run_chunks(
        descend, len(leaves), chunk=rows_per_task(64 * points.values.shape[1]), name="assigning"
    )
    return leaves


@kernel(_nrt=False)
def _descend(start: int, stop: int, points: Points, tree: SplitTree, leaves: Labels, going: Ints) -> None:
    """A batch of rows goes down level by level, so that the processor can work on several at a time."""
    bounds, children = points.bounds, tree.children
    for group in range(group_of(bounds, start), group_of(bounds, stop - 1) + 1):
        root, end = tree.nodes.bounds[group], min(stop, bounds[group + 1])
        for batch in range(max(start, bounds[group]), end, _BATCH):
            count = 0
            for row in range(batch, min(batch + _BATCH, end)):
                leaves[row], going[count] = root, row
                count += children[root] != LEAF
            while count:
                remaining = 0
                for place in range(count):
                    row = going[place]
                    first = root + children[leaves[row]]
                    leaves[row] = first + _prefers_second(
                        points.values, row, tree.nodes.values, plain_int(first)
                    )
                    going[remaining] = row
                    remaining += children[leaves[row]] != LEAF
                count = remaining


@inner_kernel
def _prefers_second(values: Floats, row: int, centers: Floats, first: int) -> bool:
    """Sums taken in lanes settle all but near ties."""
    width = values.shape[1]
    in_lanes, first_lanes, second_lanes = width // WIDTH * WIDTH, spread(0.0), spread(0.0)
    for feature in range(0, in_lanes, WIDTH):
        own = load(values, (row, feature))
        left, right = own - load(centers, (first, feature)), own - load(centers, (first + 1, feature))
        first_lanes, second_lanes = first_lanes + left * left, second_lanes + right * right
    to_first, to_second = (sum_of(first_lanes), sum_of(second_lanes)) if in_lanes else (0.0, 0.0)
    for feature in range(in_lanes, width):
        to_first += (values[row, feature] - centers[first, feature]) ** 2
        to_second += (values[row, feature] - centers[first + 1, feature]) ** 2
    if abs(to_first - to_second) > MARGIN * to_first:
        return to_second < to_first
    return is_nearer(values, row, centers, first + 1, first)
