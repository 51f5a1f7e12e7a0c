"""The nearest of some fixed points, for queries that come a few at a time, in any order of their groups.

Of equally near points the least by values wins, then the earliest, as it does when centres or core rows are fitted.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import accumulate, true_distance
from dbclust.algorithms.distances.panels import leaders, rank, start_ranking
from dbclust.algorithms.neighbors.tree import (
    LEAF,
    STACK_SIZE,
    KdTree,
    box_distance,
    build_tree,
    lane_distances,
)
from dbclust.algorithms.primitives.comparison import compare_rows
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import NOISE, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.simd.lane_math import prefetch
from dbclust.algorithms.primitives.simd.lanes import (
    WIDTH,
    Lanes,
    choose,
    first_lanes,
    load,
    lowest_lane,
    spread,
)

NONE = -1
NO_TIMES = np.empty(0)

_LEAF_SIZE = 64
_BATCH = 32
_WORK_A_CALL = 1 << 27


class Queries(NamedTuple):
    """A query whose group is NONE finds nothing. `times` is empty if the points have none."""

    values: Floats
    times: Floats
    groups: Ints


class _LookupTree(NamedTuple):
    """For each inner node, `axes` parts its children best; along it, `edges` end the left and begin the right.

    labels: by position, and then one for a query that finds nothing.
    """

    tree: KdTree
    axes: Ints
    edges: Floats
    labels: Labels
    limits: Floats
    max_gap: float


class Lookup:
    """limits: for each group, a reduced distance. With a `max_gap`, the points' last column is a time."""

    def __init__(self, points: Points, labels: Labels, limits: Floats, max_gap: float | None = None) -> None:
        tree = build_tree(points, _LEAF_SIZE)
        inner = np.flatnonzero(tree.right != LEAF)
        axes, edges = np.zeros(len(tree.right), np.int64), np.zeros((len(tree.right), 2))
        axes[inner] = (tree.low[tree.right[inner]] - tree.high[inner + 1]).argmax(axis=1)
        edges[inner, 0], edges[inner, 1] = (
            tree.high[inner + 1, axes[inner]],
            tree.low[tree.right[inner], axes[inner]],
        )
        labels = np.append(labels.take(tree.rows), np.int32(NOISE))
        self._index = _LookupTree(tree, axes, edges, labels, limits, float(max_gap or 0))
        # In many dimensions a search may look at every point.
        width = points.values.shape[1]
        self._chunk = max(
            1, _WORK_A_CALL // max(1, int(np.diff(points.bounds).max()) * width), 2048 >> max(0, width - 4)
        )

    def nearest(self, queries: Queries) -> tuple[Labels, Floats]:
        """The label of each query's point and its true distance, or NOISE and NaN."""
        count = len(queries.values)
        labels, distances = np.empty(count, np.int32), np.empty(count)
        runtime.run_chunks(
            _search, count, self._index, queries, labels, distances, chunk=self._chunk, name="labelling"
        )
        return labels, distances


@kernel
def _search(
    start: int, stop: int, index: _LookupTree, queries: Queries, labels: Labels, distances: Floats
) -> None:
    """A batch goes to its leaves side by side, so that the queries wait for memory together."""
    tree, stack = index.tree, np.empty(STACK_SIZE, np.int64)
    nodes, slacks = np.empty(_BATCH, np.int64), np.empty(_BATCH)
    for first in range(start, stop, _BATCH):
        count = min(_BATCH, stop - first)
        _find_leaves(index, queries, first, count, nodes, slacks)
        for place in range(count):
            query, group = first + place, queries.groups[first + place]
            winner, best = NONE, np.nan
            if group != NONE:
                winner, best = _nearest(index, queries, query, nodes[place], slacks[place], stack)
            nodes[place], distances[query] = (
                winner,
                np.nan if winner == NONE else true_distance(tree.metric, best),
            )
        for place in range(count):
            labels[first + place] = index.labels[nodes[place]]


