"""The nearest of some fixed points, for queries that come a few at a time, in any order of their groups.

Of equally near points the least by values wins, then the earliest, as it does when centres or core rows are fitted.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.jit import inner_kernel, kernel
from dbclust.algorithms.metrics import true_distance
from dbclust.algorithms.neighbors.lanes import WIDTH, first_lanes, lane, load, lowest_lane, spread
from dbclust.algorithms.neighbors.tree import LEAF, STACK_SIZE, Tree, box_distance, build_tree, lane_distances
from dbclust.algorithms.points import Floats, Ints, Points
from dbclust.algorithms.sorting import value_order

NONE = -1
NO_TIMES = np.empty(0)

_LEAF_SIZE = 128  # scanning a leaf in lanes costs less than the cache misses of a deeper tree
_WORK_A_CALL = 1 << 27


class Queries(NamedTuple):
    """A query whose group is NONE finds nothing. `times` is empty if the points have none."""

    values: Floats
    times: Floats
    groups: Ints


class Lookup:
    """limits: for each group, a reduced distance. With a `max_gap`, the points' last column is a time."""

    def __init__(self, points: Points, limits: Floats, max_gap: float | None = None) -> None:
        order = value_order(points.values, points.bounds)
        self._tree = build_tree(points._replace(values=points.values.take(order, axis=0)), _LEAF_SIZE)
        self._rows = np.append(order, NONE)
        self._limits, self._max_gap = limits, float(max_gap or 0)
        # In many dimensions a search may look at every point.
        self._chunk = max(
            1, _WORK_A_CALL // max(1, int(np.diff(points.bounds).max()) * points.values.shape[1])
        )
        self._chunk = max(self._chunk, 2048 >> max(0, points.values.shape[1] - 4))

    def nearest(self, queries: Queries) -> tuple[Ints, Floats]:
        """Each query's point and its true distance, or NONE and NaN."""
        count = len(queries.values)
        ranks, distances = np.empty(count, np.int64), np.empty(count)
        arguments = (self._tree, self._limits, self._max_gap, queries, ranks, distances)
        runtime.run_chunks(_search, count, *arguments, chunk=self._chunk, name="labelling")
        return self._rows.take(ranks), distances


@kernel
def _search(
    start: int, stop: int, tree: Tree, limits: Floats, max_gap: float, queries: Queries, ranks: Ints,
    distances: Floats,
) -> None:  # fmt: skip
    stack, bounds = np.empty(STACK_SIZE, np.int64), np.empty(STACK_SIZE)
    for query in range(start, stop):
        ranks[query], distances[query] = NONE, np.nan
        group = queries.groups[query]
        if group != NONE:
            stack[0], bounds[0] = tree.roots[group], 0.0
            rank, reduced = _descend(tree, limits[group], max_gap, queries, query, stack, bounds)
            if rank < len(tree.rows):
                ranks[query], distances[query] = rank, true_distance(tree.metric, reduced)


@inner_kernel
def _descend(
    tree: Tree, best: float, max_gap: float, queries: Queries, query: int, stack: Ints, bounds: Floats
) -> tuple[int, float]:
    """Depth first, the nearer child first."""
    values, has_times, time_axis = queries.values, len(queries.times) > 0, queries.values.shape[1]
    time = queries.times[query] if has_times else 0.0
    winner, size = len(tree.rows), 1
    while size:
        size -= 1
        node = stack[size]
        if bounds[size] > best:
            continue
        if has_times and max(tree.low[node, time_axis] - time, time - tree.high[node, time_axis]) > max_gap:
            continue
        if tree.right[node] != LEAF:
            left, right = node + 1, tree.right[node]
            to_left, to_right = (
                box_distance(tree, left, values, query),
                box_distance(tree, right, values, query),
            )
            flip = to_right < to_left
            stack[size + flip], bounds[size + flip] = right, to_right
            stack[size + 1 - flip], bounds[size + 1 - flip] = left, to_left
            size += 2
            continue
        for first in range(tree.start[node], tree.stop[node], WIDTH):
            reduced = lane_distances(tree.metric, tree.columns, first, values, query)
            near = (reduced <= spread(best)) & first_lanes(tree.stop[node] - first)
            if has_times:
                near &= abs(load(tree.columns, (time_axis, first)) - spread(time)) <= spread(max_gap)
            while near:
                place = lowest_lane(near)
                near &= near - 1
                distance, rank = lane(reduced, place), tree.rows[first + place]
                if distance < best or (distance == best and rank < winner):
                    best, winner = distance, rank
    return winner, best
