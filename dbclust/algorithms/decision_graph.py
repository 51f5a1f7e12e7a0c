"""The searches behind density peaks: each point's nearest denser point, and its densest foreign neighbour.

The kernels take a run of leaves. Everything is by position, and distances are reduced.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.jit import kernel
from dbclust.algorithms.metrics import reduced_distance
from dbclust.algorithms.neighbors.lanes import (
    WIDTH,
    choose,
    count_lanes,
    first_lanes,
    lane,
    load,
    spread,
    store,
)
from dbclust.algorithms.neighbors.packets import least_in_nodes, push_children
from dbclust.algorithms.neighbors.tree import LEAF, STACK_SIZE, Tree, group_at, lane_distances
from dbclust.algorithms.points import Floats, Ints


class Marks(NamedTuple):
    """A number for each of a tree's points, padded for loading into lanes, and their range in each node."""

    values: Floats
    least: Floats
    most: Floats

    @classmethod
    def on(cls, tree: Tree, values: Floats | Ints) -> "Marks":
        padded = np.concatenate((values, np.zeros(WIDTH)), dtype=np.float64)
        return cls(padded, least_in_nodes(tree, padded), -least_in_nodes(tree, -padded))


@kernel
def find_denser(
    first: int,
    last: int,
    tree: Tree,
    queries: Tree,
    ranks: Marks,
    query_ranks: Floats,
    parents: Ints,
    delta: Floats,
) -> None:
    """The rank of each query's nearest point of lower rank, the lowest if several, and the distance to it.

    Where there is none, they are -1 and the distance to the farthest point.
    """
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
                parents[i], delta[i] = int(lane(parent, i - packet)), lane(nearest, i - packet)
                if parents[i] < 0:
                    delta[i] = 0.0
                    for j in range(tree.start[root], tree.stop[root]):
                        delta[i] = max(
                            delta[i], reduced_distance(tree.metric, queries.values, i, tree.values, j)
                        )


@kernel
def find_foreign(
    first: int, last: int, tree: Tree, limits: Floats, labels: Marks, rho: Marks, densest: Floats
) -> None:
    """For each point, the highest ρ in another cluster within its group's limit, or minus infinity."""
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
                    used & foreign & (load(gaps, (size, 0)) <= limit) & (highest < spread(rho.most[node]))
                )
                if wanted and tree.right[node] != LEAF:
                    push_children(tree, tree.columns, packet, wanted, stack, gaps, size)
                    size += 2
                elif wanted:
                    for j in range(tree.start[node], tree.stop[node]):
                        near = lane_distances(tree.metric, tree.columns, packet, tree.values, j) <= limit
                        foreign = ~(own == spread(labels.values[j]))
                        highest = choose(near & foreign, max(highest, spread(rho.values[j])), highest)
            for query in range(count_lanes(used)):
                densest[packet + query] = lane(highest, query)
