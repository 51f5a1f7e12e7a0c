"""Pieces of a walk down the k-d tree by a *packet*: eight queries together, one to a lane."""

import numpy as np

from dbclust.algorithms.distances.metrics import EUCLIDEAN, accumulate, is_squared
from dbclust.algorithms.neighbors.tree import LEAF, KdTree
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lanes import Lanes, count_lanes, load, spread, store


@inner_kernel
def push_children(
    tree: KdTree, columns: Floats, packet: int, wanted: int, stack: Ints, gaps: Floats, top: int
) -> None:
    """Replace `stack[top]` by its two children, with the one that most `wanted` lanes are nearer on top.

    `gaps` gets each lane's reduced distance to their boxes.
    """
    node = np.uint64(stack[np.uint64(top)])
    left, right = node + np.uint64(1), np.uint64(tree.right[node])
    if len(columns) == 2 and is_squared(tree.metric):  # with constants, the loop over features is unrolled
        to_left, to_right = _to_boxes(EUCLIDEAN, 2, tree.low, tree.high, left, right, columns, packet)
    elif len(columns) == 3 and is_squared(tree.metric):
        to_left, to_right = _to_boxes(EUCLIDEAN, 3, tree.low, tree.high, left, right, columns, packet)
    else:
        to_left, to_right = _to_boxes(
            tree.metric, len(columns), tree.low, tree.high, left, right, columns, packet
        )
    right_on_top = 2 * count_lanes(wanted & (to_right < to_left)) > count_lanes(wanted)
    stack[np.uint64(top + 1 - right_on_top)], stack[np.uint64(top + right_on_top)] = left, right
    store(gaps, (top + 1 - right_on_top, 0), to_left)
    store(gaps, (top + right_on_top, 0), to_right)


@inner_kernel
def _to_boxes(
    metric: int,
    width: int,
    low: Floats,
    high: Floats,
    one: np.uint64,
    other: np.uint64,
    columns: Floats,
    packet: int,
) -> tuple[Lanes, Lanes]:
    a = b = spread(0.0)
    for feature in range(width):
        queries = load(columns, (feature, packet))
        a = accumulate(
            metric, a, queries - min(max(queries, spread(low[one, feature])), spread(high[one, feature]))
        )
        b = accumulate(
            metric, b, queries - min(max(queries, spread(low[other, feature])), spread(high[other, feature]))
        )
    return a, b


@inner_kernel
def measure_leaf(tree: KdTree, columns: Floats, packet: int, leaf: int, limits: Lanes, out: Floats) -> int:
    """Fill `out` with the packet's reduced distances to each of the leaf's points, of which there are at most SPAN.

    Returns the mask of the points that are within some lane's limit: a test for each would often mispredict.
    """
    start, stop = tree.start[np.uint64(leaf)], tree.stop[np.uint64(leaf)]
    if len(columns) == 2 and is_squared(tree.metric):
        return _to_points(EUCLIDEAN, 2, tree.values, start, stop, columns, packet, limits, out)
    if len(columns) == 3 and is_squared(tree.metric):
        return _to_points(EUCLIDEAN, 3, tree.values, start, stop, columns, packet, limits, out)
    return _to_points(tree.metric, len(columns), tree.values, start, stop, columns, packet, limits, out)


@inner_kernel
def _to_points(
    metric: int, width: int, points: Floats, start: int, stop: int, columns: Floats, packet: int,
    limits: Lanes, out: Floats,
) -> int:  # fmt: skip
    """Four at a time, since each sum must wait for its own last term."""
    near = 0
    for place in range(0, stop - start, 4):
        a = b = c = d = spread(0.0)
        i, j = np.uint64(start + place), np.uint64(min(start + place + 1, stop - 1))
        k, m = np.uint64(min(start + place + 2, stop - 1)), np.uint64(min(start + place + 3, stop - 1))
        for feature in range(width):
            queries = load(columns, (feature, packet))
            a = accumulate(metric, a, queries - spread(points[i, feature]))
            b = accumulate(metric, b, queries - spread(points[j, feature]))
            c = accumulate(metric, c, queries - spread(points[k, feature]))
            d = accumulate(metric, d, queries - spread(points[m, feature]))
        store(out, (place, 0), a)
        store(out, (place + 1, 0), b)
        store(out, (place + 2, 0), c)
        store(out, (place + 3, 0), d)
        some = (
            ((a <= limits) != 0)
            | ((b <= limits) != 0) << 1
            | ((c <= limits) != 0) << 2
            | ((d <= limits) != 0) << 3
        )
        near |= some << place
    return near & (1 << stop - start) - 1


def least_in_nodes(tree: KdTree, values: Floats) -> Floats:
    """For each node, the least of its positions' values."""
    least = np.empty(len(tree.right))
    _fill_least(tree.start, tree.stop, tree.right, values, least)
    return least


@kernel(_nrt=False)
def _fill_least(start: Ints, stop: Ints, right: Ints, values: Floats, least: Floats) -> None:
    for node in range(len(least) - 1, -1, -1):
        value = np.inf
        if right[node] == LEAF:
            for i in range(start[node], stop[node]):
                value = min(value, values[i])
        else:
            value = min(least[node + 1], least[right[node]])
        least[node] = value
