"""A k-d tree (Bentley 1975) with tight boxes, one root a group, and the distances that a walk over it needs.

Its shape depends on row order, so a search must settle ties by values or by `rows`, never by position.
A distance to a box is summed as a distance to a point is, so it never exceeds one to a point inside.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import accumulate
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.simd.lanes import WIDTH, Lanes, load, spread

STACK_SIZE = 128  # enough for any depth-first walk
LEAF = -1
SPAN = 4 * WIDTH  # the most positions that a search loads at once

_DEEPEST_CUT = 80  # below this depth nodes are halved by count, which bounds the depth
_SAMPLE = 8
_TASK = 1 << 14


class KdTree(NamedTuple):
    """A *position* is a place in tree order. Nodes are in preorder: a node's left child is `node + 1`."""

    values: Floats  # (n, d) by position
    columns: Floats  # (d, n + SPAN) the same, for loading into lanes; the padding is 0
    weights: Floats  # (n,) by position
    rows: Ints  # (n,) the row of `points` at each position; groups keep their bounds
    start: Ints  # a node holds the positions start[node]:stop[node]
    stop: Ints
    right: Ints  # the right child, or LEAF
    low: Floats  # (nodes, d) the corners of its box
    high: Floats
    roots: Ints  # one a group
    leaves: Ints  # in order of position
    metric: int


@inner_kernel
def lane_distances(metric: int, columns: Floats, first: int, values: Floats, i: int) -> Lanes:
    """Reduced distances from `values[i]` to the eight positions from `first` on."""
    reduced = spread(0.0)
    for feature in range(values.shape[1]):
        reduced = accumulate(
            metric, reduced, load(columns, (feature, first)) - spread(values[np.uint64(i), feature])
        )
    return reduced


@inner_kernel
def box_distance(tree: KdTree, node: int, values: Floats, i: int) -> float:
    """The least reduced distance from `values[i]` to the node's box."""
    reduced = 0.0
    for feature in range(values.shape[1]):
        value = values[i, feature]
        gap = max(tree.low[node, feature] - value, value - tree.high[node, feature], 0.0)
        reduced = accumulate(tree.metric, reduced, gap)
    return reduced


@inner_kernel
def lane_box_distances(tree: KdTree, node: int, columns: Floats, first: int) -> Lanes:
    """`box_distance` for the eight positions from `first` on."""
    reduced = zero = spread(0.0)
    box = np.uint64(node)
    for feature in range(len(columns)):
        value = load(columns, (feature, first))
        gap = max(spread(tree.low[box, feature]) - value, value - spread(tree.high[box, feature]))
        reduced = accumulate(tree.metric, reduced, max(gap, zero))
    return reduced


@inner_kernel
def group_at(tree: KdTree, position: int) -> int:
    group, beyond = 0, len(tree.roots)
    while beyond - group > 1:
        middle = (group + beyond) // 2
        if tree.start[tree.roots[middle]] <= position:
            group = middle
        else:
            beyond = middle
    return group


