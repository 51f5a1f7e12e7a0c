"""Each point's neighbours inside its core distance, on the k-d tree: one search to count them, and one to list them."""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.neighbors.interface import Pairs
from dbclust.algorithms.neighbors.tree import LEAF, STACK_SIZE, KdTree, box_distance, group_at, lane_distances
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.segments import bounds_of
from dbclust.algorithms.primitives.simd.lanes import WIDTH, first_lanes, lane, lowest_lane, spread


def count_inside(tree: KdTree, core: Floats, limit: float) -> Ints:
    bounds = np.zeros(len(core) + 1, np.int64)
    _run(tree, core, limit, bounds, bounds[:0], core[:0], "counting")
    return bounds[1:]


def pairs_inside(tree: KdTree, core: Floats, limit: float, counts: Ints) -> Pairs:
    bounds = bounds_of(counts)
    neighbors, reduced = np.empty(bounds[-1], np.int64), np.empty(bounds[-1])
    if len(neighbors):
        _run(tree, core, limit, bounds, neighbors, reduced, "listing")
    return Pairs(np.repeat(np.arange(len(counts)), counts), neighbors, reduced)


def _run(
    tree: KdTree, core: Floats, limit: float, bounds: Ints, neighbors: Ints, reduced: Floats, name: str
) -> None:
    count, width = tree.values.shape
    chunk = max(1, min(4096, 10**9 // (width * count)))  # a point may meet all the others
    runtime.run_chunks(
        _search_cores, count, tree, core, float(limit), bounds, neighbors, reduced, chunk=chunk, name=name
    )


@kernel
def _search_cores(
    start: int,
    stop: int,
    tree: KdTree,
    core: Floats,
    limit: float,
    bounds: Ints,
    neighbors: Ints,
    reduced: Floats,
) -> None:
    """With no room in `neighbors`, count point i's into `bounds[i + 1]`."""
    stack, filling = np.empty(STACK_SIZE, np.int64), len(neighbors) > 0
    for i in range(start, stop):
        stack[0], radius = tree.roots[group_at(tree, i)], min(core[i], limit)
        size = int(radius < np.inf)  # if not, the group has no core point
        place, at_core = bounds[i] if filling else 0, -1
        while size:
            size -= 1
            node = stack[size]
            if box_distance(tree, node, tree.values, i) > radius:
                continue
            if tree.right[node] != LEAF:
                stack[size], stack[size + 1] = tree.right[node], node + 1
                size += 2
                continue
            for first in range(tree.start[node], tree.stop[node], WIDTH):
                distances = lane_distances(tree.metric, tree.columns, first, tree.values, i)
                within = first_lanes(tree.stop[node] - first) & (distances <= spread(radius))
                while within:
                    j, distance = first + lowest_lane(within), lane(distances, lowest_lane(within))
                    within &= within - 1
                    if distance == core[i]:
                        at_core = j if at_core < 0 or tree.rows[j] < tree.rows[at_core] else at_core
                        continue
                    if filling:
                        neighbors[place], reduced[place] = j, distance
                    place += 1
        if not filling:
            bounds[i + 1] = place + (at_core >= 0)
        elif at_core >= 0:
            neighbors[place], reduced[place] = at_core, core[i]
