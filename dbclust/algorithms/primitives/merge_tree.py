"""A hierarchy as edges between points, as a table of merges, and cut into clusters.

An edge joins the clusters that hold its two ends, so n - 1 edges in order of height describe a whole
hierarchy, whichever linkage made them.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.gathering import take_rows
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Labels
from dbclust.algorithms.primitives.simd.lane_math import prefetch
from dbclust.algorithms.primitives.sorting import value_order

_AHEAD = 16  # edges, whose ends are fetched early


class Edges(NamedTuple):
    """Edge e joins the points `first[e]` and `second[e]`. Together the edges hold no cycle."""

    first: Ints
    second: Ints
    heights: Floats

    @classmethod
    def empty(cls, count: int) -> "Edges":
        return cls(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))

    def take(self, which: Ints | slice) -> "Edges":
        return Edges._make(own[which] if isinstance(which, slice) else take_rows(own, which) for own in self)


class Merges(NamedTuple):
    """SciPy's layout: the n points are nodes 0 to n - 1, and merge m makes node n + m from `left < right`.

    sizes: the weight under each new node.
    """

    left: Ints
    right: Ints
    heights: Floats
    sizes: Floats


def by_height(edges: Edges) -> Edges:
    """From the lowest up. Equal heights go by the smaller end, then by the larger."""
    smaller, larger = np.minimum(edges.first, edges.second), np.maximum(edges.first, edges.second)
    keys = np.column_stack((edges.heights, smaller, larger))
    return Edges(smaller, larger, edges.heights).take(value_order(keys, np.array([0, len(keys)])))


def merges_of(edges: Edges, weights: Floats) -> Merges:
    """One merge for each edge, in the edges' order. `weights` has one entry a point."""
    count = len(edges.heights)
    left, right = np.empty(count, np.int64), np.empty(count, np.int64)
    sizes = np.concatenate((weights, np.empty(count)))
    _merge(edges.first, edges.second, np.empty((len(weights), 2), np.int64), left, right, sizes)
    return Merges(left, right, edges.heights, sizes[len(weights) :])


def components(edges: Edges, point_count: int) -> Labels:
    """Label each point with the first point that the edges connect it to."""
    parents = np.arange(point_count)
    _connect(edges.first, edges.second, parents)
    return parents.astype(np.int32)


@kernel(inline="always")
def _root(parents: Ints, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel(_nrt=False)
def _merge(first: Ints, second: Ints, sets: Ints, left: Ints, right: Ints, sizes: Floats) -> None:
    """Union by size. `sets` has each point's parent, or a root's count of points negated, and then its node."""
    point_count = len(sets)
    for point in range(point_count):
        sets[point, 0], sets[point, 1] = -1, point
    for edge in range(len(first)):
        ahead = min(edge + _AHEAD, len(first) - 1)
        prefetch(sets, (first[ahead], 0))
        prefetch(sets, (second[ahead], 0))
        one, other = np.uint64(first[edge]), np.uint64(second[edge])
        while sets[one, 0] >= 0:
            one = np.uint64(sets[one, 0])
        while sets[other, 0] >= 0:
            other = np.uint64(sets[other, 0])
        left[edge], right[edge] = min(sets[one, 1], sets[other, 1]), max(sets[one, 1], sets[other, 1])
        root, child = (one, other) if sets[one, 0] <= sets[other, 0] else (other, one)
        sets[root, 0], sets[root, 1] = sets[one, 0] + sets[other, 0], point_count + edge
        sets[child, 0] = root
    for edge in range(len(first)):
        sizes[np.uint64(point_count + edge)] = sizes[np.uint64(left[edge])] + sizes[np.uint64(right[edge])]


@kernel
def _connect(first: Ints, second: Ints, parents: Ints) -> None:
    for edge in range(len(first)):
        one, other = _root(parents, first[edge]), _root(parents, second[edge])
        parents[max(one, other)] = min(one, other)
    for point in range(len(parents)):  # a parent comes before its child, so it is already final
        parents[point] = parents[parents[point]]
