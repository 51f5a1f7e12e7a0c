"""Rows in the order of their values: how ties are settled without regard to row order."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.primitives.comparison import compare_rows
from dbclust.algorithms.primitives.copies import merge_copies
from dbclust.algorithms.primitives.gathering import put_rows, take_rows
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points

_CHUNK = 1 << 15
_TIES_A_CHUNK = 1 << 13
_LONGEST_SORT = 1 << 23


class Distinct(NamedTuple):
    """`points` holds each group's distinct rows in value order, with their weights added up."""

    points: Points
    of_row: Ints  # where each original row is in `points`
    first_row: Ints  # the first original row of each point


def value_order(values: Floats, bounds: Ints) -> Ints:
    """The rows of each group from smallest to largest. Equal rows stay in row order.

    NumPy sorts plain integers several times faster than it finds an order, so each row becomes one integer:
    its group, the leading bits of its first feature, its number. Rows that tie there are then merge-sorted.
    """
    count = len(values)
    if count == 0:
        return np.empty(0, np.int64)
    row_bits = (count - 1).bit_length()
    value_bits = max(0, 62 - row_bits - (len(bounds) - 2).bit_length())
    keys, order = np.empty(count, np.int64), np.empty(count, np.int64)
    groups = np.repeat(np.arange(len(bounds) - 1) << value_bits, np.diff(bounds)) if len(bounds) > 2 else None

    def read(start: int, stop: int) -> tuple[int, int]:
        own = np.right_shift(_ordered_bits(values[start:stop, 0]), 1, out=keys[start:stop])
        return int(own.min()), int(own.max())

    lows, highs = zip(*runtime.run_chunks(read, count, chunk=_CHUNK), strict=True)
    least = min(lows)
    shift = max(0, (max(highs) - least).bit_length() - value_bits)

    def pack(start: int, stop: int) -> None:
        own = keys[start:stop]
        own -= least
        own >>= shift
        if groups is not None:
            own |= groups[start:stop]
        own <<= row_bits
        own |= np.arange(start, stop)

    def unpack(start: int, stop: int) -> None:
        np.bitwise_and(keys[start:stop], (1 << row_bits) - 1, out=order[start:stop])
        keys[start:stop] >>= row_bits

    runtime.run_chunks(pack, count, chunk=_CHUNK)
    sort_keys(keys)
    runtime.run_chunks(unpack, count, chunk=_CHUNK)
    runtime.run_chunks(_sort_ties, count, values, keys, order, np.empty_like(order), chunk=_TIES_A_CHUNK)
    return order


def sort_keys(keys: Ints) -> None:
    """In place. Halve about the median until each thread has a part, and no part keeps Ctrl-C waiting."""

    def halve(part: Ints) -> list[Ints]:
        part.partition(len(part) // 2)
        return np.split(part, [len(part) // 2])

    parts = [keys]
    while len(parts[0]) > (2 * _CHUNK if len(parts) < runtime.current_job().threads else _LONGEST_SORT):
        parts = list(itertools.chain(*runtime.run_each(halve, parts)))
    runtime.run_each(np.ndarray.sort, parts)


def _ordered_bits(column: Floats) -> NDArray[np.int64]:
    bits = (column + 0.0).view(np.int64)  # adding zero turns -0.0 into 0.0
    bits ^= (bits >> 63) & np.int64(2**63 - 1)
    return bits


@kernel(_nrt=False)
def _sort_ties(start: int, stop: int, values: Floats, keys: Ints, order: Ints, spare: Ints) -> None:
    """Merge-sort every run of equal keys that begins in this chunk."""
    for first in range(start, stop):
        if first > 0 and keys[first] == keys[first - 1]:
            continue
        last = first + 1
        while last < len(keys) and keys[last] == keys[first]:
            last += 1
        width = 1
        while width < last - first:
            for low in range(first, last - width, 2 * width):
                middle, high = low + width, min(low + 2 * width, last)
                if compare_rows(values, order[middle - 1], order[middle]) <= 0:
                    continue
                for place in range(low, middle):
                    spare[place] = order[place]
                left, right, place = low, middle, low
                while left < middle:
                    if right < high and compare_rows(values, order[right], spare[left]) < 0:
                        order[place] = order[right]
                        right += 1
                    else:
                        order[place] = spare[left]
                        left += 1
                    place += 1
            width *= 2


def distinct_points(points: Points) -> Distinct:
    """The same whatever the row order, and the same for a weight as for that many copies."""
    if merged := merge_copies(points):
        distinct = _sort_and_merge(merged.points)
        return Distinct(distinct.points, merged.by_row(distinct.of_row), merged.first_row[distinct.first_row])
    return _sort_and_merge(points)


def _sort_and_merge(points: Points) -> Distinct:
    order = value_order(points.values, points.bounds)
    values = take_rows(points.values, order)
    is_new = np.empty(len(order), np.bool_)
    runtime.run_chunks(_mark_changes, len(values), values, is_new, chunk=_CHUNK)
    is_new[points.bounds[:-1]] = True
    of_row = np.empty_like(order)
    weights = take_rows(points.weights, order)
    if is_new.all():
        put_rows(of_row, order, np.arange(len(order)))
        return Distinct(points._replace(values=values, weights=weights), of_row, order)
    put_rows(of_row, order, np.cumsum(is_new) - 1)
    starts = np.flatnonzero(is_new)
    bounds = np.searchsorted(starts, points.bounds)
    merged = Points(take_rows(values, starts), np.add.reduceat(weights, starts), points.metric, bounds)
    return Distinct(merged, of_row, take_rows(order, starts))


@kernel(_nrt=False)
def _mark_changes(start: int, stop: int, values: Floats, is_new: Flags) -> None:
    for row in range(max(start, 1), stop):
        is_new[row] = compare_rows(values, row - 1, row) != 0
