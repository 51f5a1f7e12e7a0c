"""Each group's range, mean and deviation for each feature, as passes over `Points`.

They are the same to the last bit in any row order, and for any cut into blocks.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.primitives.columns import rows_per_chunk
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.runtime.passes import Pass, Passes, over_one

Result = TypeVar("Result")

# A term is cut into whole-number digits, whose sums are exact for total weights up to 2^42.
_DIGITS = 4
_BASE = float(2**20)


class Ranges(NamedTuple):
    """low, high: (groups, features). totals: each group's weight."""

    low: Floats
    high: Floats
    totals: Floats


def find_ranges() -> Passes[Ranges]:
    ranges: Ranges = yield Pass(_ranges, _merge_ranges, "scaling")
    return ranges


def find_moments(ranges: Ranges) -> Passes[tuple[Floats, Floats]]:
    """Means and population standard deviations, (groups, features)."""
    low, high, totals = ranges
    unit, boost = _power_of_two_above(high - low), _weight_boost(totals)
    sums = yield Pass(partial(_digit_sums, low, unit, boost, 1), sum, "scaling")
    means = low + unit * _mean_of_digits(sums, totals * boost)
    sums = yield Pass(partial(_digit_sums, means, unit, boost, 2), sum, "scaling")
    return means, unit * np.sqrt(_mean_of_digits(sums, totals * boost))


def means_and_deviations(points: Points) -> tuple[Floats, Floats]:
    return over_one(points, find_moments(_ranges(points)))


def _ranges(points: Points) -> Ranges:
    return Ranges(*group_ranges(points), np.add.reduceat(points.weights, points.bounds[:-1]))


def _merge_ranges(parts: list[Ranges]) -> Ranges:
    lows, highs, totals = zip(*parts, strict=True)
    return Ranges(np.min(lows, 0), np.max(highs, 0), np.sum(totals, 0))


def group_ranges(points: Points) -> tuple[Floats, Floats]:
    """The least and greatest values of the rows that have weight."""
    shape = (len(points.bounds) - 1, points.values.shape[1])
    low, high = np.full(shape, np.inf), np.full(shape, -np.inf)

    def measure(piece: Points, groups: slice) -> tuple[Floats, Floats]:
        own = np.full_like(low[groups], np.inf), np.full_like(high[groups], -np.inf)
        _widen_ranges(piece.values, piece.weights, piece.bounds, *own)
        return own

    for groups, (own_low, own_high) in _in_pieces(points, measure):
        low[groups], high[groups] = np.minimum(low[groups], own_low), np.maximum(high[groups], own_high)
    return low, high


def _in_pieces(points: Points, task: Callable[[Points, slice], Result]) -> list[tuple[slice, Result]]:
    """`task` on all threads, for runs of rows and the groups that they lie in. Two runs may share a group."""

    def run(start: int, stop: int) -> tuple[slice, Result]:
        first, last = np.searchsorted(points.bounds, start, "right") - 1, np.searchsorted(points.bounds, stop)
        bounds = np.minimum(np.maximum(points.bounds[first : last + 1], start), stop) - start
        piece = Points(points.values[start:stop], points.weights[start:stop], points.metric, bounds)
        return slice(first, last), task(piece, slice(first, last))

    return runtime.run_chunks(run, len(points.values), chunk=rows_per_chunk(points.values), name="scaling")


@kernel
def _widen_ranges(values: Floats, weights: Floats, bounds: Ints, low: Floats, high: Floats) -> None:
    for group in range(len(bounds) - 1):
        for row in range(bounds[group], bounds[group + 1]):
            if weights[row] > 0:
                for feature in range(values.shape[1]):
                    low[group, feature] = min(low[group, feature], values[row, feature])
                    high[group, feature] = max(high[group, feature], values[row, feature])


def _power_of_two_above(values: Floats) -> Floats:
    powers: Floats = np.ldexp(1.0, np.frexp(values)[1])
    return powers


def _weight_boost(totals: Floats) -> Floats:
    """The power of two that lifts each group's total weight to 2^42, so that small weights keep their digits."""
    return 2.0**42 / _power_of_two_above(totals)


def _digit_sums(origin: Floats, unit: Floats, boost: Floats, power: int, points: Points) -> NDArray[np.int64]:
    """The weighted sums of `((value - origin) / unit) ** power`, as digits. Those of several blocks add up."""

    def add_up(piece: Points, groups: slice) -> NDArray[np.int64]:
        own = np.zeros((*origin[groups].shape, _DIGITS), np.int64)
        _add_digits(piece, origin[groups], unit[groups], boost[groups], power, own)
        return own

    sums = np.zeros((*origin.shape, _DIGITS), np.int64)
    for groups, own in _in_pieces(points, add_up):
        sums[groups] += own
    return sums


@kernel
def _add_digits(points: Points, origin: Floats, unit: Floats, boost: Floats, power: int, sums: Ints) -> None:
    values, weights, bounds = points.values, points.weights, points.bounds
    for group in range(len(bounds) - 1):
        for row in range(bounds[group], bounds[group + 1]):
            weight = np.int64(np.rint(weights[row] * boost[group]))
            if weight == 0:
                continue
            for feature in range(values.shape[1]):
                rest = (values[row, feature] - origin[group, feature]) / unit[group, feature]
                if power == 2:
                    rest *= rest
                for place in range(_DIGITS):
                    digit = np.rint(rest * _BASE)
                    rest = rest * _BASE - digit
                    sums[group, feature, place] += weight * np.int64(digit)


def _mean_of_digits(sums: NDArray[np.int64], boosted_totals: Floats) -> Floats:
    total = np.zeros(sums.shape[:2])
    for place in reversed(range(_DIGITS)):
        total = (total + sums[..., place]) / _BASE
    return total / boosted_totals[:, None]
