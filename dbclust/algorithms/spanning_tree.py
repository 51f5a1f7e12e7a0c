"""Minimum spanning trees by Borůvka's rounds on the k-d tree (March, Ram and Gray, 2010).

An edge's height is the greatest of its length and its two ends' core distances. Edges compare by height, by
length, by their smaller row and by their larger, so there is one minimum tree, whatever the threads do.
All distances are reduced ones.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.jit import kernel
from dbclust.algorithms.merge_tree import Edges
from dbclust.algorithms.neighbors.lanes import WIDTH, choose, load, spread, store
from dbclust.algorithms.neighbors.nearest import Neighbors, core_distances, core_distances_among, k_nearest
from dbclust.algorithms.neighbors.packets import least_in_nodes, push_children
from dbclust.algorithms.neighbors.tree import (
    LEAF,
    STACK_SIZE,
    Tree,
    build_tree,
    group_at,
    inner_kernel,
    lane_distances,
)
from dbclust.algorithms.points import Floats, Ints, Points

_UNKNOWN, _PAST_LIST = -1, -2  # in place of a partner; after _PAST_LIST the listed neighbours are no help
_MIXED = -1
_LONGEST_LIST = 64

# What a packet holds for each of its lanes.
_POINT, _COMPONENT, _CORE, _HEIGHT, _LENGTH, _PARTNER, _FLOOR = range(7)


class _Forest(NamedTuple):
    """By position: each point's component, and its least edge out of it."""

    core: Floats
    component: Ints
    partner: Ints
    heights: Floats  # without a partner, a lower bound
    lengths: Floats
    ceilings: Floats  # by component: no less than the height of its least edge out
    node_component: Ints  # the one that holds all of a node's points, or _MIXED
    node_core: Floats  # the least core distance in a node


def list_length(width: int) -> int:
    """How many nearest neighbours, the point included, repay their cost by settling the early rounds."""
    return 5 if width <= 3 else 8 if width <= 16 else 16


def spanning_tree(points: Points) -> Edges:
    """Each group's minimum spanning tree, between rows and in no order. Weights play no part."""
    tree = build_tree(points)
    listed = k_nearest(tree, list_length(points.values.shape[1]))
    edges = reachability_forest(tree, listed, np.zeros(len(tree.rows)))
    return Edges(tree.rows[edges.first], tree.rows[edges.second], edges.heights)


def core_neighbors(tree: Tree, min_pts: int, limit: float = math.inf) -> tuple[Neighbors, Floats]:
    """Lists for `reachability_forest` and core distances, from one search where `min_pts` is small."""
    k = core_list_length(tree.weights, min_pts)
    listed = k_nearest(tree, max(k, list_length(tree.values.shape[1])), limit=limit)
    if k:
        return listed, core_distances_among(listed, tree.weights, float(min_pts))
    return listed, core_distances(tree, min_pts, limit)


def core_list_length(weights: Floats, min_pts: int) -> int:
    """How many neighbours surely weigh `min_pts`, or 0 if they are too many to list."""
    lightest = float(weights.min(initial=np.inf, where=weights > 0))
    return math.ceil(min_pts / lightest) if min_pts <= lightest * _LONGEST_LIST else 0


def forest_bytes(points: Points, min_pts: int) -> int:
    """The peak memory of the k-d tree, the lists and the rounds."""
    count, width = points.values.shape
    listed = max(core_list_length(points.weights, min_pts), list_length(width))
    return count * (28 * width + 16 * listed + 150)


