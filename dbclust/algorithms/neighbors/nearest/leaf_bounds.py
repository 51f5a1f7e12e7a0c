"""Lower bounds on the edges out of whole leaves, for Borůvka's late rounds.

Most leaves then lie within one component, too deep to hold its least edge out. One search from a leaf's box
shows that for all its points.
"""

import numpy as np

from dbclust.algorithms.distances.metrics import accumulate
from dbclust.algorithms.neighbors.components import asking
from dbclust.algorithms.neighbors.interface import Components
from dbclust.algorithms.neighbors.nearest.least_edges import NodeComponents
from dbclust.algorithms.neighbors.tree import LEAF, STACK_SIZE, KdTree, group_at
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lanes import (
    WIDTH,
    Lanes,
    choose,
    count_lanes,
    lane,
    load,
    spread,
    store,
)

_COMPONENT, _UPPER_BOUND, _LEAF = range(3)  # what a packet holds for each of its lanes


@kernel
def raise_lower_bounds(
    start: int, stop: int, tree: KdTree, nodes: NodeComponents, components: Components
) -> None:
    """For these of the tree's leaves, eight at a time."""
    corners, packet = np.zeros((tree.values.shape[1], 2, WIDTH)), np.zeros((_LEAF + 1, WIDTH))
    stack, gaps = np.empty(STACK_SIZE, np.int64), np.empty((STACK_SIZE, WIDTH))
    index = start
    while index < stop:
        used, root = 0, tree.roots[group_at(tree, tree.start[tree.leaves[index]])]
        store(packet, (_UPPER_BOUND, 0), spread(-1.0))
        while index < stop and used < WIDTH and tree.stop[tree.leaves[index]] <= tree.stop[root]:
            leaf = tree.leaves[index]
            own, index, count = nodes.component[leaf], index + 1, 0
            for first in range(tree.start[leaf], tree.stop[leaf] if own >= 0 else 0, WIDTH):
                count += count_lanes(asking(components, first, tree.stop[leaf]))
            if count >= WIDTH:
                packet[_COMPONENT, used], packet[_UPPER_BOUND, used] = own, components.upper_bounds[own]
                packet[_LEAF, used] = leaf
                for feature in range(len(corners)):
                    corners[feature, 0, used] = tree.low[leaf, feature]
                    corners[feature, 1, used] = tree.high[leaf, feature]
                used += 1
        stack[0] = root
        least = _search(tree, nodes, components, corners, packet, stack, gaps)
        for place in range(used):
            leaf = int(packet[_LEAF, place])
            for i in range(tree.start[leaf], tree.stop[leaf]):
                components.heights[i] = max(components.heights[i], lane(least, place))


@inner_kernel
def _search(
    tree: KdTree,
    nodes: NodeComponents,
    components: Components,
    corners: Floats,
    packet: Floats,
    stack: Ints,
    gaps: Floats,
) -> Lanes:
    own, upper_bound = load(packet, (_COMPONENT, 0)), load(packet, (_UPPER_BOUND, 0))
    lower_bound, size = spread(np.inf), 1
    store(gaps, (0, 0), spread(0.0))
    while size:
        size -= 1
        node = stack[size]
        least = max(load(gaps, (size, 0)), spread(nodes.core[node]))
        lower = ~(own == spread(nodes.component[node])) & (least < lower_bound)
        wanted = lower & (least <= upper_bound)
        if not wanted:
            lower_bound = choose(lower, least, lower_bound)
        elif tree.right[node] == LEAF:
            for j in range(tree.start[node], tree.stop[node]):
                reach = max(
                    _between(tree.metric, corners, tree.values, tree.values, j), spread(components.core[j])
                )
                lower_bound = choose(
                    own == spread(components.component[j]), lower_bound, min(lower_bound, reach)
                )
        else:
            to_left = _between(tree.metric, corners, tree.low, tree.high, node + 1)
            to_right = _between(tree.metric, corners, tree.low, tree.high, tree.right[node])
            flip = 2 * count_lanes(wanted & (to_right < to_left)) > count_lanes(wanted)
            stack[size + 1 - flip], stack[size + flip] = node + 1, tree.right[node]
            store(gaps, (size + 1 - flip, 0), to_left)
            store(gaps, (size + flip, 0), to_right)
            size += 2
    return lower_bound


@inner_kernel
def _between(metric: int, corners: Floats, low: Floats, high: Floats, box: int) -> Lanes:
    """The least reduced distance from each lane's box to another."""
    reduced = zero = spread(0.0)
    for feature in range(len(corners)):
        below = spread(low[np.uint64(box), feature]) - load(corners, (feature, 1, 0))
        above = load(corners, (feature, 0, 0)) - spread(high[np.uint64(box), feature])
        reduced = accumulate(metric, reduced, max(max(below, above), zero))
    return reduced
