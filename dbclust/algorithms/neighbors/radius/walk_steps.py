"""The three questions of a `RadiusSearch` on a grid or a tree. Eight points walk together."""

import numpy as np

from dbclust.algorithms.neighbors.radius.core_ranges import MIXED, CoreRanges, common_root, core_lanes
from dbclust.algorithms.neighbors.radius.neighborhood import (
    Neighborhood,
    comes_before,
    distance_between,
    packet_near,
    span_near,
)
from dbclust.algorithms.neighbors.radius.walk import (
    SPLITS,
    START,
    STOP,
    Layout,
    Walk,
    lanes_covering,
    lanes_near,
    split_part,
    start_walk,
)
from dbclust.algorithms.neighbors.tree import SPAN
from dbclust.algorithms.neighbors.union_find import find, unite
from dbclust.algorithms.primitives.atomics import atomic_load, atomic_store, shared_lanes_equal
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import NOISE, Flags, Floats, Ints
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

_WORK_A_CALL = 1 << 24  # points scanned times features: under 0.1 s
_STRIDE = 8  # packets that may be passed over together
_MANY = 64  # a weight for which it pays to look for ranges that are in reach as a whole


@kernel(_nrt=False)
def weigh(
    packet: int, last: int, layout: Layout, space: Neighborhood, packets: Ints, walk: Walk,
    sums: Floats, enough: float, core: Flags, accompanied: Flags,
) -> int:  # fmt: skip
    """Add up each point's neighbours, until they weigh enough."""
    work = 0
    while packet < last and work < _WORK_A_CALL:
        first, stop = packets[packet], packets[packet + 1]
        unsettled, totals = first_lanes(stop - first), walk.notes
        store(totals, 0, spread(0.0))
        size = start_walk(layout, walk, first, stop, False)
        while size and unsettled:
            size -= 1
            lanes = unsettled & lanes_near(layout, space, walk, size, first, spread(space.limit))
            start, end = walk.parts[size, START], walk.parts[size, STOP]
            if enough > _MANY and lanes and not lanes & ~lanes_covering(layout, space, walk, size, first):
                total = load(totals, 0)
                store(totals, 0, choose(lanes, total + spread(_weight_of(sums, start, end)), total))
                unsettled &= load(totals, 0) < spread(enough)
                continue
            if lanes and walk.parts[size, SPLITS]:
                size = split_part(layout, walk, size, first, stop)
                continue
            if _cheaper_together(space, count_lanes(lanes), end - start):
                unsettled = _weigh_together(space, first, unsettled, start, end, sums, enough, totals)
                work += WIDTH * (end - start) * len(space.columns)
                continue
            while lanes:
                at = lowest_lane(lanes)
                lanes &= lanes - 1
                totals[at] += _weight_within(space, first + at, start, end, sums, enough - totals[at])
                unsettled ^= (totals[at] >= enough) << at
                work += (end - start) * len(space.columns)
        for i in range(first, stop):
            core[i] = totals[i - first] >= enough
            accompanied[i] = (not core[i]) & (totals[i - first] > _weight_of(sums, i, i + 1))
        packet += 1
    return packet


@inner_kernel
def _weight_of(sums: Floats, start: int, end: int) -> float:
    """`sums` are the running totals of the weights, from 0, or empty if each is 1."""
    return float(sums[np.uint64(end)] - sums[np.uint64(start)] if len(sums) else end - start)


@inner_kernel
def _cheaper_together(space: Neighborhood, lanes: int, length: int) -> bool:
    """Whether to test the whole packet against one point at a time, rather than each lane against the range.

    In few dimensions, the first costs about a sixth of testing one point against SPAN others.
    """
    return bool(len(space.columns) <= 4 and lanes > 0 and min(length, SPAN) <= 6 * lanes)