def reachability_forest(tree: Tree, listed: Neighbors, core: Floats, limit: float = math.inf) -> Edges:
    """The minimum trees' edges up to the height `limit`, between positions.

    `listed` is `k_nearest` for any k. O(n) memory, and about O(n log n) time in few dimensions.
    """
    count, width = tree.values.shape
    forest = _Forest(
        core=core,
        component=np.arange(count),
        partner=np.full(count, _UNKNOWN),
        heights=core.copy(),
        lengths=np.empty(count),
        ceilings=np.empty(count),
        node_component=np.empty(len(tree.right), np.int64),
        node_core=least_in_nodes(tree, core),
    )
    edges, scratch = Edges.empty(count), np.empty((3, count), np.int64)
    chunk = max(WIDTH, min(1 << 14, 10**9 // (width * min(count + 1, 64 << min(width, 40)))))
    made = 0
    largest = np.full(len(tree.roots), -1)
    with runtime.stage("spanning tree", count) as advance:
        while made < count - len(tree.roots):
            forest.ceilings[: count - made] = min(limit, sys.float_info.max)
            runtime.run_chunks(_consult_lists, count, listed, forest, chunk=1 << 15)
            # A round is sound without any one component, and the largest has the most points to ask.
            forest.ceilings[largest[largest >= 0]] = -1.0
            _label_nodes(tree, forest)
            runtime.run_chunks(_search, count, tree, forest, chunk=chunk, name="joining components")
            added = _join(tree, forest, edges, made, scratch, largest)
            if added == 0:
                break
            made += added
            advance(added)
    return edges.take(slice(made))


@kernel(_nrt=False)
def _label_nodes(tree: Tree, forest: _Forest) -> None:
    labels = forest.node_component
    for node in range(len(labels) - 1, -1, -1):
        if tree.right[node] != LEAF:
            labels[node] = labels[node + 1] if labels[node + 1] == labels[tree.right[node]] else _MIXED
            continue
        first, differing = tree.start[node], 0
        for i in range(np.uint64(first), np.uint64(tree.stop[node])):
            differing |= forest.component[i] ^ forest.component[first]
        labels[node] = _MIXED if differing or first == tree.stop[node] else forest.component[first]


@kernel(_nrt=False)
def _consult_lists(start: int, stop: int, listed: Neighbors, forest: _Forest) -> None:
    """Keep each partner that is still outside, or take the next from the list, and lower the ceilings.

    Threads may overwrite each other's ceilings. Any value written is a true one, so only time is lost.
    """
    core, component, k = forest.core, forest.component, listed.positions.shape[1]
    for i in range(start, stop):
        partner, height, own = forest.partner[i], forest.heights[i], component[i]
        if partner == _PAST_LIST:
            continue
        if partner == _UNKNOWN or component[partner] == own:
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
                forest.partner[i] = _UNKNOWN if partner >= 0 else _PAST_LIST
                forest.heights[i] = max(forest.heights[i], unlisted)
        forest.ceilings[own] = min(forest.ceilings[own], height)


@kernel
def _search(start: int, stop: int, tree: Tree, forest: _Forest) -> None:
    """Ask the tree for every point that may hold its component's least edge out, eight points at a time."""
    columns, packet = np.zeros((tree.values.shape[1], WIDTH)), np.zeros((_FLOOR + 1, WIDTH))
    stack, gaps = np.empty(STACK_SIZE, np.int64), np.empty((STACK_SIZE, WIDTH))
    i = start
    while i < stop:
        root = tree.roots[group_at(tree, i)]
        used, end = 0, min(stop, tree.stop[root])
        store(packet, (_HEIGHT, 0), spread(-1.0))
        while i < end and used < WIDTH:
            ceiling = forest.ceilings[forest.component[i]]
            if (forest.partner[i] < 0) & (forest.heights[i] <= ceiling):
                packet[_POINT, used], packet[_COMPONENT, used] = i, forest.component[i]
                packet[_CORE, used], packet[_HEIGHT, used] = forest.core[i], ceiling
                for feature in range(len(columns)):
                    columns[feature, used] = tree.values[i, feature]
                used += 1
            i += 1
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
            forest.ceilings[own] = min(forest.ceilings[own], height)


@inner_kernel
def _search_packet(
    tree: Tree, forest: _Forest, columns: Floats, packet: Floats, stack: Ints, gaps: Floats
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
        node, gap = stack[size], load(gaps, (size, 0))
        outside = ~(own == spread(forest.node_component[node]))
        least = max(max(gap, core), spread(forest.node_core[node]))
        wanted = outside & ((least < height) | ((least == height) & (gap <= length)))
        if not wanted:
            floor = choose(outside, min(floor, least), floor)
        elif tree.right[node] != LEAF:
            push_children(tree, columns, 0, wanted, stack, gaps, size)
            size += 2
        else:
            for j in range(np.uint64(tree.start[node]), np.uint64(tree.stop[node])):
                outside = ~(own == spread(forest.component[j]))
                distance = lane_distances(tree.metric, columns, 0, tree.values, j)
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


@inner_kernel
def _is_less(rows: Ints, forest: _Forest, i: int, j: int) -> bool:
    """Whether point i's edge comes before point j's."""
    if forest.heights[i] != forest.heights[j]:
        return bool(forest.heights[i] < forest.heights[j])
    if forest.lengths[i] != forest.lengths[j]:
        return bool(forest.lengths[i] < forest.lengths[j])
    a, b, c, d = rows[i], rows[forest.partner[i]], rows[j], rows[forest.partner[j]]
    return bool(min(a, b) < min(c, d) if min(a, b) != min(c, d) else max(a, b) < max(c, d))


@kernel(_nrt=False)
def _join(tree: Tree, forest: _Forest, edges: Edges, made: int, scratch: Ints, largest: Ints) -> int:
    """Add each component's least edge out, number the components afresh, and find each group's largest."""
    component, partner = forest.component, forest.partner
    count, added = len(component) - made, 0
    least, target, number = scratch[0], scratch[1], scratch[2]
    for own in range(count):
        least[own], target[own] = -1, own
    for i in range(len(component)):
        own = component[i]
        offered = (partner[i] >= 0) & (forest.heights[i] <= forest.ceilings[own])
        if offered and (least[own] < 0 or _is_less(tree.rows, forest, i, least[own])):
            least[own] = i
    for own in range(count):
        i = least[own]
        if i >= 0 and target[component[partner[i]]] != own:  # two that choose each other share one edge
            target[own] = component[partner[i]]
            edge = made + added
            edges.first[edge], edges.second[edge], edges.heights[edge] = i, partner[i], forest.heights[i]
            added += 1
    sizes, numbered = least, 0
    for own in range(count):
        number[own], sizes[own] = numbered, 0
        numbered += target[own] == own
    for own in range(count):
        root = own
        while target[root] != root:
            target[root] = target[target[root]]
            root = target[root]
        number[own] = number[root]
    for group in range(len(largest)):
        most = 0
        for i in range(tree.start[tree.roots[group]], tree.stop[tree.roots[group]]):
            own = component[i] = number[component[i]]
            sizes[own] += 1
            if sizes[own] > most:
                most, largest[group] = sizes[own], own
    return added
