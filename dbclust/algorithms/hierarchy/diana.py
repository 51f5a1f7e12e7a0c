"""DIANA (Kaufman and Rousseeuw 1990): split the widest cluster by letting a splinter group break away.

Each point keeps the sum of its distances within its cluster, so no matrix is needed: O(n) memory, and O(m²)
time for a cluster of m points. Equal rows move together.
"""

import heapq
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.hierarchy.distance_rows import (
    SMALL,
    Distances,
    first_least,
    make_true,
    reduced_row,
    small_sets_a_call,
)
from dbclust.algorithms.primitives.jit import kernel, plain_int
from dbclust.algorithms.primitives.merge_tree import Edges
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.simd.lane_math import smallest, sum_of
from dbclust.algorithms.primitives.simd.lanes import WIDTH, choose, first_lanes, load, spread
from dbclust.algorithms.primitives.sorting import value_order

# A position's fields, which move with its point. _FARTHEST is no less than its distance to any of its cluster.
_WEIGHT, _SUM, _FARTHEST, _TO_SPLINTER, _MOVED, _POINT = range(6)
_FIRST, _SECOND, _SIZE, _DIAMETER = range(4)

_WORK_A_CALL = 1 << 24
_CANCELLED = 2.0**-16  # what is left of a sum that has lost too many digits


class _Division(NamedTuple):
    """A cluster is a range of positions, its points in value order."""

    fields: Floats  # from _POINT on, these are the columns of `distances`
    distances: Distances
    splits: Floats  # (n, 4) noted at the position where the second part begins; size 0 where there is none
    places: Floats  # 0, 1, 2, ...
    cost: int  # of one distance. It sets the chunks, and so must not depend on the memory at hand


def divisive_edges(points: Points, k: int, cut: float) -> Edges:
    """The tree's edges from the lowest up, at the diameters of the clusters that they divide.

    Splitting may stop at `k` clusters, or at the diameter `cut`. What is left whole is joined at height 0.
    """
    count, clusters = len(points.values), _whole_groups(points)
    widest: list[tuple[float, float, int, int]] = []
    parts = [(0, count)]
    with runtime.stage("splitting", min(k, count) - 1) as advance:
        for _ in range(k - 1):
            for low, high in parts:
                if high - low > 1:
                    first_point = clusters.fields[_POINT, low]
                    heapq.heappush(widest, (-_diameter(clusters, low, high), first_point, low, high))
            if not widest or -widest[0][0] <= cut:
                break
            negated, _, low, high = heapq.heappop(widest)
            parts = _split(clusters, low, high, -negated)
            advance(1 if parts else min(k - 1, high - low - 1))
    return _edges(clusters, points.bounds)


def small_divisive_edges(points: Points) -> Edges:
    """Every group's whole tree, where none has more than SMALL points."""
    clusters, groups, chunk = _whole_groups(points), len(points.bounds) - 1, small_sets_a_call(points)
    runtime.run_chunks(_split_groups, groups, clusters, points.bounds, chunk=chunk, name="splitting")
    return _edges(clusters, points.bounds)


def _whole_groups(points: Points) -> _Division:
    (count, width), distances = points.values.shape, Distances.of(points)
    fields = np.concatenate((np.zeros((_POINT, count + WIDTH)), distances.columns))
    fields[_WEIGHT, :count], fields[_FARTHEST] = points.weights, np.inf
    distances = distances._replace(columns=fields[_POINT:])
    return _Division(fields, distances, np.zeros((count, 4)), fields[_POINT].copy(), width + 8)


