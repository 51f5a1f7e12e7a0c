"""Ward's linkage (1963), by nearest-neighbour chains over a k-d tree of the clusters' means.

Merging two clusters adds w₁w₂ / (w₁ + w₂) times their means' squared distance to the error, so a cluster is just
a mean and a weight. O(n) memory, and about O(n log n) time in few dimensions.

It walks the tree itself, and does not ask `neighbors.search`: each merge moves a mean and deletes a point, and the
cost that it minimises is no distance. Measuring all pairs instead, as `pair_linkage` does, takes O(n²) memory.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import EUCLIDEAN, reduced_distance
from dbclust.algorithms.hierarchy.distance_rows import WIDE
from dbclust.algorithms.hierarchy.pair_linkage import pair_edges
from dbclust.algorithms.neighbors.radius.neighborhood import span_distances
from dbclust.algorithms.neighbors.tree import (
    LEAF,
    SPAN,
    STACK_SIZE,
    KdTree,
    box_distance,
    build_tree,
)
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.merge_tree import Edges
from dbclust.algorithms.primitives.origin import nearest_to_zero
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.simd.lane_math import sum_of
from dbclust.algorithms.primitives.simd.lanes import (
    WIDTH,
    choose,
    first_lanes,
    lane,
    load,
    lowest_lane,
    spread,
)

_DEPTH, _MADE = range(2)
_GONE = -1
_SHORT_CHAIN = 8
_MOST_BY_PAIRS = 20_000
_WORK_A_CALL = 1 << 26
_SAFE = 1 + 2.0**-48  # pruning multiplies where deciding divides, and must allow for the rounding


class _LiveClusters(NamedTuple):
    """The tree holds the live clusters: their means, and in `rows` their first points, by which they are named.

    A cost is twice the rise in error: squared distance / (lightness₁ + lightness₂), which for two lone points
    is their squared distance.
    """

    lightness: Floats  # by position: 1 / (2 weight)
    lightest: Floats  # by node: its greatest lightness, or 0 if it is empty
    parent: Ints  # by node
    leaf: Ints  # by position
    position: Ints  # by name, or _GONE
    costs: Floats  # by name: that of the merge that made the cluster
    is_linked: Ints  # by name: whether it is in the chain
    chain: Ints
    counts: Ints  # links in the chain, merges made
    stack: Ints  # a search's nodes
    gaps: Floats  # and lower bounds on their distances


def ward_edges(points: Points) -> Edges:
    """As `pair_edges` gives them."""
    count, width = points.values.shape
    # A tree prunes little among many features, and the chain would measure each pair several times. The two
    # ways may settle a tie differently, so the rows alone pick one, never the memory budget.
    return pair_edges(points, "ward") if width > WIDE and count <= _MOST_BY_PAIRS else _tree_edges(points)


def _tree_edges(points: Points) -> Edges:
    count, width = points.values.shape
    shifted = Points.of(points.values - nearest_to_zero(points), points.weights, EUCLIDEAN)
    tree = build_tree(shifted, leaf_size=32 if width <= 4 else 128)
    clusters = _LiveClusters(
        lightness=np.append(0.5 / tree.weights, np.zeros(WIDTH)),
        lightest=np.empty(len(tree.right)),
        parent=np.empty(len(tree.right), np.int64),
        leaf=np.empty(count, np.int64),
        position=np.empty(count, np.int64),
        costs=np.zeros(count),
        is_linked=np.zeros(count, np.int64),
        chain=np.zeros(count, np.int64),
        counts=np.zeros(2, np.int64),
        stack=np.empty(STACK_SIZE, np.int64),
        gaps=np.empty(STACK_SIZE),
    )
    _link_nodes(tree, clusters)
    edges = Edges.empty(count - 1)
    with runtime.stage("merging", count - 1) as advance:
        while (made := int(clusters.counts[_MADE])) < count - 1:
            _follow_chain(tree, clusters, edges, _WORK_A_CALL // (width + 8))
            advance(int(clusters.counts[_MADE]) - made)
    return edges


@kernel(_nrt=False)
def _link_nodes(tree: KdTree, clusters: _LiveClusters) -> None:
    clusters.parent[0] = -1
    for node in range(len(tree.right) - 1, -1, -1):
        if tree.right[node] == LEAF:
            clusters.lightest[node] = 0.0
            for position in range(tree.start[node], tree.stop[node]):
                clusters.leaf[position], clusters.position[tree.rows[position]] = node, position
                clusters.lightest[node] = max(clusters.lightest[node], clusters.lightness[position])
        else:
            clusters.parent[node + 1] = clusters.parent[tree.right[node]] = node
            clusters.lightest[node] = max(clusters.lightest[node + 1], clusters.lightest[tree.right[node]])


@kernel(_nrt=False)
def _follow_chain(tree: KdTree, clusters: _LiveClusters, edges: Edges, work: int) -> None:
    """Step to the nearest cluster until two are each other's nearest, and merge those."""
    chain, counts, costs = clusters.chain, clusters.counts, clusters.costs
    while work > 0 and counts[_MADE] < len(edges.first):
        depth = max(counts[_DEPTH], 1)
        previous, top = chain[max(depth - 2, 0)], chain[depth - 1]
        clusters.is_linked[top] = 1
        nearest, cost, seen = _nearest(tree, clusters, top, previous)
        work -= seen
        if nearest != previous:
            chain[depth], counts[_DEPTH] = nearest, depth + 1
            continue
        made = counts[_MADE]
        cost = max(cost, costs[previous], costs[top])  # rounding must not put a merge below its parts
        edges.first[made], edges.second[made], edges.heights[made] = previous, top, cost
        costs[min(previous, top)] = cost
        clusters.is_linked[previous] = clusters.is_linked[top] = 0
        _merge(tree, clusters, clusters.position[min(previous, top)], clusters.position[max(previous, top)])
        clusters.position[max(previous, top)] = _GONE
        counts[_DEPTH], counts[_MADE] = depth - 2, made + 1
        if depth <= _SHORT_CHAIN:
            _start_at_next(clusters)