def build_tree(points: Points, leaf_size: int = 32) -> KdTree:
    """O(n log n) time. A leaf holds from 1 to `leaf_size` points; that of an empty group holds none."""
    count, width = points.values.shape
    rows, middles = np.arange(count), np.empty(count, np.int64)
    groups = len(points.bounds) - 1
    pending = np.zeros((groups, 4), np.int64)  # start, stop, depth, slot
    pending[:, 0] = pending[:, 3] = points.bounds[:-1]
    pending[:, 1] = points.bounds[1:]
    node_count = groups
    while len(pending):
        halves = np.zeros((2 * len(pending), 4), np.int64)
        chunk = max(1, len(pending) * _TASK // max(1, count))
        arguments = (pending, halves, points.values, rows, middles, leaf_size)
        node_count += 2 * sum(
            runtime.run_chunks(_split, len(pending), *arguments, chunk=chunk, name="indexing")
        )
        pending = halves[halves[:, 1] > 0]

    start, stop, right = np.empty((3, node_count), np.int64)
    roots = np.empty(groups, np.int64)
    _number_nodes(points.bounds, middles, leaf_size, start, stop, right, roots)
    leaves = np.flatnonzero(right == LEAF)
    low, high = np.empty((2, node_count, width))
    values, columns = np.empty((count, width)), np.empty((width, count + SPAN))
    columns[:, count:] = 0
    weights = np.empty(count)
    tree = KdTree(values, columns, weights, rows, start, stop, right, low, high, roots, leaves, points.metric)
    chunk = max(1, 4 * _TASK // (leaf_size * width))
    runtime.run_chunks(_fill_leaves, len(leaves), tree, points.values, points.weights, chunk=chunk)
    _merge_boxes(right, low, high)
    return tree


@kernel
def _split(
    first: int,
    last: int,
    pending: Ints,
    halves: Ints,
    values: Floats,
    rows: Ints,
    middles: Ints,
    leaf_size: int,
) -> int:
    """Split small pending ranges down to leaves, and large ones once, into `halves`. Counts the splits.

    Threads share no node numbers: a split is noted in `middles` at its range's slot, which is the last
    position of a left half and the first of any other range (Karras 2012).
    """
    stack = np.empty((STACK_SIZE, 4), np.int64)
    splits = 0
    for task in range(first, last):
        for field in range(4):
            stack[0, field] = pending[task, field]
        size = 1
        while size:
            size -= 1
            start, stop, depth, slot = stack[size, 0], stack[size, 1], stack[size, 2], stack[size, 3]
            if stop - start <= leaf_size:
                continue
            middle = _partition(values, rows, start, stop) if depth < _DEEPEST_CUT else (start + stop) // 2
            middles[slot] = middle
            splits += 1
            if stop - start > _TASK:
                out, at = halves, 2 * task
            else:
                out, at = stack, size
                size += 2
            out[at, 0], out[at, 1], out[at, 2], out[at, 3] = start, middle, depth + 1, middle - 1
            out[at + 1, 0], out[at + 1, 1], out[at + 1, 2], out[at + 1, 3] = middle, stop, depth + 1, middle
    return splits


@inner_kernel
def _partition(values: Floats, rows: Ints, start: int, stop: int) -> int:
    """Split at the midpoint of a sample's widest side. That keeps boxes close to cubes, and seldom follows an
    outlier.
    """
    step = max(1, (stop - start) // (_SAMPLE if stop - start < 256 else 4 * _SAMPLE))
    widest, side, cut = 0.0, 0, 0.0
    while widest == 0 and step:
        for feature in range(values.shape[1]):
            least = most = values[rows[start], feature]
            for position in range(start + step, stop, step):
                value = values[rows[position], feature]
                least = value if value < least else least
                most = value if value > most else most
            if most - least > widest:
                widest, side, cut = most - least, feature, least / 2 + most / 2
                cut = cut if cut > least else most
        step = 1 if step > 1 else 0  # if the sample was all one point, look at every row
    if widest == 0:
        return (start + stop) // 2
    middle = np.uint64(start)  # unsigned indices skip the test for counting from the end
    for place in range(np.uint64(start), np.uint64(stop)):
        row = rows[place]
        rows[place] = rows[middle]
        rows[middle] = row
        middle += np.uint64(values[np.uint64(row), side] < cut)
    return np.int64(middle)  # type: ignore[return-value]


@kernel
def _number_nodes(
    bounds: Ints, middles: Ints, leaf_size: int, start: Ints, stop: Ints, right: Ints, roots: Ints
) -> None:
    parents = np.empty(STACK_SIZE, np.int64)  # those whose right child is still to come
    node = 0
    for group in range(len(roots)):
        roots[group] = node
        first, last, slot, size = bounds[group], bounds[group + 1], bounds[group], 0
        while True:
            start[node], stop[node], right[node] = first, last, LEAF
            node += 1
            if last - first > leaf_size:
                parents[size] = node - 1
                size += 1
                last = middles[slot]
                slot = last - 1
            elif size:
                size -= 1
                right[parents[size]] = node
                first, last, slot = last, stop[parents[size]], last
            else:
                break


@kernel(_nrt=False)
def _fill_leaves(first: int, last: int, tree: KdTree, values: Floats, weights: Floats) -> None:
    start, stop = tree.start[tree.leaves[first]], tree.stop[tree.leaves[last - 1]]
    gather_columns(start, stop, values, tree.rows, tree.columns)
    for position in range(np.uint64(start), np.uint64(stop)):
        tree.weights[position] = weights[np.uint64(tree.rows[position])]
    for index in range(first, last):
        leaf = tree.leaves[index]
        for feature in range(values.shape[1]):
            least, most = np.inf, -np.inf
            for position in range(np.uint64(tree.start[leaf]), np.uint64(tree.stop[leaf])):
                value = tree.values[position, feature] = tree.columns[feature, position]
                least = value if value < least else least
                most = value if value > most else most
            tree.low[leaf, feature], tree.high[leaf, feature] = least, most


@kernel(_nrt=False)
def gather_columns(start: int, stop: int, values: Floats, rows: Ints, columns: Floats) -> None:
    """A feature at a time: a loop this short has many cache misses under way at once."""
    for first in range(start, stop, 256):
        for feature in range(len(columns)):
            for position in range(np.uint64(first), np.uint64(min(first + 256, stop))):
                columns[feature, position] = values[np.uint64(rows[position]), feature]


@kernel(_nrt=False)
def _merge_boxes(right: Ints, low: Floats, high: Floats) -> None:
    for node in range(len(right) - 1, -1, -1):
        if right[node] != LEAF:
            for feature in range(low.shape[1]):
                low[node, feature] = min(low[node + 1, feature], low[right[node], feature])
                high[node, feature] = max(high[node + 1, feature], high[right[node], feature])
