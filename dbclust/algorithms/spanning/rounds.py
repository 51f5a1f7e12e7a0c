"""Minimum spanning trees by Borůvka's rounds (March, Ram and Gray, 2010).

An edge's height is the greatest of its length and its two ends' core distances. Edges compare by height, by
length, by their smaller row and by their larger, so there is one minimum tree, whatever the threads do.
All distances are reduced ones.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.neighbors.components import consult_lists, may_hold_least
from dbclust.algorithms.neighbors.core_distances import core_distances_among
from dbclust.algorithms.neighbors.interface import UNKNOWN, Components, NearestSearch, Neighbors
from dbclust.algorithms.neighbors.search import nearest_costs, nearest_search
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.merge_tree import Edges
from dbclust.algorithms.primitives.points import Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.simd.lanes import WIDTH, first_lanes, lanes_below, lowest_lane

_LEAST, _TARGET, _NUMBER, _SIZE = range(4)  # what a round keeps for each component


class Neighborhoods(NamedTuple):
    """What the rounds start from, by position in `search`. Nothing past `limit` is looked at."""

    search: NearestSearch
    listed: Neighbors
    core: Floats
    lists_reach_core: bool
    limit: float


def spanning_tree(points: Points) -> Edges:
    """Each group's minimum spanning tree, between rows and in no order. Weights play no part."""
    around = neighborhoods(points, 0)
    edges = reachability_forest(around)
    return Edges(around.search.rows[edges.first], around.search.rows[edges.second], edges.heights)


def neighborhoods(points: Points, min_pts: int, limit: float = math.inf) -> Neighborhoods:
    """Where `min_pts` is small, one query gives both the lists and the core distances."""
    search = nearest_search(points)
    k, lists_reach_core = list_length(points, min_pts)
    listed = search.k_nearest(k, limit)
    if min_pts == 0:
        core = np.zeros(len(search.rows))
    elif lists_reach_core:
        core = core_distances_among(listed, search.weights, float(min_pts))
    else:
        core = search.core_distances(min_pts, limit)
    return Neighborhoods(search, listed, core, lists_reach_core, limit)


def list_length(points: Points, min_pts: int) -> tuple[int, bool]:
    """How many nearest neighbours to list, the point included, and whether they surely weigh `min_pts`.

    A few always repay their cost, by settling the early rounds.
    """
    _, shortest, longest = nearest_costs(points)
    needed = min_pts / float(points.weights.min(initial=np.inf, where=points.weights > 0))
    return (max(shortest, math.ceil(needed)), True) if needed <= longest else (shortest, False)


def forest_bytes(points: Points, min_pts: int) -> int:
    """The peak memory of the search, the lists and the rounds."""
    return nearest_costs(points).bytes + len(points.values) * (16 * list_length(points, min_pts)[0] + 150)


def edges_between(search: NearestSearch, first_rows: Labels, apart: float) -> Edges:
    """The rest of one group's minimum tree, given each row's part, where parts are more than `apart` apart."""
    count = len(first_rows)
    numbers = np.cumsum(first_rows == np.arange(count)) - 1
    no_lists = Neighbors(np.full((count, 1), -1), np.full((count, 1), apart))
    around = Neighborhoods(search, no_lists, np.zeros(count), False, math.inf)
    edges = _grow(around, numbers.take(first_rows.take(search.rows)))
    return Edges(search.rows[edges.first], search.rows[edges.second], edges.heights)


def reachability_forest(around: Neighborhoods) -> Edges:
    """The minimum trees' edges up to the limit, between positions.

    O(n) memory, and about O(n log n) time in few dimensions.
    """
    return _grow(around, np.arange(len(around.core)))


def _grow(around: Neighborhoods, component: Ints) -> Edges:
    """Join the components, which are numbered from 0."""
    search, count, sizes = around.search, len(component), np.bincount(component)
    components = Components(
        core=around.core,
        component=np.append(component, np.zeros(WIDTH, np.int64)),
        partner=np.full(count + WIDTH, UNKNOWN),
        heights=np.append(around.core, np.zeros(WIDTH)),
        lengths=np.zeros(count),
        upper_bounds=np.empty(len(sizes)),
    )
    find_edges, groups = search.edge_finder(components), len(search.bounds) - 1
    edges, scratch = Edges.empty(len(sizes)), np.empty((4, len(sizes)), np.int64)
    scratch[_SIZE], made, largest = sizes, 0, np.empty(groups, np.int64)
    _find_largest(search.bounds, components.component, sizes, largest)
    with runtime.stage("spanning tree", len(sizes)) as advance:
        while made < len(sizes) - groups:
            components.upper_bounds[: len(sizes) - made] = min(around.limit, sys.float_info.max)
            runtime.run_chunks(consult_lists, count, around.listed, components, chunk=1 << 14)
            # A round is sound without any one component, and the largest has the most points to ask.
            components.upper_bounds[largest[largest >= 0]] = -1.0
            find_edges(len(sizes) - made)
            added = _join(search.rows, components, edges, made, scratch)
            if added == 0:
                break
            _find_largest(search.bounds, components.component, scratch[_SIZE], largest)
            made += added
            advance(added)
    return edges.take(slice(made))


@inner_kernel
def _is_less(rows: Ints, components: Components, i: int, j: int) -> bool:
    """Whether point i's edge comes before point j's."""
    if components.heights[i] != components.heights[j]:
        return bool(components.heights[i] < components.heights[j])
    if components.lengths[i] != components.lengths[j]:
        return bool(components.lengths[i] < components.lengths[j])
    a, b, c, d = rows[i], rows[components.partner[i]], rows[j], rows[components.partner[j]]
    return bool(min(a, b) < min(c, d) if min(a, b) != min(c, d) else max(a, b) < max(c, d))


@kernel(_nrt=False)
def _join(rows: Ints, components: Components, edges: Edges, made: int, scratch: Ints) -> int:
    """Add each component's least edge out, and number the components afresh. Returns the count of new edges."""
    component, partner = components.component, components.partner
    points, count, added = len(rows), scratch.shape[1] - made, 0
    least, target, number, sizes = scratch[_LEAST], scratch[_TARGET], scratch[_NUMBER], scratch[_SIZE]
    for own in range(count):
        least[own], target[own] = -1, own
    for first in range(0, points, WIDTH):
        offered = ~lanes_below(partner, first, 0) & first_lanes(points - first)
        if offered:
            offered &= may_hold_least(components, first, points)
        while offered:
            i = first + lowest_lane(offered)
            offered &= offered - 1
            own = component[i]
            if least[own] < 0 or _is_less(rows, components, i, least[own]):
                least[own] = i
    for own in range(count):
        i = least[own]
        if i >= 0 and target[component[partner[i]]] != own:  # two that choose each other share one edge
            target[own] = component[partner[i]]
            edge = made + added
            edges.first[edge], edges.second[edge], edges.heights[edge] = i, partner[i], components.heights[i]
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
def _find_largest(bounds: Ints, component: Ints, sizes: Ints, largest: Ints) -> None:
    """In each group, among the components of a few points: one large enough to matter is seldom missed."""
    for group in range(len(largest)):
        start, stop, most = bounds[group], bounds[group + 1], 1
        largest[group] = -1
        for i in range(start, stop, 1 + (stop - start) // 64):
            if sizes[component[i]] > most:
                most, largest[group] = sizes[component[i]], component[i]