@inner_kernel
def _start_at_next(clusters: _LiveClusters) -> None:
    """Begin a new chain at the next cluster in turn, so that all grow at one pace.

    One that ran ahead would have the whole border of the lone points to search, at every step.
    """
    for link in range(clusters.counts[_DEPTH]):
        clusters.is_linked[clusters.chain[link]] = 0
    name = (clusters.chain[0] + 1) % len(clusters.chain)
    while clusters.position[name] == _GONE:
        name = (name + 1) % len(clusters.chain)
    clusters.chain[0], clusters.counts[_DEPTH] = name, 0


@inner_kernel
def _nearest(tree: KdTree, clusters: _LiveClusters, top: int, previous: int) -> tuple[int, float, int]:
    """The cheapest cluster to merge with, its cost and the work done. Ties go to `previous`, then by name."""
    own, stack, gaps = clusters.position[top], clusters.stack, clusters.gaps
    lightness = clusters.lightness[own]
    nearest, best, seen = previous, np.inf, 0
    if previous != top:
        other = clusters.position[previous]
        best = reduced_distance(tree.metric, tree.values, own, tree.values, other)
        best /= lightness + clusters.lightness[other]
    # From its own leaf up, so that near clusters come first.
    reached = stack[0] = clusters.leaf[own]
    size, gaps[0] = 1, 0.0
    while size or reached:
        if size:
            size -= 1
            node, gap = stack[size], gaps[size]
        else:
            above = clusters.parent[reached]
            node, reached = tree.right[above] if reached == above + 1 else above + 1, above
            gap = _box_lower_bound(tree, node, own)
        seen += 8
        if clusters.lightest[node] == 0:  # empty, which the bound misses while `best` is infinite
            continue
        limit = best * _SAFE * (lightness + clusters.lightest[node])
        if gap > limit:
            continue
        if tree.right[node] != LEAF:
            to_left, to_right = (
                _box_lower_bound(tree, node + 1, own),
                _box_lower_bound(tree, tree.right[node], own),
            )
            flip = to_right < to_left
            stack[size + flip], gaps[size + flip] = tree.right[node], to_right
            stack[size + 1 - flip], gaps[size + 1 - flip] = node + 1, to_left
            size += 2
            continue
        seen += tree.stop[node] - tree.start[node]
        for span in range(tree.start[node], tree.stop[node], SPAN):
            a, b, c, d = span_distances(tree.columns, own, span, EUCLIDEAN, spread(limit))
            for first in range(span, min(span + SPAN, tree.stop[node]), WIDTH):
                squared, a, b, c = a, b, c, d
                divisors = load(clusters.lightness, first) + spread(lightness)
                hopeful = (squared <= spread(best * _SAFE) * divisors) & first_lanes(tree.stop[node] - first)
                while hopeful:
                    index = lowest_lane(hopeful)
                    hopeful &= hopeful - 1
                    cost, name = lane(squared, index) / lane(divisors, index), tree.rows[first + index]
                    wins = cost < best or (cost == best and nearest != previous and name < nearest)
                    # An earlier link could win only by rounding, and would close the chain in a circle.
                    if wins and not clusters.is_linked[name]:
                        nearest, best = name, cost
    return nearest, best, seen


