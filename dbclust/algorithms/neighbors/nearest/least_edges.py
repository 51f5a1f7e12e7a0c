"""Points' least edges out of their components, on the k-d tree: the search in a round of Borůvka's algorithm."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.neighbors.components import asking, tighten
from dbclust.algorithms.neighbors.interface import Components
from dbclust.algorithms.neighbors.nearest.packets import push_children
from dbclust.algorithms.neighbors.tree import LEAF, STACK_SIZE, KdTree, group_at, lane_distances
from dbclust.algorithms.primitives.atomics import atomic_load
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lanes import (
    WIDTH,
    choose,
    load,
    lowest_lane,
    spread,
    store,
)

_MIXED = -1

# What a packet holds for each of its lanes.
_POINT, _COMPONENT, _CORE, _HEIGHT, _LENGTH, _PARTNER, _LOWER_BOUND = range(7)


class NodeComponents(NamedTuple):
    """For each of the tree's nodes."""

    component: Ints  # the one that holds all its points, or _MIXED
    core: Floats  # its least core distance


@kernel(_nrt=False)
def label_nodes(tree: KdTree, nodes: NodeComponents, components: Components) -> None:
    labels = nodes.component
    for node in range(len(labels) - 1, -1, -1):
        if tree.right[node] != LEAF:
            labels[node] = labels[node + 1] if labels[node + 1] == labels[tree.right[node]] else _MIXED
            continue
        first, differing = tree.start[node], 0
        for i in range(np.uint64(first), np.uint64(tree.stop[node])):
            differing |= components.component[i] ^ components.component[first]
        labels[node] = _MIXED if differing or first == tree.stop[node] else components.component[first]


@kernel
def search_tree(start: int, stop: int, tree: KdTree, nodes: NodeComponents, components: Components) -> None:
    """Ask the tree for every point that may hold its component's least edge out, eight points at a time."""
    columns, packet = np.zeros((tree.values.shape[1], WIDTH)), np.zeros((_LOWER_BOUND + 1, WIDTH))
    stack, gaps = np.empty(STACK_SIZE, np.int64), np.empty((STACK_SIZE, WIDTH))
    first = start
    while first < stop:
        root = tree.roots[group_at(tree, first)]
        used, end = 0, min(stop, tree.stop[root])
        store(packet, (_HEIGHT, 0), spread(-1.0))
        while first < end and used < WIDTH:
            lanes = asking(components, first, end)
            while lanes and used < WIDTH:
                i = np.uint64(first + lowest_lane(lanes))
                lanes &= lanes - 1
                packet[_POINT, used], packet[_COMPONENT, used] = i, components.component[i]
                packet[_CORE, used], packet[_HEIGHT, used] = (
                    components.core[i],
                    atomic_load(components.upper_bounds, components.component[i]),
                )
                for feature in range(len(columns)):
                    columns[feature, used] = tree.values[i, feature]
                used += 1
            first = first + lowest_lane(lanes) if lanes else min(first + WIDTH, end)
        if used:
            stack[0] = root
            _search_packet(tree, nodes, components, columns, packet, stack, gaps)
        for lane in range(used):
            point, height = int(packet[_POINT, lane]), packet[_HEIGHT, lane]
            if packet[_PARTNER, lane] < 0:
                components.heights[point] = max(components.heights[point], packet[_LOWER_BOUND, lane])
                continue
            components.partner[point] = int(packet[_PARTNER, lane])
            components.heights[point], components.lengths[point] = height, packet[_LENGTH, lane]
            own = components.component[point]
            tighten(components, own, height)


@inner_kernel
def _search_packet(
    tree: KdTree,
    nodes: NodeComponents,
    components: Components,
    columns: Floats,
    packet: Floats,
    stack: Ints,
    gaps: Floats,
) -> None:
    """Each lane's least edge out that is no higher than its _HEIGHT, or else a _LOWER_BOUND on them all."""
    own, core = load(packet, (_COMPONENT, 0)), load(packet, (_CORE, 0))
    height = load(packet, (_HEIGHT, 0))
    length = row = lower_bound = spread(np.inf)
    partner = spread(-1.0)
    store(gaps, (0, 0), spread(0.0))
    size = 1
    while size:
        size -= 1
        node, gap = np.uint64(stack[np.uint64(size)]), load(gaps, (size, 0))
        outside = ~(own == spread(nodes.component[node]))
        least = max(max(gap, core), spread(nodes.core[node]))
        wanted = outside & ((least < height) | ((least == height) & (gap <= length)))
        if not wanted:
            lower_bound = choose(outside, min(lower_bound, least), lower_bound)
        elif tree.right[node] != LEAF:
            push_children(tree, columns, plain_int(0), wanted, stack, gaps, size)
            size += 2
        else:
            for j in range(np.uint64(tree.start[node]), np.uint64(tree.stop[node])):
                distance = lane_distances(tree.metric, columns, plain_int(0), tree.values, j)
                outside = ~(own == spread(components.component[j]))
                reach = max(max(distance, core), spread(components.core[j]))
                lower_bound = choose(outside, min(lower_bound, reach), lower_bound)
                if outside & (reach <= height):
                    its_row = spread(tree.rows[j])
                    shorter = (distance < length) | ((distance == length) & (its_row < row))
                    better = outside & ((reach < height) | ((reach == height) & shorter))
                    height, length = choose(better, reach, height), choose(better, distance, length)
                    partner, row = choose(better, spread(j), partner), choose(better, its_row, row)
    store(packet, (_HEIGHT, 0), height)
    store(packet, (_LENGTH, 0), length)
    store(packet, (_PARTNER, 0), partner)
    store(packet, (_LOWER_BOUND, 0), lower_bound)
