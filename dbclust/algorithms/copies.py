"""Equal rows merged by hashing, where they are most of a table. Unlike `distinct_points`, it gives no order."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.atomics import compare_and_swap
from dbclust.algorithms.jit import inner_kernel, kernel
from dbclust.algorithms.points import Floats, Ints, Points
from dbclust.algorithms.sorting import compare_rows

_LEAST_ROWS = 50_000
_LEAST_COPIES = 6  # by the estimate, which is too high where some rows have many more than others
_EMPTY = -1
_MOST_PROBES = 64
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Merged(NamedTuple):
    """Row r is `points[of_slot[slots[r]]]`. The points' order depends on the threads."""

    points: Points
    of_slot: Ints
    slots: Ints

    def spread(self, by_point: NDArray[Any], by_row: NDArray[Any]) -> None:
        by_slot = by_point.take(self.of_slot)

        def fill(start: int, stop: int) -> None:
            by_slot.take(self.slots[start:stop], out=by_row[start:stop], mode="wrap")  # which needs no buffer

        runtime.run_chunks(fill, len(by_row), chunk=1 << 19)


def merge_copies(points: Points) -> Merged | None:
    """Of one group. None where a sample shows too few copies to repay it, or proves to have misled."""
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
    used, of_slot = np.flatnonzero(table != _EMPTY), np.zeros(len(table), np.int64)
    of_slot[used] = np.arange(len(used))
    weights = np.bincount(slots, points.weights, len(table))[used]
    return Merged(Points.of(points.values.take(table[used], axis=0), weights, points.metric), of_slot, slots)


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
        while table[slot] != _EMPTY or not compare_and_swap(table, slot, _EMPTY, row):
            if compare_rows(values, np.uint64(table[slot]), np.uint64(row)) == 0:  # type: ignore[arg-type]
                break
            slot, probes = (slot + np.uint64(1)) & mask, probes + 1
            if probes == _MOST_PROBES:
                return False
        slots[np.uint64(row)] = slot
    return True


@inner_kernel
def _hash(values: Floats, row: np.uint64) -> np.uint64:
    mixed = np.uint64(0)
    for feature in range(values.shape[1]):
        bits = np.float64(values[row, feature] + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
        mixed = (mixed ^ bits ^ bits >> np.uint64(32)) * _ODD
        mixed ^= mixed >> np.uint64(32)
    return mixed
