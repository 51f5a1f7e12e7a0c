"""One way to look around a *packet* of up to eight consecutive points, on a grid or a tree alike.

A walk is a stack of ranges of positions, the most promising on top, which together hold every neighbour once:

    size = start_walk(layout, walk, first, stop, earlier_only)
    while size:
        size -= 1
        lanes = lanes_near(layout, space, walk, size, first, limits)  # who may have neighbours there
        if lanes and walk.parts[size, SPLITS]:
            size = split_part(layout, walk, size, first, stop)
        elif lanes:
            ...  # scan walk.parts[size, START]:walk.parts[size, STOP]

With `earlier_only` the ranges all lie before the packet. The caller may drop a range unsplit, or stop early.
`lanes_covering` are those known to have the whole range as neighbours.
One walk serves many packets, in order of position.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from dbclust.algorithms.distances.metrics import accumulate
from dbclust.algorithms.neighbors.grid import Grid, strip_range
from dbclust.algorithms.neighbors.radius.neighborhood import Neighborhood
from dbclust.algorithms.neighbors.tree import LEAF, STACK_SIZE, KdTree, group_at, lane_box_distances
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lanes import WIDTH, Lanes, load, spread

START, STOP, SPLITS, _NODE = range(4)

Layout = Grid | KdTree


class Walk(NamedTuple):
    parts: Ints  # the stack: each range's START and STOP, whether it SPLITS, and its tree node
    cursors: Ints  # a grid's last range in each strip; a tree's current root, and where its group stops
    notes: Floats  # the caller's, one a lane


def new_walk() -> Walk:
    return Walk(np.empty((STACK_SIZE, 4), np.int64), np.zeros((STACK_SIZE, 2), np.int64), np.empty(WIDTH))


@kernel(inline="always")
def _put(walk: Walk, place: int, start: int, stop: int, splits: bool) -> None:
    walk.parts[place, START], walk.parts[place, STOP], walk.parts[place, SPLITS] = start, stop, splits


def _start_on_grid(layout: Any, walk: Walk, first: int, stop: int, earlier_only: bool) -> int:
    """The points just beside the packet often settle a question, so the strips are found only if needed."""
    if earlier_only:
        size, before = len(layout.strips), max(0, first - WIDTH)
        _put(walk, size, before, first, False)
        for strip in range(size):
            start, end = strip_range(layout, first, stop, -layout.strips[strip], walk.cursors, strip)
            _put(walk, size - 1 - strip, start, min(end, before), False)
            before = min(start, before)
        return size + 1
    _put(walk, 0, 0, len(layout.rows), True)
    _put(walk, 1, max(0, first - WIDTH), min(len(layout.rows), stop + WIDTH), False)
    return 2


def _near_on_grid(layout: Any, space: Neighborhood, walk: Walk, place: int, first: int, limits: Lanes) -> int:
    return -1 if walk.parts[place, START] < walk.parts[place, STOP] else 0


def _covering_on_grid(layout: Any, space: Neighborhood, walk: Walk, place: int, first: int) -> int:
    return 0


def _split_on_grid(layout: Any, walk: Walk, place: int, first: int, stop: int) -> int:
    """Outwards from the packet's own strip. Where two strips' ranges overlap, the outer one gives way."""
    size, before, after = 2 * len(layout.strips), max(0, first - WIDTH), stop + WIDTH
    for strip in range(len(layout.strips)):
        start, end = strip_range(layout, first, stop, -layout.strips[strip], walk.cursors, 2 * strip)
        _put(walk, size - 1 - 2 * strip, start, min(end, before), False)
        before = min(start, before)
        start, end = strip_range(layout, first, stop, layout.strips[strip], walk.cursors, 2 * strip + 1)
        _put(walk, size - 2 - 2 * strip, max(start, after), end, False)
        after = max(end, after)
    return size


@inner_kernel
def _put_node(tree: KdTree, walk: Walk, place: int, node: int) -> None:
    walk.parts[place, _NODE] = node
    _put(walk, place, tree.start[node], tree.stop[node], tree.right[node] != LEAF)


def _start_on_tree(layout: Any, walk: Walk, first: int, stop: int, earlier_only: bool) -> int:
    """The packet's own leaf, on top of the branches that the way down to it passed by."""
    if first >= walk.cursors[0, 1]:
        root = walk.cursors[0, 0] = layout.roots[group_at(layout, first)]
        walk.cursors[0, 1] = layout.stop[root]
    size, node = 0, walk.cursors[0, 0]
    while layout.right[node] != LEAF:
        left, right = node + 1, layout.right[node]
        goes_right = first >= layout.start[right]
        _put_node(layout, walk, size, left if goes_right else right)
        size += goes_right | (not earlier_only)
        node = right if goes_right else left
    _put_node(layout, walk, size, node)
    if earlier_only:
        walk.parts[size, STOP] = first
    return size + 1


def _near_on_tree(layout: Any, space: Neighborhood, walk: Walk, place: int, first: int, limits: Lanes) -> int:
    node = walk.parts[place, _NODE]
    lanes: int = lane_box_distances(layout, node, space.columns, first) <= limits
    if len(space.times):
        times = load(space.times, first)
        gaps = max(spread(layout.low[node, -1]) - times, times - spread(layout.high[node, -1]))
        lanes &= gaps <= spread(space.max_gap)
    return lanes


def _covering_on_tree(layout: Any, space: Neighborhood, walk: Walk, place: int, first: int) -> int:
    """The lanes that reach the box's farthest corner, and so every point inside."""
    low, high = layout.low[walk.parts[place, _NODE]], layout.high[walk.parts[place, _NODE]]
    reduced = spread(0.0)
    for feature in range(len(space.columns)):
        values = load(space.columns, (feature, first))
        farthest = max(values - spread(low[feature]), spread(high[feature]) - values)
        reduced = accumulate(space.metric, reduced, farthest)
    lanes: int = reduced <= spread(space.limit)
    if len(space.times):
        times = load(space.times, first)
        lanes &= max(times - spread(low[-1]), spread(high[-1]) - times) <= spread(space.max_gap)
    return lanes


def _split_on_tree(layout: Any, walk: Walk, place: int, first: int, stop: int) -> int:
    """The child that is nearer in position goes on top: it is mostly the nearer in space too."""
    node = walk.parts[place, _NODE]
    right_on_top = layout.start[node] < first
    _put_node(layout, walk, place + 1 - right_on_top, node + 1)
    _put_node(layout, walk, place + right_on_top, layout.right[node])
    return place + 2


def _by_layout(on_grid: Any, on_tree: Any) -> Any:
    """A function for kernels that is one or the other, by the type of its first argument."""

    def either(*arguments: Any) -> Any:
        return (on_grid if isinstance(arguments[0], Grid) else on_tree)(*arguments)

    choose = overload(either, jit_options={"_nrt": False, "forceinline": True}, strict=False)
    choose(lambda *kinds: on_grid if kinds[0].instance_class is Grid else on_tree)
    return either


start_walk = _by_layout(_start_on_grid, _start_on_tree)
lanes_near = _by_layout(_near_on_grid, _near_on_tree)
lanes_covering = _by_layout(_covering_on_grid, _covering_on_tree)
split_part = _by_layout(_split_on_grid, _split_on_tree)
