"""Exactly k clusters, cut from the mutual-reachability spanning tree so that no cluster is a few strays.

Lumbermark fixes the least size at a quarter of the average cluster's. No one share suits both even and uneven
clusters, so several are tried, and the normalised cut of the nearest-neighbour graph decides.
"""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.hierarchy.clusters import with_weight
from dbclust.algorithms.mst.limbs import RootedForest, cut_limbs, mark_most_limbs, root_forest
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Clustering, Flags, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import group_starts, per_row, sizes_of
from dbclust.algorithms.primitives.sorting import value_order
from dbclust.algorithms.spanning.rounds import forest_bytes, neighborhoods, reachability_forest
from dbclust.runtime.errors import DataError

_HALVINGS = 4  # the least size runs from a half of the average cluster's to a sixteenth
_HANDFUL = 10.0  # rows that are strays, unless the average cluster is hardly larger
_GRAPH_NEIGHBORS = 5


class _Tree(NamedTuple):
    """All that does not depend on k. The arrays are by node."""

    forest: RootedForest
    rows: Ints
    weights: Floats
    below: Floats  # the weight of its subtree
    neighbors: Labels  # its nearest other nodes, or itself where there are too few

    @property
    def totals(self) -> Floats:
        return self.below[self.forest.bounds[:-1]]


def mst_clusters(points: Points, k: int, min_pts: int = 5, min_size: float | None = None) -> Clustering:
    """`points` are distinct, in any number of groups. O(n) memory; about O(n log n) time in few dimensions."""
    return Clustering(next(mst_partitions(points, [k], min_pts, min_size)))


def mst_partitions(
    points: Points, ks: Iterable[int], min_pts: int = 5, min_size: float | None = None
) -> Iterator[Labels]:
    """`mst_clusters`' labels for each k, from one tree. A cut costs a small part of what the tree does."""
    runtime.require_memory(
        forest_bytes(points, min_pts) + 100 * len(points.values),
        f"mst_clusters on {len(points.values):,} distinct rows",
        "use kmeans or partition_by, or cluster a sample",
    )
    weighted, stand_in = with_weight(points)
    tree = _grow_tree(weighted, min_pts)
    for k in ks:
        runtime.checkpoint()
        ks_by_group = np.minimum(k, sizes_of(weighted.bounds))
        tops = _best_cut(tree, ks_by_group) if min_size is None else _cut_to_size(tree, ks_by_group, min_size)
        labels = np.empty(len(tops), np.int32)
        labels[tree.rows] = tops - group_starts(weighted.bounds)
        yield labels if stand_in is None else labels[stand_in]


def _grow_tree(points: Points, min_pts: int) -> _Tree:
    around = neighborhoods(points, min_pts)
    around.core[np.isinf(around.core)] = 0  # a group that weighs under `min_pts` goes by plain distances
    forest = root_forest(reachability_forest(around), points.bounds)
    rows = np.empty_like(forest.nodes)
    rows[forest.nodes] = around.search.rows
    weights = points.weights.take(rows)
    running = np.append(0, np.cumsum(weights))
    neighbors = np.empty((len(rows), _GRAPH_NEIGHBORS), np.int32)
    _list_by_node(around.listed.positions, forest.nodes, neighbors)
    return _Tree(forest, rows, weights, running.take(forest.ends) - running[:-1], neighbors)


def _best_cut(tree: _Tree, ks: Ints) -> Labels:
    """Smaller sizes than the usual ones are tried only in groups that no other size cuts into k."""
    bounds, average = tree.forest.bounds, tree.totals / ks
    least = np.maximum(average / 2**_HALVINGS, np.minimum(_HANDFUL, average / 4))
    candidates = _candidates(tree, least)

    def attempt(min_sizes: Floats, tried: Ints) -> tuple[Labels, Floats]:
        tops, sizes, is_done = _cut(tree, tried, min_sizes, ks)
        costs = np.zeros(len(ks))
        _add_normalised_cuts(tree, tops, sizes, np.zeros(len(tops)), costs)
        return tops, np.where(is_done, costs, np.inf)

    def attempts() -> Iterator[tuple[Labels, Floats]]:
        usual = [np.maximum(average / 2**halving, least) for halving in range(1, _HALVINGS + 1)]
        yield from runtime.run_each(lambda min_sizes: attempt(min_sizes, candidates), usual)
        for halving in count(1):
            if np.isfinite(lowest).all():
                return
            runtime.checkpoint()
            min_sizes = np.where(np.isfinite(lowest), np.inf, least / 2**halving)
            yield attempt(min_sizes, _candidates(tree, min_sizes))

    best, lowest = group_starts(bounds).astype(np.int32), np.full(len(ks), np.inf)
    for tops, costs in attempts():
        np.copyto(best, tops, where=per_row(costs < lowest, bounds))
        np.minimum(lowest, costs, out=lowest)
    return best


