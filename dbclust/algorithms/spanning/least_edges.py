"""A round of Borůvka's algorithm asks for each point's least edge out of its component.

The answer comes from the point's list of nearest neighbours if it can, and else from the k-d tree.
A point is asked only if it may hold its whole component's least edge.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.neighbors.nearest import Neighbors
from dbclust.algorithms.neighbors.packets import push_children
from dbclust.algorithms.neighbors.tree import LEAF, STACK_SIZE, KdTree, group_at, lane_distances
from dbclust.algorithms.primitives.atomics import atomic_load, atomic_store
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lanes import (
    WIDTH,
    choose,
    first_lanes,
    gather,
    lanes_below,
    load,
    lowest_lane,
    spread,
    store,
)

UNKNOWN, _PAST_LIST = -1, -2  # in place of a partner; after _PAST_LIST the listed neighbours are no help
_MIXED = -1

# What a packet holds for each of its lanes.
_POINT, _COMPONENT, _CORE, _HEIGHT, _LENGTH, _PARTNER, _FLOOR = range(7)


class Forest(NamedTuple):
    """By position: each point's component, and its least edge out of it. Arrays by position may be padded."""

    core: Floats
    component: Ints
    partner: Ints
    heights: Floats  # without a partner, a lower bound
    lengths: Floats
    ceilings: Floats  # by component: no less than the height of its least edge out
    node_component: Ints  # the one that holds all of a node's points, or _MIXED
    node_core: Floats  # the least core distance in a node


@kernel(_nrt=False)
def label_nodes(tree: KdTree, forest: Forest) -> None:
    labels = forest.node_component
    for node in range(len(labels) - 1, -1, -1):
        if tree.right[node] != LEAF:
            labels[node] = labels[node + 1] if labels[node + 1] == labels[tree.right[node]] else _MIXED
            continue
        first, differing = tree.start[node], 0
        for i in range(np.uint64(first), np.uint64(tree.stop[node])):
            differing |= forest.component[i] ^ forest.component[first]
        labels[node] = _MIXED if differing or first == tree.stop[node] else forest.component[first]


@inner_kernel
def lower_ceiling(forest: Forest, component: int, height: float) -> None:
    """Threads may overwrite each other's bounds. Any value written is a true bound, so only time is lost."""
    atomic_store(forest.ceilings, component, min(atomic_load(forest.ceilings, component), height))


@inner_kernel
def under_ceilings(forest: Forest, first: int, stop: int) -> int:
    """Which of up to eight points may hold their components' least edges out."""
    low_enough = load(forest.heights, first) <= gather(forest.ceilings, forest.component, first)
    return int(low_enough & first_lanes(stop - first))


@inner_kernel
def asking(forest: Forest, first: int, stop: int) -> int:
    """Which of those have yet to find their own."""
    return int(lanes_below(forest.partner, first, 0) & under_ceilings(forest, first, stop))


@kernel(_nrt=False)
def consult_lists(start: int, stop: int, listed: Neighbors, forest: Forest) -> None:
    """Keep each partner that is still outside, or take the next from the list, and lower the ceilings."""
    core, component, k = forest.core, forest.component, listed.positions.shape[1]
    for i in range(start, stop):
        partner, height, own = forest.partner[i], forest.heights[i], component[i]
        if partner == _PAST_LIST:
            continue
        if partner == UNKNOWN or component[partner] == own:
            partner, height, length = _PAST_LIST, np.inf, np.inf
            for rank in range(k):
                j = listed.positions[i, rank]
                if j >= 0 and component[j] != own:
                    reach = max(listed.reduced[i, rank], core[i], core[j])
                    if reach < height:
                        partner, height, length = j, reach, listed.reduced[i, rank]
            unlisted = max(listed.reduced[i, k - 1], core[i])  # no edge past the list is lower
            if partner >= 0 and height <= unlisted:
                forest.partner[i], forest.heights[i], forest.lengths[i] = partner, height, length
            else:
                forest.partner[i] = UNKNOWN if partner >= 0 else _PAST_LIST
                forest.heights[i] = max(forest.heights[i], unlisted)
        lower_ceiling(forest, own, height)


