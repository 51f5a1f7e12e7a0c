"""OPTICS's main loop over a sparse graph: always go on to the least reachable point seen so far."""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints

_UNSEEN, _VISITED = -1, -2  # in place of a slot in the heap
_POINT_BITS = 32
_POINT_MASK = 2**_POINT_BITS - 1


class ReachabilityGraph(NamedTuple):
    """Point p reaches `targets[bounds[p]:bounds[p + 1]]`."""

    bounds: Ints
    targets: Ints
    reachability: Floats


class _Seeds(NamedTuple):
    """A binary heap by reachability and then by name, which is a point's row above its number."""

    keys: Floats
    names: Ints
    slots: Ints  # by point


def walk(graph: ReachabilityGraph, starts: Ints, rows: Ints) -> tuple[Ints, Floats, Ints]:
    """The order, and by point its reachability and predecessor.

    The lower of `rows` wins a tie. With nothing in reach, the walk takes the first of `starts` that is left.
    """
    count = len(rows)
    seeds = _Seeds(np.empty(count), np.empty(count, np.int64), np.full(count, _UNSEEN))
    order, reachability, predecessors = np.empty(count, np.int64), np.full(count, np.inf), np.full(count, -1)
    steps = max(1, 2**22 * count // (len(graph.targets) + 16 * count))
    size = next_start = 0
    with runtime.stage("ordering", count) as advance:
        for done in range(0, count, steps):
            part = order[done : done + steps]
            size, next_start = _visit(
                graph, rows, seeds, size, starts, next_start, part, reachability, predecessors
            )
            advance(len(part))
    return order, reachability, predecessors


@kernel(_nrt=False)
def _visit(
    graph: ReachabilityGraph,
    rows: Ints,
    seeds: _Seeds,
    size: int,
    starts: Ints,
    next_start: int,
    order: Ints,
    reachability: Floats,
    predecessors: Ints,
) -> tuple[int, int]:
    """Fill `order` with the next points. Returns the heap's size and the place in `starts` to go on from."""
    for step in range(len(order)):
        if size:
            p = seeds.names[0] & _POINT_MASK
            size -= 1
            _rise(seeds, _sink_hole(seeds, size), seeds.keys[size], seeds.names[size])
        else:
            while seeds.slots[starts[next_start]] == _VISITED:
                next_start += 1
            p = starts[next_start]
        order[step], seeds.slots[p] = p, _VISITED
        for arc in range(np.uint64(graph.bounds[p]), np.uint64(graph.bounds[p + 1])):
            q, reach = graph.targets[arc], graph.reachability[arc]
            slot = seeds.slots[q]
            if (slot != _VISITED) & (reach < reachability[q]):
                reachability[q], predecessors[q] = reach, p
                _rise(seeds, size if slot == _UNSEEN else slot, reach, rows[q] << _POINT_BITS | q)
                size += slot == _UNSEEN
    return size, next_start


@inner_kernel
def _precedes(seeds: _Seeds, key: float, name: int, slot: int) -> int:
    held = seeds.keys[np.uint64(slot)]
    return int((key < held) | ((key == held) & (name < seeds.names[np.uint64(slot)])))


@inner_kernel
def _place(seeds: _Seeds, slot: int, key: float, name: int) -> None:
    seeds.keys[np.uint64(slot)], seeds.names[np.uint64(slot)] = key, name
    seeds.slots[name & _POINT_MASK] = slot


@inner_kernel
def _rise(seeds: _Seeds, slot: int, key: float, name: int) -> None:
    while slot and _precedes(seeds, key, name, (slot - 1) >> 1):
        parent = (slot - 1) >> 1
        _place(seeds, slot, seeds.keys[parent], seeds.names[parent])
        slot = parent
    _place(seeds, slot, key, name)


@inner_kernel
def _sink_hole(seeds: _Seeds, last: int) -> int:
    """Move the hole at the top to the bottom, from where the last entry seldom has far to rise."""
    slot: int = plain_int(0)
    while 2 * slot + 1 < last:
        child = 2 * slot + 1
        right = np.uint64(child + 1)
        child += _precedes(seeds, seeds.keys[right], seeds.names[right], child) & (child + 1 < last)
        _place(seeds, slot, seeds.keys[np.uint64(child)], seeds.names[np.uint64(child)])
        slot = child
    return slot