def _rows_a_call(clusters: _Division, low: int, high: int) -> int:
    return max(1, _WORK_A_CALL // ((high - low) * clusters.cost))


def _diameter(clusters: _Division, low: int, high: int) -> float:
    chunk = _rows_a_call(clusters, low, high)
    if chunk >= high - low:
        return _measure(0, high - low, clusters, low, high, 0.0)
    outermost = int(clusters.fields[_FARTHEST, low:high].argmax())
    known = _measure(outermost, outermost + 1, clusters, low, high, 0.0)
    return max(runtime.run_chunks(_measure, high - low, clusters, low, high, known, chunk=chunk))


def _split(clusters: _Division, low: int, high: int, diameter: float) -> list[tuple[int, int]]:
    """The parts that are still to be split."""
    if high - low <= SMALL:
        _split_to_points(clusters, low, high, diameter)
        return []
    while not _splinter(clusters, low, high, _rows_a_call(clusters, low, high)):
        runtime.checkpoint()
    middle = _separate(clusters, low, high, diameter)
    return [(low, middle), (middle, high)]


def _edges(clusters: _Division, bounds: Ints) -> Edges:
    """Splits come by diameter, then by first point, a cluster before its parts. Merges are the reverse."""
    places = np.delete(np.arange(len(clusters.splits)), bounds[:-1])
    first, second, size, diameter = clusters.splits.take(places, axis=0).T
    whole = size == 0
    first[whole], second[whole] = (clusters.fields[_POINT, places[whole] - back] for back in (1, 0))
    order = value_order(np.column_stack((diameter, ~whole, -first, size)), bounds - np.arange(len(bounds)))
    return Edges(first.astype(np.int64), second.astype(np.int64), diameter).take(order)


@kernel
def _measure(start: int, stop: int, clusters: _Division, low: int, high: int, diameter: float) -> float:
    """The diameter, as far as these members can raise it.

    A member whose bound is within the diameter cannot, and its inherited sum has lost no large term.
    """
    fields, row = clusters.fields, np.empty(high - low + WIDTH)
    for position in range(low + start, low + stop):
        if fields[_FARTHEST, position] > diameter:
            reduced_row(clusters.distances, position, low, high, row)
            make_true(clusters.distances.metric, row, high - low)
            fields[_SUM, position], fields[_FARTHEST, position] = _sum_and_most(
                row, fields[_WEIGHT, low:high]
            )
            diameter = max(diameter, fields[_FARTHEST, position])
    return diameter


@kernel(_nrt=False)
def _sum_and_most(row: Floats, weights: Floats) -> tuple[float, float]:
    """Eight partial sums, whatever the processor's vector width: rounding settles ties on a lattice."""
    totals = most = zero = spread(0.0)
    for first in range(0, len(weights), WIDTH):
        distances = choose(first_lanes(len(weights) - first), load(row, first), zero)
        totals, most = totals + load(weights, first) * distances, max(most, distances)
    return sum_of(totals), abs(smallest(zero - most))


@kernel
def _splinter(clusters: _Division, low: int, high: int, moves: int) -> bool:
    """Move up to so many points to the splinter group. Returns whether the group is complete."""
    fields, count = clusters.fields, high - low
    weights, sums = fields[_WEIGHT, low:high], fields[_SUM, low:high]
    to_splinter, moved = fields[_TO_SPLINTER, low:high], fields[_MOVED, low:high]
    splinter_weight, rest_weight, staying = 0.0, 0.0, count
    for member in range(count):
        splinter_weight += weights[member] * moved[member]
        rest_weight += weights[member] * (1 - moved[member])
        staying -= int(moved[member])
    row = np.empty(count + WIDTH)
    for _ in range(min(moves, staying - 1)):
        # How much nearer each member is, on average, to the others that stay than to the splinter group.
        divisor = splinter_weight if splinter_weight else 1.0
        for member in range(count):
            to_rest = (sums[member] - to_splinter[member]) / (rest_weight - min(weights[member], 1.0))
            row[member] = np.inf if moved[member] else to_splinter[member] / divisor - to_rest
        mover = first_least(row, clusters.places, count)
        if splinter_weight and row[mover] >= 0:
            return True
        moved[mover] = 1.0
        weight = weights[mover]
        splinter_weight, rest_weight = splinter_weight + weight, rest_weight - weight
        reduced_row(clusters.distances, low + mover, low, high, row)
        make_true(clusters.distances.metric, row, count)
        for member in range(count):
            to_splinter[member] += weight * row[member]
    return moves >= staying - 1


@kernel
def _separate(clusters: _Division, low: int, high: int, diameter: float) -> int:
    """Make two clusters of the splinter group and the rest, and return where the second begins."""
    fields, splits = clusters.fields, clusters.splits
    second = np.empty(high - low, np.bool_)
    for position in range(low, high):
        total, to_splinter = fields[_SUM, position], fields[_TO_SPLINTER, position]
        fields[_SUM, position] = to_splinter if fields[_MOVED, position] else total - to_splinter
        if fields[_SUM, position] < _CANCELLED * total:
            fields[_FARTHEST, position] = np.inf
        second[position - low] = fields[_MOVED, position] != fields[_MOVED, low]
    for position in range(low, high):
        fields[_TO_SPLINTER, position] = fields[_MOVED, position] = 0.0
    spare, middle = np.empty(high - low), low
    for field in range(len(fields)):
        middle, aside = low, 0
        for position in range(low, high):
            fields[field, middle] = spare[aside] = fields[field, position]
            aside += second[position - low]
            middle += not second[position - low]
        for place in range(aside):
            fields[field, middle + place] = spare[place]
    splits[middle, _FIRST], splits[middle, _SECOND] = fields[_POINT, low], fields[_POINT, middle]
    splits[middle, _SIZE], splits[middle, _DIAMETER] = high - low, diameter
    return middle


@kernel
def _split_groups(start: int, stop: int, clusters: _Division, bounds: Ints) -> None:
    for group in range(start, stop):
        low, high = bounds[group], bounds[group + 1]
        if high - low > 1:
            _split_to_points(
                clusters, low, high, _measure(plain_int(0), high - low, clusters, low, high, 0.0)
            )


@kernel
def _split_to_points(clusters: _Division, low: int, high: int, diameter: float) -> None:
    ends = np.empty(high - low, np.int64)  # of the clusters that wait, which follow one another
    waiting = 0
    while True:
        _splinter(clusters, low, high, high - low)
        ends[waiting] = high
        high, waiting = _separate(clusters, low, high, diameter), waiting + 1
        while high - low == 1:
            if waiting == 0:
                return
            low, high, waiting = high, ends[waiting - 1], waiting - 1
        diameter = _measure(plain_int(0), high - low, clusters, low, high, 0.0)
