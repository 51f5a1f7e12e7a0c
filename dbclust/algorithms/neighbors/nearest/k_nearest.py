"""The k nearest neighbours on the k-d tree. Of equally near points the earlier row wins.

Eight queries of a leaf walk the tree together, one to a lane. The walk keeps only their k least distances, which
takes a fraction of the time of keeping the points beside them, and notes the points that it met. Those then find
their places by their distances.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.neighbors.interface import Neighbors
from dbclust.algorithms.neighbors.nearest.packets import measure_leaf, push_children
from dbclust.algorithms.neighbors.tree import (
    LEAF,
    SPAN,
    STACK_SIZE,
    KdTree,
    group_at,
    lane_box_distances,
    lane_distances,
)
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lanes import (
    WIDTH,
    choose,
    count_lanes,
    first_lanes,
    load,
    lowest_lane,
    spread,
    store,
)


class _Room(NamedTuple):
    """One packet's working space."""

    least: Floats  # (k, WIDTH) each lane's least distances so far, rising
    by_lane: Floats  # the same transposed, with infinity after them to fill the lanes
    met: Ints  # the positions that were among some lane's least
    stack: Ints
    gaps: Floats
    distances: Floats


def k_nearest(tree: KdTree, k: int, queries: KdTree, limit: float) -> Neighbors:
    """By position in `queries`, for the points in its `leaves`, up to the reduced distance `limit`."""
    shape = (len(queries.rows), k)
    found = Neighbors(np.empty(shape, np.int64), np.empty(shape))
    arguments = (tree, queries, queries.rows is tree.rows, float(limit), found)
    chunk = _leaves_a_call(tree, k)
    runtime.run_chunks(
        _search_leaves, len(queries.leaves), *arguments, chunk=chunk, name="finding neighbours"
    )
    return found


def _leaves_a_call(tree: KdTree, k: int) -> int:
    count, width = tree.values.shape
    points_seen = min(count, 2 ** min(width, 40) * (k + 16)) + 1
    return max(1, min(256, 10**7 // (points_seen * (width + k // 8))))


@kernel
def _search_leaves(
    first: int, last: int, tree: KdTree, queries: KdTree, is_own: bool, limit: float, found: Neighbors
) -> None:
    k = found.reduced.shape[1]
    room = _Room(
        np.empty((k, WIDTH)),
        np.full((WIDTH, k + WIDTH), np.inf),
        np.empty(len(tree.rows), np.int64),
        np.empty(STACK_SIZE, np.int64),
        np.empty((STACK_SIZE, WIDTH)),
        np.empty((SPAN, WIDTH)),
    )
    for index in range(first, last):
        leaf = queries.leaves[index]
        root = tree.roots[group_at(queries, queries.start[leaf])]
        for packet in range(queries.start[leaf], queries.stop[leaf], WIDTH):
            used = first_lanes(queries.stop[leaf] - packet)
            for rank in range(k):
                store(room.least, (rank, 0), choose(used, spread(limit), spread(-1.0)))
            size = _start_walk(tree, root, leaf if is_own else root, queries.columns, packet, room)
            met = _walk(tree, queries.columns, packet, room, size)
            for at in range(count_lanes(used)):
                query = np.uint64(packet + at)
                for rank in range(k):
                    room.by_lane[at, rank] = room.least[rank, at]
                    found.positions[query, rank], found.reduced[query, rank] = -1, np.inf
            _list_nearest(tree, queries.columns, packet, room, met, found)


@inner_kernel
def _start_walk(tree: KdTree, node: int, home: int, columns: Floats, packet: int, room: _Room) -> int:
    """Stack the branches off the way from `node` down to `home`, and then that. Returns their count.

    No step waits for the last one's distances, as a step of the walk must.
    """
    size = 0
    while node != home:
        left, right = node + 1, tree.right[np.uint64(node)]
        node, other = (left, right) if home < right else (right, left)
        room.stack[np.uint64(size)] = other
        store(room.gaps, (size, 0), lane_box_distances(tree, other, columns, packet))
        size += 1
    room.stack[np.uint64(size)] = home
    store(room.gaps, (size, 0), spread(0.0))
    return size + 1


@inner_kernel
def _walk(tree: KdTree, columns: Floats, packet: int, room: _Room, size: int) -> int:
    """Returns the count of the points met."""
    least, stack, gaps, last = room.least, room.stack, room.gaps, len(room.least) - 1
    met = 0
    while size:
        size -= 1
        node = stack[np.uint64(size)]
        wanted = load(gaps, (size, 0)) <= load(least, (last, 0))
        if not wanted:
            continue
        if tree.right[np.uint64(node)] != LEAF:
            push_children(tree, columns, packet, wanted, stack, gaps, size)
            size += 2
            continue
        near = measure_leaf(tree, columns, packet, node, load(least, (last, 0)), room.distances)
        while near:
            place = lowest_lane(near)
            near &= near - 1
            room.met[np.uint64(met)] = tree.start[np.uint64(node)] + place
            met += 1
            reduced, above = load(room.distances, (place, 0)), spread(-1.0)
            for rank in range(last + 1):  # insertion without branches
                held = load(least, (rank, 0))
                store(least, (rank, 0), max(above, min(reduced, held)))
                above = held
    return met


@inner_kernel
def _list_nearest(
    tree: KdTree, columns: Floats, packet: int, room: _Room, met: int, found: Neighbors
) -> None:
    """Eight of the points met make one mask with the eight queries: a loop for each would often mispredict."""
    k = len(room.least)
    limits = load(room.least, (k - 1, 0))
    for start in range(0, met, WIDTH):
        pairs = 0
        for index in range(WIDTH):
            position = room.met[np.uint64(min(start + index, met - 1))]
            distances = lane_distances(tree.metric, columns, packet, tree.values, position)
            store(room.distances, (index, 0), distances)
            pairs |= ((distances <= limits) & -(start + index < met)) << (WIDTH * index)
        while pairs:
            pair = np.uint64(lowest_lane(pairs))
            pairs &= pairs - 1
            point, at = pair >> np.uint64(3), pair & np.uint64(7)
            query, position = np.uint64(packet) + at, room.met[np.uint64(start) + point]
            reduced, nearer = room.distances[point, at], 0
            for first in range(0, k, WIDTH):
                nearer += count_lanes(load(room.by_lane, (at, first)) < spread(reduced))
            rank = np.uint64(nearer)
            while found.positions[query, rank] >= 0:  # equally near points go by their rows
                held = found.positions[query, rank]
                if tree.rows[np.uint64(position)] < tree.rows[np.uint64(held)]:
                    found.positions[query, rank], position = position, held
                rank += np.uint64(1)
                if rank == np.uint64(k):
                    break
            else:
                found.positions[query, rank], found.reduced[query, rank] = position, reduced