@inner_kernel
def _step(index: _LookupTree, queries: Queries, query: int, node: int) -> tuple[int, int, float]:
    """The child on the query's side, the other child, and a lower bound on the reduced distance to that other."""
    at, left = np.uint64(node), node + 1
    axis, right = index.axes[at], index.tree.right[at]
    is_time = axis == queries.values.shape[1]
    value = queries.times[query] if is_time else queries.values[np.uint64(query), np.uint64(axis)]
    to_left, to_right = value - index.edges[at, 0], index.edges[at, 1] - value
    near, gap = left + (right - left) * (to_right < to_left), max(to_left, to_right, 0.0)
    if is_time:
        return near, left + right - near, np.inf if gap > index.max_gap else 0.0
    return near, left + right - near, accumulate(index.tree.metric, 0.0, gap)


@inner_kernel
def _find_leaves(
    index: _LookupTree, queries: Queries, first: int, count: int, nodes: Ints, slacks: Floats
) -> None:
    """Each query's own leaf. `slacks` get lower bounds on its reduced distance to the points of all other leaves."""
    tree, going = index.tree, True
    for place in range(count):
        nodes[place], slacks[place] = tree.roots[np.uint64(max(queries.groups[first + place], 0))], np.inf
    while going:
        going = False
        for place in range(count):
            if tree.right[np.uint64(nodes[place])] != LEAF:
                nodes[place], _, bound = _step(index, queries, first + place, nodes[place])
                slacks[place], going = min(slacks[place], bound), True
    for place in range(count if len(tree.leaves) > _BATCH else 0):
        for feature in range(min(len(tree.columns), 4)):
            for position in range(tree.start[nodes[place]], tree.stop[nodes[place]] + WIDTH - 1, WIDTH):
                prefetch(tree.columns, (feature, position))


@inner_kernel
def _nearest(
    index: _LookupTree, queries: Queries, query: int, leaf: int, slack: float, stack: Ints
) -> tuple[int, float]:
    """The query's own leaf, and then, depth first, what lies beside the way to it and may be as near."""
    tree, group, time_axis = index.tree, queries.groups[query], queries.values.shape[1]
    winner, best, node, size = NONE, index.limits[group], leaf, 0
    while True:
        if tree.right[node] == LEAF:
            winner, best = _scan_leaf(index, queries, query, node, winner, best)
            node = tree.roots[group] if node == leaf and slack <= best else leaf
            while node != leaf:
                node, stack[size], bound = _step(index, queries, query, node)
                size += bound <= best
        else:
            stack[size + 1], stack[size], _ = _step(index, queries, query, node)
            size += 2
        while True:
            if not size:
                return winner, best
            size -= 1
            node = stack[size]
            if len(queries.times):
                time = queries.times[query]
                if max(tree.low[node, time_axis] - time, time - tree.high[node, time_axis]) > index.max_gap:
                    continue
            if box_distance(tree, node, queries.values, query) <= best:
                break


@inner_kernel
def _reduced(index: _LookupTree, queries: Queries, query: int, first: int, stop: int) -> Lanes:
    """To eight positions. It is infinite from `stop` on, and for those too far off in time."""
    tree, counted = index.tree, first_lanes(stop - first)
    if len(queries.times):
        gaps = load(tree.columns, (queries.values.shape[1], first)) - spread(queries.times[query])
        counted &= abs(gaps) <= spread(index.max_gap)
    return choose(
        counted, lane_distances(tree.metric, tree.columns, first, queries.values, query), spread(np.inf)
    )


@inner_kernel
def _scan_leaf(
    index: _LookupTree, queries: Queries, query: int, leaf: int, winner: int, best: float
) -> tuple[int, float]:
    tree = index.tree
    start, stop, ranking = tree.start[leaf], tree.stop[leaf], start_ranking(spread(np.inf))
    for panel in range((stop - start + WIDTH - 1) // WIDTH):
        ranking = rank(ranking, _reduced(index, queries, query, start + panel * WIDTH, stop), panel)
    slot, least, second = leaders(ranking)
    if least > best or least == np.inf:
        return winner, best
    if least < best and least < second:
        return start + slot, least
    winner = winner if least == best else NONE
    for first in range(start, stop, WIDTH):
        tied = _reduced(index, queries, query, first, stop) == spread(least)
        while tied:
            position = first + lowest_lane(tied)
            tied &= tied - 1
            order = -1 if winner == NONE else compare_rows(tree.values, position, winner)
            if order < 0 or (order == 0 and tree.rows[position] < tree.rows[winner]):
                winner = position
    return winner, least
