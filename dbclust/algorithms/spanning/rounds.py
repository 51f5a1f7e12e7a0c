"""Minimum spanning trees by Borůvka's rounds on the k-d tree (March, Ram and Gray, 2010).

An edge's height is the greatest of its length and its two ends' core distances. Edges compare by height, by
length, by their smaller row and by their larger, so there is one minimum tree, whatever the threads do.
All distances are reduced ones.
"""

import math
import sys
from functools import partial
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.neighbors.nearest import Neighbors, core_distances_among, k_nearest
from dbclust.algorithms.neighbors.nearest_by_products import WideGroup, is_wide, wide_groups, wide_k_nearest
from dbclust.algorithms.neighbors.packets import least_in_nodes
from dbclust.algorithms.neighbors.shells import shell_core_distances
from dbclust.algorithms.neighbors.tree import KdTree, build_tree
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.merge_tree import Edges
from dbclust.algorithms.primitives.points import Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.simd.lanes import WIDTH, first_lanes, lanes_below, lowest_lane
from dbclust.algorithms.spanning.edges_by_products import search_block
from dbclust.algorithms.spanning.leaf_bounds import raise_floors
from dbclust.algorithms.spanning.least_edges import (
    UNKNOWN,
    Forest,
    consult_lists,
    label_nodes,
    search_tree,
    under_ceilings,
)

_LEAST, _TARGET, _NUMBER, _SIZE = range(4)  # what a round keeps for each component
_LEAST_ROWS_FOR_LEAVES, _LEAST_MEAN_SIZE = (
    2_000,
    64,
)  # in a group and in a component, for `raise_floors` to pay


class Neighborhoods(NamedTuple):
    """What the rounds start from, by position in `tree`. Nothing past `limit` is looked at."""

    tree: KdTree
    wide: list[WideGroup]  # empty unless products take the tree's place
    listed: Neighbors
    core: Floats
    lists_reach_core: bool
    limit: float


def spanning_tree(points: Points) -> Edges:
    """Each group's minimum spanning tree, between rows and in no order. Weights play no part."""
    around = neighborhoods(points, 0)
    edges = reachability_forest(around)
    return Edges(around.tree.rows[edges.first], around.tree.rows[edges.second], edges.heights)


def neighborhoods(points: Points, min_pts: int, limit: float = math.inf) -> Neighborhoods:
    """Where `min_pts` is small, one search gives both the lists and the core distances."""
    tree = build_tree(points)
    wide = wide_groups(tree) if is_wide(points) else []
    k, lists_reach_core = list_length(points, min_pts)
    listed = wide_k_nearest(tree, wide, k, limit) if wide else k_nearest(tree, k, limit=limit)
    if min_pts == 0:
        core = np.zeros(len(tree.rows))
    elif lists_reach_core:
        core = core_distances_among(listed, tree.weights, float(min_pts))
    else:
        core = shell_core_distances(tree, min_pts, limit)
    return Neighborhoods(tree, wide, listed, core, lists_reach_core, limit)


