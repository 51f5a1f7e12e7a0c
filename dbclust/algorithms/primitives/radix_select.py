"""Exact weighted quantiles of rows that come in blocks: a radix selection, some bits of the answer a pass."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Points

_SIGN = np.uint64(1 << 63)
_MOST_BINS = 1 << 20


class Search(NamedTuple):
    """For each feature and target, looks for the least value with more weight than the target up to it.

    keys: (features, targets), the values' places in the order of all floats, with the unknown bits 0.
    below, reached: the weight before the keys that share the known bits, and up to their end.
    """

    targets: Floats
    keys: NDArray[np.uint64]
    below: Floats
    reached: Floats
    unknown_bits: int


def start_search(width: int, targets: Floats) -> Search:
    shape = (width, len(targets))
    return Search(targets, np.zeros(shape, np.uint64), np.zeros(shape), np.zeros(shape), 64)


def _next_bits(search: Search) -> int:
    return min(search.unknown_bits, int(np.clip((_MOST_BINS // search.keys.size).bit_length() - 1, 4, 16)))


def histogram(block: Points, search: Search) -> Floats:
    """The weight on each setting of the next bits. Those of several blocks add up."""
    bits = _next_bits(search)
    bins = np.zeros((*search.keys.shape, 1 << bits))
    shift, step = np.uint64(search.unknown_bits - bits), max(1, (1 << 22) // len(block.values))
    runtime.run_chunks(_fill_bins, len(bins), block, search.keys, shift, bins, chunk=step)
    return bins


@kernel
def _fill_bins(
    start: int, stop: int, block: Points, keys: NDArray[np.uint64], shift: np.uint64, bins: Floats
) -> None:
    for row in range(len(block.values)):
        for feature in range(start, stop):
            bits = np.float64(block.values[row, feature] + 0.0).view(np.uint64)
            key = ~bits if bits & _SIGN else bits | _SIGN
            for target in range(keys.shape[1]):
                place = (key ^ keys[feature, target]) >> shift
                if place < np.uint64(bins.shape[2]):
                    bins[feature, target, place] += block.weights[row]


def narrow(search: Search, bins: Floats) -> Search:
    unknown = search.unknown_bits - _next_bits(search)
    ends = search.below[..., None] + bins.cumsum(axis=2)
    place = (ends > search.targets[:, None]).argmax(axis=2)
    reached, within = (np.take_along_axis(weights, place[..., None], 2)[..., 0] for weights in (ends, bins))
    keys = search.keys | place.astype(np.uint64) << np.uint64(unknown)
    return Search(search.targets, keys, reached - within, reached, unknown)


def values_found(search: Search) -> Floats:
    return np.where(search.keys & _SIGN, search.keys ^ _SIGN, ~search.keys).view(np.float64)


def least_above(block: Points, values: Floats) -> Floats:
    """For each of (features, targets), the next value that has weight, or infinity."""
    least = np.full(values.shape, np.inf)
    _lower(block, values, least)
    return least


@kernel
def _lower(block: Points, values: Floats, least: Floats) -> None:
    for row in range(len(block.values)):
        if block.weights[row] > 0:
            for feature in range(len(values)):
                for target in range(values.shape[1]):
                    if values[feature, target] < block.values[row, feature] < least[feature, target]:
                        least[feature, target] = block.values[row, feature]
