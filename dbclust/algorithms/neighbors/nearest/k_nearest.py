"""The k nearest neighbours on the k-d tree. Of equally near points the earlier row wins."""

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


def k_nearest(tree: KdTree, k: int, queries: KdTree, limit: float) -> Neighbors:
    """By position in `queries`, for the points in its `leaves`, up to the reduced distance `limit`."""
    shape = (len(queries.rows), k)
    found = Neighbors(np.empty(shape, np.int64), np.empty(shape))
    arguments = (tree, queries, _positions(tree), float(limit), found)
    chunk = _leaves_a_call(tree, k)
    runtime.run_chunks(
        _search_leaves, len(queries.leaves), *arguments, chunk=chunk, name="finding neighbours"
    )
    return found


def _positions(tree: KdTree) -> Ints:
    """Each row's position, and a last entry of -1 for no row."""
    positions = np.full(len(tree.rows) + 1, -1)
    positions[tree.rows] = np.arange(len(tree.rows))
    return positions


def _leaves_a_call(tree: KdTree, k: int) -> int:
    count, width = tree.values.shape
    points_seen = min(count, 2 ** min(width, 40) * (k + 16)) + 1
    return max(1, min(256, 10**7 // (points_seen * (width + k // 8))))


@kernel
def _search_leaves(
    first: int, last: int, tree: KdTree, queries: KdTree, positions: Ints, limit: float, found: Neighbors
) -> None:
    """Eight queries of a leaf walk the tree together, one to a lane."""
    k, no_row = found.reduced.shape[1], len(tree.rows)
    best, best_rows, distances = np.empty((k, WIDTH)), np.empty((k, WIDTH)), np.empty((SPAN, WIDTH))
    stack, bounds = np.empty(STACK_SIZE, np.int64), np.empty((STACK_SIZE, WIDTH))
    for index in range(first, last):
        leaf = queries.leaves[index]
        for packet in range(queries.start[leaf], queries.stop[leaf], WIDTH):
            used = first_lanes(queries.stop[leaf] - packet)
            for rank in range(k):
                store(best, (rank, 0), choose(used, spread(limit), spread(-1.0)))
                store(best_rows, (rank, 0), spread(no_row))
            stack[0] = tree.roots[group_at(queries, packet)]
            _search_packet(tree, queries.columns, packet, best, best_rows, stack, bounds, distances)
            for rank in range(k):
                missing = load(best_rows, (rank, 0)) == spread(no_row)
                store(best, (rank, 0), choose(missing, spread(np.inf), load(best, (rank, 0))))
            for lane in range(count_lanes(used)):
                query = np.uint64(packet + lane)
                for rank in range(k):
                    found.positions[query, rank] = positions[np.uint64(best_rows[rank, lane])]
                    found.reduced[query, rank] = best[rank, lane]


@inner_kernel
def _search_packet(
    tree: KdTree,
    columns: Floats,
    packet: int,
    best: Floats,
    best_rows: Floats,
    stack: Ints,
    bounds: Floats,
    distances: Floats,
) -> None:
    last = len(best) - 1
    store(bounds, (0, 0), spread(0.0))
    size = 1
    while size:
        size -= 1
        node = stack[np.uint64(size)]
        wanted = load(bounds, (size, 0)) <= load(best, (last, 0))
        if not wanted:
            continue
        if tree.right[np.uint64(node)] != LEAF:
            push_children(tree, columns, packet, wanted, stack, bounds, size)
            size += 2
            continue
        near = measure_leaf(tree, columns, packet, node, load(best, (last, 0)), distances)
        while near:
            place = lowest_lane(near)
            near &= near - 1
            reduced, row = load(distances, (place, 0)), spread(tree.rows[np.uint64(tree.start[node] + place)])
            above, above_row, passed = spread(-1.0), row, 0
            for rank in range(last + 1):  # insertion without branches
                held, held_row = load(best, (rank, 0)), load(best_rows, (rank, 0))
                closer = (reduced < held) | ((reduced == held) & (row < held_row))
                store(best, (rank, 0), max(above, min(reduced, held)))
                store(best_rows, (rank, 0), choose(passed, above_row, choose(closer, row, held_row)))
                above, above_row, passed = held, held_row, closer
