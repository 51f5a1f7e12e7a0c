"""Exact weighted sums of rows, by cluster.

A sum is a long integer in 32-bit digits, each kept in 64 bits so that carries can wait (Kulisch's
accumulator, cut to the exponents in use). Being exact, it is the same in any order and for any cut into
blocks, a whole weight equals that many copies, and a row that leaves a cluster can be taken out again.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import rows_per_task
from dbclust.algorithms.primitives.simd.lane_math import add_whole, rounding_error
from dbclust.algorithms.primitives.simd.lanes import WIDTH, Lanes, choose, load, spread

_DIGIT = (1 << 32) - 1
_FRACTION = (1 << 52) - 1
_BIAS = 1075  # a float is its 53-bit integer times 2 ** (its exponent field - _BIAS)
_LEAST_EXPONENT = 64  # terms under 1e-288 count as zero
_MOST_PLACES_IN_LANES = 12


class Sums(NamedTuple):
    """digits: (k, places, d), least first. Place p counts units of `2 ** (32 * (lowest + p) - 1075)`."""

    digits: Ints
    lowest: int
    weights: Floats


class DigitRange(NamedTuple):
    """The digit places that the sums of some rows need."""

    lowest: int
    places: int

    def zeros(self, k: int, width: int) -> Sums:
        return Sums(np.zeros((k, self.places, width), np.int64), self.lowest, np.zeros(k))


def digit_range(values: Floats, weights: Floats) -> DigitRange:
    low, high = _exponents(values.reshape(-1))
    if not (weights == 1).all():
        lightest, heaviest = _exponents(weights)
        low, high = min(low, low + lightest - _BIAS), max(high, high + heaviest - 1022)
    low, high = max(low, _LEAST_EXPONENT), max(high, _LEAST_EXPONENT)
    return DigitRange(low // 32, high // 32 - low // 32 + 4)


def _exponents(numbers: Floats) -> tuple[int, int]:
    found = runtime.run_chunks(_exponent_range, len(numbers), numbers.view(np.int64), chunk=1 << 20)
    high = max(high for _, high in found)
    return min(high, *(low for low, _ in found)), high


@kernel(_nrt=False)
def _exponent_range(start: int, stop: int, bits: Ints) -> tuple[int, int]:
    low, high = 2047, 0
    part = bits[start:stop]
    for place in range(len(part)):
        exponent = (part[place] >> 52) & 2047
        low = min(low, exponent if exponent else 2047)
        high = max(high, exponent)
    return low, high


@inner_kernel
def _add(digits: Any, origin: int, width: int, term: float) -> None:
    """The term's digit for exponent fields from 32p on is `digits[origin + p * width]`."""
    bits = np.float64(term).view(np.int64)
    exponent = (bits >> 52) & 2047
    if exponent >= _LEAST_EXPONENT:
        sign = bits >> 63
        whole = (((bits & _FRACTION) | (_FRACTION + 1)) ^ sign) - sign
        shift = exponent & 31
        upper = whole >> (32 - shift)
        place = origin + int(exponent >> 5) * width
        # A rounding error has few bits, and its zeros may reach below the lowest place.
        digits[np.uint64(max(place, 0))] += (whole << shift) & _DIGIT
        digits[np.uint64(max(place + width, 0))] += upper & _DIGIT
        digits[np.uint64(place + 2 * width)] += upper >> 32


@inner_kernel
def _add_lanes(sums: Sums, cluster: int, feature: int, terms: Lanes) -> None:
    """Eight features at once, from the highest digit down."""
    place = sums.digits.shape[1] - 2
    rest = terms * spread(_power_of_two(_BIAS - 32 * (sums.lowest + place)))
    while place >= 0:
        rest = add_whole(sums.digits, (cluster, place, feature), rest) * spread(2.0**32)
        place -= 1


@inner_kernel
def _power_of_two(exponent: int) -> float:
    return float(np.int64((exponent + 1023) << 52).view(np.float64))