def list_length(points: Points, min_pts: int) -> tuple[int, bool]:
    """How many nearest neighbours to list, the point included, and whether they surely weigh `min_pts`.

    A few always repay their cost, by settling the early rounds. Past a few dozen, other searches are quicker.
    Those also serve where the lists would take much of the memory.
    """
    count, width = points.values.shape
    shortest, longest = (16, 128) if is_wide(points) else (6, 48 if width <= 3 else 64)
    longest = max(shortest, min(longest, runtime.current_job().memory_budget // (64 * count + 1)))
    needed = min_pts / float(points.weights.min(initial=np.inf, where=points.weights > 0))
    return (max(shortest, math.ceil(needed)), True) if needed <= longest else (shortest, False)


def forest_bytes(points: Points, min_pts: int) -> int:
    """The peak memory of the k-d tree, the lists and the rounds."""
    copies = 3.5 if is_wide(points) else 2.5
    return int(copies * points.values.nbytes) + len(points.values) * (
        16 * list_length(points, min_pts)[0] + 150
    )


def edges_between(points: Points, tree: KdTree, first_rows: Labels, apart: float) -> Edges:
    """The rest of one group's minimum tree, given each row's part, where parts are more than `apart` apart."""
    count = len(first_rows)
    numbers = np.cumsum(first_rows == np.arange(count)) - 1
    no_lists = Neighbors(np.full((count, 1), -1), np.full((count, 1), apart))
    wide = wide_groups(tree) if is_wide(points) else []
    around = Neighborhoods(tree, wide, no_lists, np.zeros(count), False, math.inf)
    edges = _grow(around, numbers.take(first_rows.take(tree.rows)))
    return Edges(tree.rows[edges.first], tree.rows[edges.second], edges.heights)


def reachability_forest(around: Neighborhoods) -> Edges:
    """The minimum trees' edges up to the limit, between positions.

    O(n) memory, and about O(n log n) time in few dimensions.
    """
    return _grow(around, np.arange(len(around.core)))


def _grow(around: Neighborhoods, component: Ints) -> Edges:
    """Join the components, which are numbered from 0."""
    tree, count, sizes = around.tree, len(component), np.bincount(component)
    forest = Forest(
        core=around.core,
        component=np.append(component, np.zeros(WIDTH, np.int64)),
        partner=np.full(count + WIDTH, UNKNOWN),
        heights=np.append(around.core, np.zeros(WIDTH)),
        lengths=np.zeros(count),
        ceilings=np.empty(len(sizes)),
        node_component=np.empty(len(tree.right), np.int64),
        node_core=least_in_nodes(tree, around.core),
    )
    edges, scratch = Edges.empty(len(sizes)), np.empty((4, len(sizes)), np.int64)
    scratch[_SIZE], made, largest = sizes, 0, np.empty(len(tree.roots), np.int64)
    _find_largest(tree, forest.component, sizes, largest)
    with runtime.stage("spanning tree", len(sizes)) as advance:
        while made < len(sizes) - len(tree.roots):
            forest.ceilings[: len(sizes) - made] = min(around.limit, sys.float_info.max)
            runtime.run_chunks(consult_lists, count, around.listed, forest, chunk=1 << 15)
            # A round is sound without any one component, and the largest has the most points to ask.
            forest.ceilings[largest[largest >= 0]] = -1.0
            _search(around, forest, len(sizes) - made)
            added = _join(tree.rows, forest, edges, made, scratch)
            if added == 0:
                break
            _find_largest(tree, forest.component, scratch[_SIZE], largest)
            made += added
            advance(added)
    return edges.take(slice(made))


def _search(around: Neighborhoods, forest: Forest, components: int) -> None:
    tree = around.tree
    count, width = tree.values.shape
    if around.wide:
        search = partial(search_block, tree, forest, np.empty(count))
        for group in around.wide:
            group.blocks.sweep(partial(search, group), "joining components")
    else:
        label_nodes(tree, forest)
        chunk = max(WIDTH, min(1 << 14, 10**9 // (width * min(count, 64 << min(width, 40)))))
        if count >= _LEAST_ROWS_FOR_LEAVES * len(tree.roots) and count >= _LEAST_MEAN_SIZE * components:
            runtime.run_chunks(raise_floors, len(tree.leaves), tree, forest, chunk=max(WIDTH, chunk // 16))
        runtime.run_chunks(search_tree, count, tree, forest, chunk=chunk, name="joining components")


@inner_kernel
def _is_less(rows: Ints, forest: Forest, i: int, j: int) -> bool:
    """Whether point i's edge comes before point j's."""
    if forest.heights[i] != forest.heights[j]:
        return bool(forest.heights[i] < forest.heights[j])
    if forest.lengths[i] != forest.lengths[j]:
        return bool(forest.lengths[i] < forest.lengths[j])
    a, b, c, d = rows[i], rows[forest.partner[i]], rows[j], rows[forest.partner[j]]
    return bool(min(a, b) < min(c, d) if min(a, b) != min(c, d) else max(a, b) < max(c, d))


@kernel(_nrt=False)
def _join(rows: Ints, forest: Forest, edges: Edges, made: int, scratch: Ints) -> int:
    """Add each component's least edge out, and number the components afresh. Returns the count of new edges."""
    component, partner = forest.component, forest.partner
    points, count, added = len(rows), scratch.shape[1] - made, 0
    least, target, number, sizes = scratch[_LEAST], scratch[_TARGET], scratch[_NUMBER], scratch[_SIZE]
    for own in range(count):
        least[own], target[own] = -1, own
    for first in range(0, points, WIDTH):
        offered = ~lanes_below(partner, first, 0) & first_lanes(points - first)
        if offered:
            offered &= under_ceilings(forest, first, points)
        while offered:
            i = first + lowest_lane(offered)
            offered &= offered - 1
            own = component[i]
            if least[own] < 0 or _is_less(rows, forest, i, least[own]):
                least[own] = i
    for own in range(count):
        i = least[own]
        if i >= 0 and target[component[partner[i]]] != own:  # two that choose each other share one edge
            target[own] = component[partner[i]]
            edge = made + added
            edges.first[edge], edges.second[edge], edges.heights[edge] = i, partner[i], forest.heights[i]
            added += 1
    merged_sizes, numbered = least, 0
    for own in range(count):
        number[own], merged_sizes[own] = numbered, 0
        numbered += target[own] == own
    for own in range(count):
        root = target[target[target[own]]]
        while target[root] != root:
            target[root] = target[target[root]]
            root = target[root]
        target[own], number[own] = root, number[root]
        merged_sizes[number[root]] += sizes[own]
    for own in range(numbered):
        sizes[own] = merged_sizes[own]
    for i in range(np.uint64(points)):
        component[i] = number[np.uint64(component[i])]
    return added


@kernel(_nrt=False)
def _find_largest(tree: KdTree, component: Ints, sizes: Ints, largest: Ints) -> None:
    """In each group, among the components of a few points: one large enough to matter is seldom missed."""
    for group in range(len(largest)):
        start, stop, most = tree.start[tree.roots[group]], tree.stop[tree.roots[group]], 1
        largest[group] = -1
        for i in range(start, stop, 1 + (stop - start) // 64):
            if sizes[component[i]] > most:
                most, largest[group] = sizes[component[i]], component[i]
