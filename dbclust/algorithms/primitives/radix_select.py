"""Exact weighted quantiles of rows that come in blocks: a radix selection, some bits of the answer a pass."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Points

_SIGN = np.uint64(1 << 63)
_MOST_BINS = 1 << 20


class Search(NamedTuple):
    """For each feature and target, looks for the least value with more weight than the target up to it.

    targets: (features, targets), rising along each feature.
    keys: (features, targets), the values' places in the order of all floats, with the unknown bits 0.
    below, reached: the weight before the keys that share the known bits, and up to their end.
    """

    targets: Floats
    keys: NDArray[np.uint64]
    below: Floats
    reached: Floats
    unknown_bits: int


def start_search(targets: Floats) -> Search:
    shape = targets.shape
    return Search(targets, np.zeros(shape, np.uint64), np.zeros(shape), np.zeros(shape), 64)


def _next_bits(search: Search) -> int:
    return min(search.unknown_bits, int(np.clip((_MOST_BINS // search.keys.size).bit_length() - 1, 4, 16)))


def histogram(search: Search, block: Points) -> Floats:
    """The weight on each setting of the next bits, for the first target of each key. Those of several blocks add up."""
    bits = _next_bits(search)
    bins = np.zeros((*search.keys.shape, 1 << bits))
    shift, step = np.uint64(search.unknown_bits - bits), max(1, (1 << 22) // len(block.values))
    runtime.run_chunks(_fill_bins, len(bins), block, search.keys, shift, bins, chunk=step)
    return bins


@kernel
def _fill_bins(
    start: int, stop: int, block: Points, keys: NDArray[np.uint64], shift: np.uint64, bins: Floats
) -> None:
    next_bits = np.uint64(bins.shape[2] - 1) << shift
    known_bits = ~(next_bits | ((np.uint64(1) << shift) - np.uint64(1)))
    for row in range(len(block.values)):
        for feature in range(start, stop):
            value = block.values[row, feature] + 0.0
            bits = np.float64(value).view(np.uint64)
            key = ~bits if bits & _SIGN else bits | _SIGN
            target = _count_below(keys, feature, key & known_bits)
            if target < keys.shape[1] and keys[feature, target] == key & known_bits and value == value:
                bins[feature, target, (key & next_bits) >> shift] += block.weights[row]


@inner_kernel
def _count_below(rising: NDArray[Any], feature: int, value: Any) -> int:
    low, size = 0, rising.shape[1]
    while size > 1:
        half = size // 2
        low += half * (rising[feature, low + half - 1] < value)
        size -= half
    return int(low + (rising[feature, low] < value))


def narrow(search: Search, bins: Floats) -> Search:
    unknown = search.unknown_bits - _next_bits(search)
    firsts = (search.keys[:, :, None] > search.keys[:, None, :]).sum(axis=2)
    bins = np.take_along_axis(bins, firsts[..., None], 1)
    ends = search.below[..., None] + bins.cumsum(axis=2)
    place = (ends > search.targets[..., None]).argmax(axis=2)
    reached, within = (np.take_along_axis(weights, place[..., None], 2)[..., 0] for weights in (ends, bins))
    keys = search.keys | place.astype(np.uint64) << np.uint64(unknown)
    return Search(search.targets, keys, reached - within, reached, unknown)


def values_found(search: Search) -> Floats:
    return np.where(search.keys & _SIGN, search.keys ^ _SIGN, ~search.keys).view(np.float64)


def least_above(values: Floats, block: Points) -> Floats:
    """For each of (features, targets), the next value that has weight, or infinity."""
    least = np.full(values.shape, np.inf)
    _lower(block, values, least)
    return np.minimum.accumulate(least[:, ::-1], axis=1)[:, ::-1]


@kernel
def _lower(block: Points, values: Floats, least: Floats) -> None:
    """Only for the last target below each value."""
    for row in range(len(block.values)):
        for feature in range(len(values) if block.weights[row] > 0 else 0):
            value = block.values[row, feature]
            below = _count_below(values, feature, value)
            if below:
                least[feature, below - 1] = min(least[feature, below - 1], value)