@inner_kernel
def add_row(sums: Sums, cluster: int, values: Floats, row: int, weight: float) -> None:
    """A negative weight takes the row out."""
    _, places, width = sums.digits.shape
    sums.weights[np.uint64(cluster)] += weight
    is_ordinary = places <= _MOST_PLACES_IN_LANES and _LEAST_EXPONENT < 32 * sums.lowest < 1800
    if is_ordinary and width >= WIDTH:
        for first in range(0, width, WIDTH):
            feature = min(first, width - WIDTH)  # the last lanes overlap those before
            lanes = choose(-1 << (first - feature), load(values, (row, feature)), spread(0.0))
            _add_lanes(sums, cluster, feature, spread(weight) * lanes)
            if abs(weight) != 1:
                _add_lanes(sums, cluster, feature, rounding_error(spread(weight), lanes))
        return
    digits, origin = sums.digits.flat, (cluster * places - sums.lowest) * width
    for feature in range(width):
        _add(digits, origin + feature, width, weight * values[np.uint64(row), np.uint64(feature)])
    for feature in range(width if abs(weight) != 1 else 0):
        _add(digits, origin + feature, width, rounding_error(weight, values[row, feature]))


@kernel(_nrt=False)
def move_rows(
    values: Floats, weights: Floats, rows: Ints, targets: Labels, labels: Labels, sums: Sums
) -> None:
    """Give the rows their `targets` as labels, and keep the sums right. A negative label is none."""
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        cluster, weight = plain_int(targets[place]), weights[row]
        old, labels[row] = plain_int(labels[row]), cluster
        while cluster >= 0:
            add_row(sums, cluster, values, plain_int(row), weight)
            cluster, old, weight = old, -1, -weight


@kernel(_nrt=False)
def _add_rows(start: int, stop: int, values: Floats, weights: Floats, labels: Labels, sums: Sums) -> None:
    for row in range(start, stop):
        if labels[row] >= 0:
            add_row(sums, plain_int(labels[row]), values, row, weights[row])


def sum_by_label(values: Floats, weights: Floats, labels: Labels, k: int) -> Sums:
    """Rows with a negative label are left out."""
    needed, width = digit_range(values, weights), values.shape[1]

    def sum_chunk(start: int, stop: int) -> Sums:
        sums = needed.zeros(k, width)
        _add_rows(start, stop, values, weights, labels, sums)
        return sums

    return merge_sums(runtime.run_chunks(sum_chunk, len(values), chunk=max(rows_per_task(8 * width), 64 * k)))


def merge_sums(parts: Sequence[Sums], clusters: Sequence[Ints] | None = None) -> Sums:
    """`clusters` numbers each part's clusters, where the parts do not all have the same."""
    if len(parts) == 1 and clusters is None:
        return parts[0]
    lowest = min(part.lowest for part in parts)
    places = max(part.lowest + part.digits.shape[1] for part in parts) - lowest
    k = len(parts[0].weights) if clusters is None else 1 + max(own.max(initial=-1) for own in clusters)
    total = DigitRange(lowest, places).zeros(int(k), parts[0].digits.shape[2])
    for place, part in enumerate(parts):
        _add_part(total, part, np.arange(k) if clusters is None else clusters[place])
    return total


@kernel(_nrt=False)
def _add_part(total: Sums, part: Sums, clusters: Ints) -> None:
    """Carrying once for each part keeps a digit within its 64 bits, however many rows there are."""
    _, places, width = part.digits.shape
    for own in range(len(clusters)):
        total.weights[clusters[own]] += part.weights[own]
        digits, sums = part.digits[own].flat, total.digits[clusters[own], part.lowest - total.lowest :].flat
        for place in range(places * width):
            sums[place] += digits[place]
        for place in range((total.digits.shape[1] - (part.lowest - total.lowest) - 1) * width):
            sums[place + width] += sums[place] >> 32
            sums[place] &= _DIGIT


@inner_kernel
def mean_of_feature(sums: Sums, cluster: int, feature: int) -> float:
    """Digits from -2³¹ to 2³¹ are unique to the sum, so it rounds the same however it was reached."""
    total, error, carry = 0.0, 0.0, 0
    unit = _power_of_two(32 * sums.lowest - _BIAS)
    for place in range(sums.digits.shape[1]):
        digit = sums.digits[cluster, place, feature] + carry
        carry = (digit + (1 << 31)) >> 32
        term = (digit - (carry << 32)) * unit
        total, error = term + total, error + (total - ((term + total) - term))
        unit = min(unit * 2.0**32, 2.0**1023)
    weight = sums.weights[cluster]
    mean = total / weight
    return float(mean + (total - mean * weight - rounding_error(mean, weight) + error) / weight)
