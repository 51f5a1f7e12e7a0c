"""Core distances that take hundreds of neighbours, too many to keep in order.

A point's core distance is mostly close to that of the point before it in the tree. So a search only adds up
the weight well inside that distance, and selects among the points in a thin shell around it.
"""

import math

import numpy as np

from dbclust import runtime
from dbclust.algorithms.neighbors.tree import LEAF, STACK_SIZE, KdTree, box_distance, group_at, lane_distances
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Flags, Floats, Ints
from dbclust.algorithms.primitives.quickselect import select
from dbclust.algorithms.primitives.simd.lanes import (
    WIDTH,
    choose,
    first_lanes,
    lane,
    load,
    lowest_lane,
    spread,
)


def shell_core_distances(tree: KdTree, min_weight: float, limit: float = math.inf) -> Floats:
    """By position, the least reduced distance within which the points weigh `min_weight`, or infinity."""
    count, width = tree.values.shape
    neighbors = math.ceil(min(count, min_weight / tree.weights.mean()))
    core, weights = np.empty(count), np.concatenate((tree.weights, np.zeros(WIDTH)))
    chunk = max(1, min(4096, 10**8 // ((width + 8) * min(count, neighbors << min(width, 40)))))
    enough = np.add.reduceat(weights, tree.start[tree.roots]) >= min_weight
    arguments = (tree, weights, enough, float(min_weight), float(limit), neighbors, core)
    runtime.run_chunks(_measure, count, *arguments, chunk=chunk, name="finding core distances")
    return core


@kernel
def _measure(
    start: int,
    stop: int,
    tree: KdTree,
    weights: Floats,
    enough: Flags,
    min_weight: float,
    limit: float,
    neighbors: int,
    core: Floats,
) -> None:
    shell = np.empty((len(weights), 2))  # distance, weight; only the pages in use take memory
    stack, gaps = np.empty(STACK_SIZE, np.int64), np.empty(STACK_SIZE)
    margin = 1.1 + 2 / math.sqrt(neighbors)
    found = np.inf
    for i in range(start, stop):
        if not enough[group_at(tree, i)]:
            core[i] = np.inf
            continue
        inner, outer = (found / margin, min(limit, found * margin)) if found < np.inf else (0.0, limit)
        while True:
            found = _search_shell(
                tree, weights, i, min_weight, inner, outer, 2 * neighbors, shell, stack, gaps
            )
            if found < inner:
                inner, outer = 0.0, inner
            elif found == np.inf and outer < limit:
                inner, outer = outer, limit
            else:
                break
        core[i] = found


@inner_kernel
def _search_shell(
    tree: KdTree,
    weights: Floats,
    i: int,
    needed: float,
    inner: float,
    outer: float,
    room: int,
    shell: Floats,
    stack: Ints,
    gaps: Floats,
) -> float:
    """Point i's core distance if it is from `inner` to `outer`; -1 if less, and infinity if more."""
    stack[0], gaps[0] = tree.roots[group_at(tree, i)], 0.0
    size, held, found, inside = 1, plain_int(0), np.inf, spread(0.0)
    while True:
        if held > room or size == 0:  # narrow the shell to what is known so far
            missing = needed
            for place in range(WIDTH):
                missing -= lane(inside, place)
            if missing <= 0:
                return -1.0
            enough, held = select(shell, held, missing)
            found, room = min(found, enough), max(room, 2 * held)
            if size == 0:
                return found
        size -= 1
        node = stack[size]
        if gaps[size] > outer or gaps[size] >= found:
            continue
        if tree.right[node] != LEAF:
            to_left = box_distance(tree, node + 1, tree.values, i)
            to_right = box_distance(tree, tree.right[node], tree.values, i)
            left_on_top = int(to_left <= to_right)
            stack[size + left_on_top], gaps[size + left_on_top] = node + 1, to_left
            stack[size + 1 - left_on_top], gaps[size + 1 - left_on_top] = tree.right[node], to_right
            size += 2
            continue
        for first in range(tree.start[node], tree.stop[node], WIDTH):
            reduced = lane_distances(tree.metric, tree.columns, first, tree.values, i)
            used = first_lanes(tree.stop[node] - first)
            within = used & (reduced < spread(inner))
            inside = inside + choose(within, load(weights, first), spread(0.0))
            between = used & ~within & (reduced <= spread(outer)) & (reduced < spread(found))
            while between:
                place = lowest_lane(between)
                shell[held, 0], shell[held, 1] = lane(reduced, place), weights[first + place]
                held += 1
                between &= between - 1