@inner_kernel
def _weigh_together(
    space: Neighborhood, first: int, unsettled: int, start: int, end: int,
    sums: Floats, enough: float, totals: Floats,
) -> int:  # fmt: skip
    """The whole packet against one point at a time. Returns the lanes still unsettled."""
    total = load(totals, 0)
    for j in range(start, end):
        near = packet_near(space, j, first)
        total = choose(near, total + spread(_weight_of(sums, j, j + 1)), total)
        if (j - start) % WIDTH == WIDTH - 1 and not unsettled & (total < spread(enough)):
            break
    store(totals, 0, total)
    return int(unsettled & (total < spread(enough)))


@inner_kernel
def _weight_within(space: Neighborhood, i: int, start: int, end: int, sums: Floats, needed: float) -> float:
    weight = 0.0
    while start < end and weight < needed:
        near = span_near(space, i, start, end, space.limit)
        while near and len(sums):
            j = start + lowest_lane(near)
            weight += _weight_of(sums, j, j + 1)
            near &= near - 1
        weight += count_lanes(near)
        start += SPAN
    return weight


@kernel(_nrt=False)
def chain(start: int, last: int, space: Neighborhood, packets: Ints, one_group: bool, parent: Ints) -> None:
    """Unite the core points within each packet, and with the last one before it if they reach that.

    No other thread writes these entries yet, so no compare-and-swap is needed. Dense areas become long runs
    under one parent.
    """
    last_core = NOISE
    for packet in range(start, last):
        first, stop = packets[packet], packets[packet + 1]
        core = core_lanes(parent, first, stop)
        if not core:
            continue
        linked, leader = (
            (packet_near(space, last_core, first) & core, parent[last_core])
            if last_core != NOISE
            else (0, NOISE)
        )
        reaches = -1 if linked == core else _reaches(space, first, core)
        for at in range(stop - first):
            if core >> at & 1:
                reached = reaches >> (WIDTH * at) & 0xFF
                atomic_store(parent, first + at, leader if reached & linked else first + lowest_lane(reached))
                last_core = first + at if one_group else NOISE


@inner_kernel
def _reaches(space: Neighborhood, first: int, core: int) -> int:
    """Which of eight core points are connected, as an 8 × 8 matrix of bits closed by Warshall's algorithm."""
    reaches = 0
    for at in range(WIDTH):
        near = packet_near(space, first + at, first) & core
        reaches |= (near & -(core >> at & 1)) << (WIDTH * at)
    for at in range(WIDTH):
        reaches |= (reaches >> at & 0x0101010101010101) * (reaches >> (WIDTH * at) & 0xFF)
    return reaches


@kernel(_nrt=False)
def connect(
    packet: int, last: int, layout: Layout, space: Neighborhood, packets: Ints, walk: Walk,
    parent: Ints, runs: CoreRanges,
) -> int:  # fmt: skip
    """After `chain`, unite each core point with the earlier ones in reach, passing over those in its cluster."""
    work = 0
    while packet < last and work < _WORK_A_CALL:
        first, stop = packets[packet], packets[packet + 1]
        beyond = packets[min(packet + _STRIDE, last)]
        if _is_settled(layout, walk, parent, runs, first, beyond):
            packet = min(packet + _STRIDE, last)
            continue
        core = core_lanes(parent, first, stop)
        size = start_walk(layout, walk, first, stop, True) if core else 0
        while size:
            size -= 1
            lanes = core & lanes_near(layout, space, walk, size, first, spread(space.limit))
            if not lanes:
                continue
            start, end = walk.parts[size, START], walk.parts[size, STOP]
            root = common_root(parent, runs, start, end)
            if root == NOISE:
                continue
            lanes &= ~shared_lanes_equal(parent, first, root)  # those known to be in the range's cluster
            if lanes and walk.parts[size, SPLITS]:
                size = split_part(layout, walk, size, first, stop)
                continue
            while lanes:
                i = first + lowest_lane(lanes)
                lanes &= lanes - 1
                same_parent = shared_lanes_equal(parent, first, atomic_load(parent, i))
                if root != MIXED and find(parent, i) == find(parent, root):
                    lanes &= ~same_parent
                else:
                    _unite_within(space, i, start, end, parent, root != MIXED)
                    work += (end - start) * len(space.columns)
        packet += 1
    return packet