def _cut_to_size(tree: _Tree, ks: Ints, min_size: float) -> Labels:
    """Where the highest edges leave no room for k parts, the cuts are among those that leave the most parts."""
    bounds, min_sizes = tree.forest.bounds, np.full(len(ks), float(min_size))
    tried = _candidates(tree, min_sizes)
    tops, _, is_done = _cut(tree, tried, min_sizes, ks)
    if is_done.all():
        return tops
    is_allowed = per_row(is_done, bounds)
    mark_most_limbs(tree.forest, tree.weights.copy(), float(min_size), is_allowed)
    tops, _, is_done = _cut(tree, tried[is_allowed[tried]], min_sizes, ks)
    if not is_done.all():
        group = int(np.argmin(is_done))
        raise DataError(
            f"the spanning tree of {tree.totals[group]:,.10g} rows cannot be cut into {ks[group]} clusters of "
            f"min_size := {min_size:g} or more. Lower k or min_size, or leave min_size out."
        )
    return tops


def _candidates(tree: _Tree, min_sizes: Floats) -> Ints:
    """The nodes under the edges with `min_sizes` on both sides: group after group, from the highest edge down."""
    forest = tree.forest
    lighter = np.minimum(tree.below, per_row(tree.totals, forest.bounds) - tree.below)
    nodes = np.flatnonzero((lighter >= per_row(min_sizes, forest.bounds)) & (forest.parents >= 0))
    one, other = tree.rows[nodes], tree.rows[forest.parents[nodes]]
    keys = np.column_stack((-forest.heights[nodes], np.minimum(one, other), np.maximum(one, other)))
    return nodes[value_order(keys, np.searchsorted(nodes, forest.bounds))]


def _cut(tree: _Tree, tried: Ints, min_sizes: Floats, ks: Ints) -> tuple[Labels, Floats, Flags]:
    """Each node's top node, the weight of the part under each top node, and which groups came to k parts."""
    bounds = tree.forest.bounds
    tops, sizes, wanted = group_starts(bounds).astype(np.int32), tree.below.copy(), ks - 1
    cut_limbs(tree.forest, tried, np.searchsorted(tried, bounds), sizes, min_sizes, wanted, tops)
    return tops, sizes, wanted == 0


@kernel(_nrt=False)
def _list_by_node(listed: Ints, nodes: Ints, neighbors: Labels) -> None:
    for position in range(len(nodes)):
        for rank in range(neighbors.shape[1]):
            other = listed[position, rank + 1]
            neighbors[nodes[position], rank] = nodes[position if other < 0 else other]


@kernel(_nrt=False)
def _add_normalised_cuts(tree: _Tree, tops: Labels, sizes: Floats, crossing: Floats, costs: Floats) -> None:
    """Each part's links to others over its weight. One more link is assumed, so that of clean cuts the even wins."""
    bounds = tree.forest.bounds
    for group in range(len(costs)):
        start, stop = bounds[group], bounds[group + 1]
        for node in range(start, stop):
            top = tops[np.uint64(node)]
            for rank in range(tree.neighbors.shape[1]):
                other = tops[np.uint64(tree.neighbors[np.uint64(node), rank])]
                if other != top:
                    crossing[top] += tree.weights[node]
                    crossing[other] += tree.weights[node]
        link = tree.below[start] / (stop - start)
        for node in range(start, stop):
            if tops[node] == node:
                costs[group] += (crossing[node] + link) / sizes[node]
