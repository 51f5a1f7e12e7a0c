"""The nearest-neighbour graph: approximate for large groups of wide rows, and exact for all others.

An approximate graph may miss a pair, but every distance in it is the true one. The points must be distinct and in
value order, which makes it the same in any row order, with any number of threads and on any processor.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import is_squared
from dbclust.algorithms.neighbors.interface import Neighbors, Pairs
from dbclust.algorithms.neighbors.pair_graph import PairGraph, graph_of
from dbclust.algorithms.neighbors.search import nearest_search
from dbclust.algorithms.primitives.merge_tree import Edges, components
from dbclust.algorithms.primitives.points import Flags, Ints, Points
from dbclust.algorithms.primitives.segments import per_row, select_groups, sizes_of

if TYPE_CHECKING:
    from dbclust.algorithms.neighbors.approximate.index import ApproximateIndex

LEAST_ROWS = 5_000
LEAST_WIDTH = 16
_MOST_NEIGHBORS = 500  # the cells that a row scans hold too few for more


def may_approximate(points: Points) -> Flags:
    """For each group, whether it is large and wide enough to gain by it."""
    is_wide = points.values.shape[1] >= LEAST_WIDTH and is_squared(points.metric)
    return (sizes_of(points.bounds) >= LEAST_ROWS) & is_wide


def graph_bytes(points: Points, k: int) -> int:
    """The index and the lists. An exact search takes no more than the copies that every method is allowed."""
    return points.values.nbytes // 2 + len(points.values) * (300 + 40 * k)


class NearestByGraph:
    """The part of a `NearestSearch` that lists neighbours. Positions are rows. Other queries get exact answers."""

    def __init__(self, points: Points) -> None:
        self._points = points
        self.rows, self.weights, self.bounds = np.arange(len(points.weights)), points.weights, points.bounds

    def k_nearest(self, k: int, *, queries: Points | None = None) -> Neighbors:
        if queries is None:
            return _nearest_lists(self._points, k)
        search = nearest_search(self._points)
        found = search.k_nearest(k, queries=queries)
        return found._replace(positions=np.append(search.rows, -1)[found.positions])


def _nearest_lists(points: Points, k: int) -> Neighbors:
    count = len(points.values)
    lists = Neighbors(np.empty((count, k), np.int64), np.empty((count, k)))
    is_exact = np.ones(len(points.bounds) - 1, np.bool_)
    for group in np.flatnonzero(may_approximate(points)).tolist():
        if k > 1 and (index := _index_of(points.group(group), k - 1)):
            start, stop = points.bounds[group : group + 2]
            found = index.nearest_foreign(
                np.arange(stop - start), np.arange(stop - start, dtype=np.int32), k - 1
            )
            np.add(found.positions, start, out=found.positions, where=found.positions >= 0)
            lists.positions[start:stop, 0], lists.reduced[start:stop, 0] = np.arange(start, stop), 0.0
            lists.positions[start:stop, 1:], lists.reduced[start:stop, 1:] = found
            is_exact[group] = False
    if is_exact.any():
        search = nearest_search(select_groups(points, is_exact))
        rows, found = np.flatnonzero(per_row(is_exact, points.bounds))[search.rows], search.k_nearest(k)
        lists.positions[rows], lists.reduced[rows] = np.append(rows, -1)[found.positions], found.reduced
    return lists


def approximate_graph(
    points: Points, least: int, min_weight: float, limit: float = math.inf
) -> PairGraph | None:
    """One group's pairs up to the reduced distance `limit`, or None where an exact search suits it better.

    Each row is paired with at least its `least` nearest, and with enough to weigh `min_weight`. Short lists would
    cut dense clumps off from each other, so rows whose lists are full are also paired across such cuts.
    """
    k = max(least, math.ceil(min_weight / points.weights.min()) - 1)
    if not may_approximate(points).all() or (index := _index_of(points, k)) is None:
        return None
    runtime.require_memory(
        graph_bytes(points, k) + 80 * k * len(points.values) * (limit == math.inf),
        f"search := 'approximate' on {len(points.values):,} distinct rows with {k} neighbours each",
        "lower min_pts, use partition_by, or cluster a sample",
    )
    rows = np.arange(len(points.values))
    lists = index.nearest_foreign(rows, rows.astype(np.int32), k, limit)
    is_full, found = lists.positions[:, -1] >= 0, [_pairs_of(rows, lists)]
    del lists
    sides = rows.astype(np.int32)
    while len(found[-1].points):
        inner = Edges(*found[-1]).take(
            np.flatnonzero(is_full[found[-1].points] & is_full[found[-1].neighbors])
        )
        first, second = (sides.take(end).astype(np.int64) for end in (inner.first, inner.second))
        sides = components(Edges(first, second, inner.heights), len(rows)).take(sides)
        asking = np.flatnonzero(is_full & (sides != np.bincount(sides).argmax()))  # the largest will be found
        if not len(inner.first) or not len(asking):
            break
        # A row whose list has room may not be core, and all its pairs are known.
        found.append(_pairs_of(asking, index.nearest_foreign(asking, np.where(is_full, sides, -1), 1, limit)))
    return graph_of(Pairs._make(map(np.concatenate, zip(*found, strict=True))), len(rows))


def _index_of(points: Points, k: int) -> "ApproximateIndex | None":
    # Small calls need not load its kernels.
    from dbclust.algorithms.neighbors.approximate.index import ApproximateIndex

    if k > _MOST_NEIGHBORS:
        return None
    index = ApproximateIndex(points)
    return index if index.resolves_neighbors() else None


def _pairs_of(rows: Ints, lists: Neighbors) -> Pairs:
    is_found = lists.positions >= 0
    return Pairs(rows.repeat(is_found.sum(axis=1)), lists.positions[is_found], lists.reduced[is_found])