@inner_kernel
def _is_settled(layout: Layout, walk: Walk, parent: Ints, runs: CoreRanges, first: int, stop: int) -> bool:
    """Whether these points are a run under one parent, in one cluster with every earlier core point around them."""
    leader = atomic_load(parent, stop - 1)
    if leader == NOISE or atomic_load(parent, first) != leader:
        return False
    root = common_root(parent, runs, first, stop)
    size = start_walk(layout, walk, first, stop, True) if root != MIXED else -1
    while size > 0:
        around = common_root(parent, runs, walk.parts[size - 1, START], walk.parts[size - 1, STOP])
        size = -1 if (around != root) & (around != NOISE) else size - 1
    return size == 0


@inner_kernel
def _unite_within(space: Neighborhood, i: int, start: int, end: int, parent: Ints, one_cluster: bool) -> None:
    """Unite i with its core neighbours in the range. If these are `one_cluster`, the first will do."""
    root = find(parent, i)
    for first in range(start, end, SPAN):
        near = ~(_span_under(parent, first, NOISE) | _span_under(parent, first, root)) & (1 << SPAN) - 1
        if near:
            near &= span_near(space, i, first, end, space.limit)
        while near:
            root = unite(parent, i, first + lowest_lane(near))
            if one_cluster:
                return
            near &= (near - 1) & ~_span_under(parent, first, root)


@inner_kernel
def _span_under(parent: Ints, first: int, root: int) -> int:
    """The mask of the SPAN positions from `first` on whose parent is `root`."""
    mask = 0
    for shift in range(0, SPAN, WIDTH):
        mask |= shared_lanes_equal(parent, first + shift, root) << shift
    return mask


@kernel(_nrt=False)
def attach(
    packet: int, last: int, layout: Layout, space: Neighborhood, packets: Ints, walk: Walk,
    parent: Ints, runs: CoreRanges, wanted: Flags, nearest: Ints,
) -> int:  # fmt: skip
    """Find each wanted point's nearest core neighbour. Each one found narrows the search."""
    work = 0
    while packet < last and work < _WORK_A_CALL:
        first, stop = packets[packet], packets[packet + 1]
        unsettled, least = 0, walk.notes
        store(least, 0, spread(space.limit))
        for i in range(first, stop):
            unsettled |= wanted[i] << (i - first)
        for i in range(first, stop if unsettled else first):
            nearest[i] = NOISE
        size = start_walk(layout, walk, first, stop, False) if unsettled else 0
        while size:
            size -= 1
            start, end = walk.parts[size, START], walk.parts[size, STOP]
            if start >= end or runs.next_core[start // WIDTH] >= end:
                continue
            lanes = unsettled & lanes_near(layout, space, walk, size, first, load(least, 0))
            if lanes and walk.parts[size, SPLITS]:
                size = split_part(layout, walk, size, first, stop)
                continue
            while lanes:
                at = lowest_lane(lanes)
                lanes &= lanes - 1
                least[at] = _nearest_within(space, first + at, start, end, parent, nearest, least[at])
                work += (end - start) * len(space.columns)
        packet += 1
    return packet


@inner_kernel
def _nearest_within(
    space: Neighborhood, i: int, start: int, end: int, parent: Ints, nearest: Ints, least: float
) -> float:
    for first in range(start, end, SPAN):
        near = ~_span_under(parent, first, NOISE) & (1 << SPAN) - 1
        if near:
            near &= span_near(space, i, first, end, least)
        while near:
            j = first + lowest_lane(near)
            near &= near - 1
            reduced = distance_between(space, i, j)
            if reduced < least or (
                reduced == least and (nearest[i] == NOISE or comes_before(space, j, nearest[i]))
            ):
                nearest[i], least = j, reduced
    return least
