"""Sorting whole numbers and looking them up: by place in a table where their range is short."""

from collections.abc import Sequence

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Ints
from dbclust.algorithms.primitives.simd.lane_math import prefetch

_MOST_TABLE_SIZE = 4  # entries for each code
_AHEAD = 16  # keys, whose codes are fetched early


def is_rising(numbers: Ints) -> bool:
    return bool((numbers[1:] > numbers[:-1]).all())


def order_of(codes: Ints) -> Ints:
    low = int(codes.min())
    if (size := int(codes.max()) - low + 1) <= _MOST_TABLE_SIZE * len(codes):
        table = np.full(size, -1)
        table[codes - low] = np.arange(len(codes))
        if len(order := table if size == len(codes) and table.min() >= 0 else table[table >= 0]) == len(
            codes
        ):
            return order
    return _order_by_leading_bits(codes, low, size)


def _order_by_leading_bits(codes: Ints, low: int, size: int) -> Ints:
    """As in `value_order`: each code's leading bits and its row are sorted as one integer, and then the ties."""
    row_bits = (len(codes) - 1).bit_length()
    keys = (codes - low).view(np.uint64)  # a difference that overflows is right when unsigned
    keys >>= np.uint64(max(0, (size - 1).bit_length() + row_bits - 63))
    packed = keys.view(np.int64)
    packed <<= row_bits
    packed |= np.arange(len(codes))
    packed.sort()
    order = packed & ((1 << row_bits) - 1)
    packed >>= row_bits
    is_like_next = np.append(packed[1:] == packed[:-1], False)
    tied = np.flatnonzero(is_like_next | np.roll(is_like_next, 1))
    order[tied] = order[tied][np.argsort(codes[order[tied]])]
    return order


def places_among(codes: Ints, wanted: Sequence[Ints]) -> list[Ints]:
    """For each array, where its numbers are among the rising `codes`, or -1.

    A table by leading bits narrows each binary search to a few codes, unless they are bunched.
    """
    if not len(codes):
        return [np.full(len(keys), -1) for keys in wanted]
    low, high = int(codes[0]), int(codes[-1])
    if high - low + 1 == len(codes):
        return [np.where((keys < low) | (keys > high), -1, keys - low) for keys in wanted]
    shift = max(0, (high - low).bit_length() - len(codes).bit_length() + 1)
    starts, places = (
        np.zeros(((high - low) >> shift) + 2, np.int64),
        [np.empty(len(keys), np.int64) for keys in wanted],
    )
    codes, *wanted = map(_read_only, (codes, *wanted))
    _count_buckets(codes, shift, starts)
    for keys, own in zip(wanted, places, strict=True):
        runtime.run_chunks(_search, len(keys), codes, shift, starts, keys, own, chunk=1 << 17)
    return places


def _read_only(numbers: Ints) -> Ints:
    """As Arrow's arrays are. Numba would compile again for each mix of the two kinds."""
    return np.broadcast_to(numbers, numbers.shape)


@inner_kernel
def _bucket(codes: Ints, shift: int, key: int) -> int:
    """Of the nearest key within the codes' range."""
    return int(np.int64(np.uint64(min(max(key, codes[0]), codes[-1]) - codes[0]) >> np.uint64(shift)))


@kernel(_nrt=False)
def _count_buckets(codes: Ints, shift: int, starts: Ints) -> None:
    for place in range(len(codes)):
        starts[_bucket(codes, shift, codes[place]) + 1] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]


@kernel(_nrt=False)
def _search(start: int, stop: int, codes: Ints, shift: int, starts: Ints, keys: Ints, places: Ints) -> None:
    for place in range(start, stop):
        prefetch(starts, (_bucket(codes, shift, keys[min(place + 2 * _AHEAD, stop - 1)]),))
        prefetch(codes, (starts[_bucket(codes, shift, keys[min(place + _AHEAD, stop - 1)])],))
        bucket = _bucket(codes, shift, keys[place])
        low, high = starts[bucket], starts[bucket + 1] - 1
        while low < high:
            middle = (low + high) // 2
            if codes[middle] < keys[place]:
                low = middle + 1
            else:
                high = middle
        places[place] = low if codes[low] == keys[place] else -1
