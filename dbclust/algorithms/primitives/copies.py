"""Equal rows merged by hashing, where they are most of a table. Unlike `distinct_points`, it gives no order."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.primitives.atomics import atomic_load, compare_and_swap
from dbclust.algorithms.primitives.comparison import compare_rows
from dbclust.algorithms.primitives.gathering import take_rows
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Points

_LEAST_ROWS = 50_000
_LEAST_COPIES = 6  # by the estimate, which is too high where some rows have many more than others
_EMPTY = -1
_MOST_PROBES = 64
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Merged(NamedTuple):
    """Row r is `points[of_slot[slots[r]]]`. The points' order depends on the threads."""

    points: Points
    first_row: Ints  # of each point
    of_slot: Ints
    slots: Ints

    def by_row(self, by_point: NDArray[Any]) -> NDArray[Any]:
        return take_rows(by_point.take(self.of_slot), self.slots)


def merge_copies(points: Points) -> Merged | None:
    """Of one group. Returns None if a sample shows too few copies to be worth it, or the hash table fills up."""
    count, width = points.values.shape
    if count < _LEAST_ROWS or len(points.bounds) > 2:
        return None
    distinct = _estimate_distinct(points.values)
    if distinct * _LEAST_COPIES > count:
        return None
    table, slots = _new_table(min(2 * distinct, count // 8) + count // 64), np.empty(count, np.int64)
    chunk = max(1, (1 << 18) // width)
    if not all(
        runtime.run_chunks(_find_slots, count, points.values, table, slots, chunk=chunk, name="merging")
    ):
        return None
    used, of_slot, totals = (
        np.flatnonzero(table != _EMPTY),
        np.zeros(len(table), np.int64),
        np.zeros(len(table)),
    )
    of_slot[used] = np.arange(len(used))
    _tally(slots, points.weights, table, totals)
    merged = Points.of(take_rows(points.values, table[used]), totals[used], points.metric)
    return Merged(merged, table[used], of_slot, slots)


def _new_table(distinct: float) -> Ints:
    return np.full(1 << int(3 * distinct).bit_length(), _EMPTY)


def _estimate_distinct(values: Floats) -> float:
    """From how many rows a sample holds once, and how many twice (Chao 1984)."""
    rows = np.random.default_rng(0).choice(len(values), 8 * math.isqrt(len(values)), replace=False)
    slots = np.zeros(len(rows), np.int64)
    _find_slots(0, len(rows), values.take(rows, axis=0), _new_table(len(rows)), slots)
    seen = np.bincount(slots)
    return float(np.count_nonzero(seen) + np.sum(seen == 1) ** 2 / (2 * np.sum(seen == 2) + 1))


@kernel(_nrt=False)
def _find_slots(start: int, stop: int, values: Floats, table: Ints, slots: Ints) -> bool:
    """A slot holds one of the rows with its value. Returns whether there was room for all."""
    mask = np.uint64(len(table) - 1)
    for row in range(start, stop):
        slots[np.uint64(row)] = _hash(values, np.uint64(row)) & mask
    for row in range(start, stop):
        slot, probes = np.uint64(slots[np.uint64(row)]), 0
        while atomic_load(table, slot) != _EMPTY or not compare_and_swap(table, slot, _EMPTY, row):
            if compare_rows(values, np.uint64(atomic_load(table, slot)), np.uint64(row)) == 0:
                break
            slot, probes = (slot + np.uint64(1)) & mask, probes + 1
            if probes == _MOST_PROBES:
                return False
        slots[np.uint64(row)] = slot
    return True


@kernel(_nrt=False)
def _tally(slots: Ints, weights: Floats, table: Ints, totals: Floats) -> None:
    """Add up each slot's weight, and leave its first row in the table."""
    for row in range(len(slots) - 1, -1, -1):
        slot = np.uint64(slots[np.uint64(row)])
        table[slot] = row
        totals[slot] += weights[np.uint64(row)]


@inner_kernel
def _hash(values: Floats, row: np.uint64) -> np.uint64:
    mixed = np.uint64(0)
    for feature in range(values.shape[1]):
        bits = np.float64(values[row, feature] + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
        mixed = (mixed ^ bits ^ bits >> np.uint64(32)) * _ODD
        mixed ^= mixed >> np.uint64(32)
    return mixed