@kernel
def search_tree(start: int, stop: int, tree: KdTree, forest: Forest) -> None:
    """Ask the tree for every point that may hold its component's least edge out, eight points at a time."""
    columns, packet = np.zeros((tree.values.shape[1], WIDTH)), np.zeros((_FLOOR + 1, WIDTH))
    stack, gaps = np.empty(STACK_SIZE, np.int64), np.empty((STACK_SIZE, WIDTH))
    first = start
    while first < stop:
        root = tree.roots[group_at(tree, first)]
        used, end = 0, min(stop, tree.stop[root])
        store(packet, (_HEIGHT, 0), spread(-1.0))
        while first < end and used < WIDTH:
            lanes = asking(forest, first, end)
            while lanes and used < WIDTH:
                i = np.uint64(first + lowest_lane(lanes))
                lanes &= lanes - 1
                packet[_POINT, used], packet[_COMPONENT, used] = i, forest.component[i]
                packet[_CORE, used], packet[_HEIGHT, used] = (
                    forest.core[i],
                    atomic_load(forest.ceilings, forest.component[i]),
                )
                for feature in range(len(columns)):
                    columns[feature, used] = tree.values[i, feature]
                used += 1
            first = first + lowest_lane(lanes) if lanes else min(first + WIDTH, end)
        if used:
            stack[0] = root
            _search_packet(tree, forest, columns, packet, stack, gaps)
        for lane in range(used):
            point, height = int(packet[_POINT, lane]), packet[_HEIGHT, lane]
            if packet[_PARTNER, lane] < 0:
                forest.heights[point] = max(forest.heights[point], packet[_FLOOR, lane])
                continue
            forest.partner[point] = int(packet[_PARTNER, lane])
            forest.heights[point], forest.lengths[point] = height, packet[_LENGTH, lane]
            own = forest.component[point]
            lower_ceiling(forest, own, height)


@inner_kernel
def _search_packet(
    tree: KdTree, forest: Forest, columns: Floats, packet: Floats, stack: Ints, gaps: Floats
) -> None:
    """Each lane's least edge out that is no higher than its _HEIGHT, or else a _FLOOR under them all."""
    own, core = load(packet, (_COMPONENT, 0)), load(packet, (_CORE, 0))
    height = load(packet, (_HEIGHT, 0))
    length = row = floor = spread(np.inf)
    partner = spread(-1.0)
    store(gaps, (0, 0), spread(0.0))
    size = 1
    while size:
        size -= 1
        node, gap = np.uint64(stack[np.uint64(size)]), load(gaps, (size, 0))
        outside = ~(own == spread(forest.node_component[node]))
        least = max(max(gap, core), spread(forest.node_core[node]))
        wanted = outside & ((least < height) | ((least == height) & (gap <= length)))
        if not wanted:
            floor = choose(outside, min(floor, least), floor)
        elif tree.right[node] != LEAF:
            push_children(tree, columns, plain_int(0), wanted, stack, gaps, size)
            size += 2
        else:
            for j in range(np.uint64(tree.start[node]), np.uint64(tree.stop[node])):
                distance = lane_distances(tree.metric, columns, plain_int(0), tree.values, j)
                outside = ~(own == spread(forest.component[j]))
                reach = max(max(distance, core), spread(forest.core[j]))
                floor = choose(outside, min(floor, reach), floor)
                if outside & (reach <= height):
                    its_row = spread(tree.rows[j])
                    shorter = (distance < length) | ((distance == length) & (its_row < row))
                    better = outside & ((reach < height) | ((reach == height) & shorter))
                    height, length = choose(better, reach, height), choose(better, distance, length)
                    partner, row = choose(better, spread(j), partner), choose(better, its_row, row)
    store(packet, (_HEIGHT, 0), height)
    store(packet, (_LENGTH, 0), length)
    store(packet, (_PARTNER, 0), partner)
    store(packet, (_FLOOR, 0), floor)