@inner_kernel
def _box_lower_bound(tree: KdTree, node: int, own: int) -> float:
    """No more than `box_distance`, and from eight features up much quicker: they are summed in lanes."""
    width = tree.values.shape[1]
    if width < WIDTH:
        return box_distance(tree, node, tree.values, own)
    squares = zero = spread(0.0)
    for step in range(0, width, WIDTH):
        first = min(step, width - WIDTH)
        values = load(tree.values, (own, first))
        gaps = max(max(load(tree.low, (node, first)) - values, values - load(tree.high, (node, first))), zero)
        squares = squares + choose(first_lanes(step - first), zero, gaps * gaps)
    return float(sum_of(squares) * (1 - width * 2.0**-51))


@inner_kernel
def _merge(tree: KdTree, clusters: _LiveClusters, first: int, second: int) -> None:
    """Put the merged cluster in the heavier one's position, which its mean is nearer to."""
    name, weight = tree.rows[first], tree.weights[first] + tree.weights[second]
    kept, gone = (first, second) if tree.weights[first] >= tree.weights[second] else (second, first)
    share = tree.weights[gone] / weight
    for feature in range(tree.values.shape[1]):
        tree.values[kept, feature] += share * (tree.values[gone, feature] - tree.values[kept, feature])
        tree.columns[feature, kept] = tree.values[kept, feature]
    tree.weights[kept], clusters.lightness[kept] = weight, 0.5 / weight
    tree.rows[kept], clusters.position[name] = name, kept

    leaf = clusters.leaf[gone]
    last = tree.stop[leaf] = tree.stop[leaf] - 1
    if last != gone:
        for feature in range(tree.values.shape[1]):
            tree.values[gone, feature] = tree.columns[feature, gone] = tree.values[last, feature]
        tree.weights[gone], clusters.lightness[gone] = tree.weights[last], clusters.lightness[last]
        tree.rows[gone], clusters.position[tree.rows[last]] = tree.rows[last], gone
    _refit(tree, clusters, leaf)
    if clusters.leaf[kept] != leaf:
        _refit(tree, clusters, clusters.leaf[kept])


@kernel(_nrt=False)
def _refit(tree: KdTree, clusters: _LiveClusters, leaf: int) -> None:
    """Fit a leaf's box and lightness to its clusters, and then its ancestors'. An empty box is infinitely far."""
    low, high, lightest = tree.low, tree.high, clusters.lightest
    lightest[leaf] = _extremes(clusters.lightness, tree.start[leaf], tree.stop[leaf])[1]
    for feature in range(low.shape[1]):
        low[leaf, feature], high[leaf, feature] = _extremes(
            tree.columns[feature], tree.start[leaf], tree.stop[leaf]
        )
    lightest[leaf] = max(lightest[leaf], 0.0)
    node, changed = clusters.parent[leaf], True
    while changed and node >= 0:
        left, right = node + 1, tree.right[node]
        changed = lightest[node] != max(lightest[left], lightest[right])
        lightest[node] = max(lightest[left], lightest[right])
        for feature in range(low.shape[1]):
            least = min(low[left, feature], low[right, feature])
            most = max(high[left, feature], high[right, feature])
            changed |= (least != low[node, feature]) | (most != high[node, feature])
            low[node, feature], high[node, feature] = least, most
        node = clusters.parent[node]


@inner_kernel
def _extremes(values: Floats, start: int, stop: int) -> tuple[float, float]:
    lows, highs = spread(np.inf), spread(-np.inf)
    for first in range(start, stop, WIDTH):
        used, loaded = first_lanes(stop - first), load(values, first)
        lows, highs = choose(used, min(lows, loaded), lows), choose(used, max(highs, loaded), highs)
    least, most = np.inf, -np.inf
    for index in range(WIDTH):
        least, most = min(least, lane(lows, index)), max(most, lane(highs, index))
    return least, most
