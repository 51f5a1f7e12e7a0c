"""Searches among points that carry a number, on the k-d tree: the nearest of lower rank, and the highest score nearby.

Each node knows the range of its points' numbers, so that whole branches are passed over.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import reduced_distance
from dbclust.algorithms.neighbors.nearest.packets import least_in_nodes, push_children
from dbclust.algorithms.neighbors.tree import LEAF, STACK_SIZE, KdTree, group_at, lane_distances
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lanes import (
    WIDTH,
    choose,
    count_lanes,
    first_lanes,
    lane,
    load,
    spread,
    store,
)


class _NodeRanges(NamedTuple):
    """A number for each of a tree's points, padded for loading into lanes, and their range in each node."""

    values: Floats
    least: Floats
    most: Floats

    @classmethod
    def on(cls, tree: KdTree, values: Floats | Ints) -> "_NodeRanges":
        padded = _padded(values)
        return cls(padded, least_in_nodes(tree, padded), -least_in_nodes(tree, -padded))


def _padded(values: Floats | Ints) -> Floats:
    return np.concatenate((values, np.zeros(WIDTH)), dtype=np.float64)


def nearest_of_lower_rank(
    tree: KdTree, ranks: Ints, queries: KdTree, query_ranks: Ints
) -> tuple[Ints, Floats]:
    """The rank of each query's nearest point of lower rank, the lowest if several, and the distance to it.

    Where there is none, they are -1 and infinity.
    """
    found = np.empty(len(query_ranks), np.int64), np.empty(len(query_ranks))
    arguments = (tree, queries, _NodeRanges.on(tree, ranks), _padded(query_ranks), *found)
    chunk = _leaves_a_call(tree)
    runtime.run_chunks(
        _find_lower_rank, len(queries.leaves), *arguments, chunk=chunk, name="finding denser rows"
    )
    return found


def highest_foreign(tree: KdTree, limits: Floats, labels: Ints, scores: Floats) -> Floats:
    """For each point, the highest score of another label within its group's limit, or minus infinity."""
    highest_found = np.empty(len(labels))
    arguments = (tree, limits, _NodeRanges.on(tree, labels), _NodeRanges.on(tree, scores), highest_found)
    chunk = _leaves_a_call(tree)
    runtime.run_chunks(_find_foreign, len(tree.leaves), *arguments, chunk=chunk, name="finding borders")
    return highest_found


def farthest(tree: KdTree, queries: KdTree, positions: Ints) -> Floats:
    """For some of the queries, the distance to the farthest point of the group."""
    reduced = np.empty(len(positions))
    chunk = _leaves_a_call(tree)
    runtime.run_chunks(_find_farthest, len(positions), tree, queries, positions, reduced, chunk=8 * chunk)
    return reduced


def _leaves_a_call(tree: KdTree) -> int:
    """A leaf may meet every point of its group."""
    largest = int((tree.stop - tree.start)[tree.roots].max())
    return max(1, min(256, 2**28 // (largest * (8 + tree.values.shape[1]))))


@kernel(_nrt=False)
def _find_farthest(
    start: int, stop: int, tree: KdTree, queries: KdTree, positions: Ints, reduced: Floats
) -> None:
    for index in range(start, stop):
        i, most = positions[index], 0.0
        root = tree.roots[group_at(queries, i)]
        for j in range(tree.start[root], tree.stop[root]):
            most = max(most, reduced_distance(tree.metric, queries.values, i, tree.values, j))
        reduced[index] = most


@kernel
def _find_lower_rank(
    first: int,
    last: int,
    tree: KdTree,
    queries: KdTree,
    ranks: _NodeRanges,
    query_ranks: Floats,
    parents: Ints,
    distances: Floats,
) -> None:
    stack, gaps = np.empty(STACK_SIZE, np.int64), np.empty((STACK_SIZE, WIDTH))
    for index in range(first, last):
        leaf = queries.leaves[index]
        root = tree.roots[group_at(queries, queries.start[leaf])]
        for packet in range(queries.start[leaf], queries.stop[leaf], WIDTH):
            used, own = first_lanes(queries.stop[leaf] - packet), load(query_ranks, packet)
            nearest, parent = spread(np.inf), spread(-1.0)
            stack[0], size = root, 1
            store(gaps, (0, 0), spread(0.0))
            while size:
                size -= 1
                node = stack[size]
                wanted = used & (spread(ranks.least[node]) < own) & (load(gaps, (size, 0)) <= nearest)
                if wanted and tree.right[node] != LEAF:
                    push_children(tree, queries.columns, packet, wanted, stack, gaps, size)
                    size += 2
                elif wanted:
                    for j in range(tree.start[node], tree.stop[node]):
                        reduced = lane_distances(tree.metric, queries.columns, packet, tree.values, j)
                        rank = spread(ranks.values[j])
                        better = (rank < own) & (
                            (reduced < nearest) | ((reduced == nearest) & (rank < parent))
                        )
                        nearest, parent = choose(better, reduced, nearest), choose(better, rank, parent)
            for i in range(packet, packet + count_lanes(used)):
                parents[i], distances[i] = int(lane(parent, i - packet)), lane(nearest, i - packet)


@kernel
def _find_foreign(
    first: int,
    last: int,
    tree: KdTree,
    limits: Floats,
    labels: _NodeRanges,
    scores: _NodeRanges,
    highest_found: Floats,
) -> None:
    stack, gaps = np.empty(STACK_SIZE, np.int64), np.empty((STACK_SIZE, WIDTH))
    for index in range(first, last):
        leaf = tree.leaves[index]
        group = group_at(tree, tree.start[leaf])
        limit = spread(limits[group])
        for packet in range(tree.start[leaf], tree.stop[leaf], WIDTH):
            used, own = first_lanes(tree.stop[leaf] - packet), load(labels.values, packet)
            highest = spread(-np.inf)
            stack[0], size = tree.roots[group], 1
            store(gaps, (0, 0), spread(0.0))
            while size:
                size -= 1
                node = stack[size]
                foreign = (spread(labels.least[node]) < own) | (own < spread(labels.most[node]))
                wanted = (
                    used & foreign & (load(gaps, (size, 0)) <= limit) & (highest < spread(scores.most[node]))
                )
                if wanted and tree.right[node] != LEAF:
                    push_children(tree, tree.columns, packet, wanted, stack, gaps, size)
                    size += 2
                elif wanted:
                    for j in range(tree.start[node], tree.stop[node]):
                        near = lane_distances(tree.metric, tree.columns, packet, tree.values, j) <= limit
                        foreign = ~(own == spread(labels.values[j]))
                        highest = choose(near & foreign, max(highest, spread(scores.values[j])), highest)
            for query in range(count_lanes(used)):
                highest_found[packet + query] = lane(highest, query)
