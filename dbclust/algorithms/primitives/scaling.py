"""Each group's offset and divisor for each feature, to the last bit the same in any row order."""

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.sorting import value_order

# A term is cut into whole-number digits, whose sums are exact for total weights up to 2^42.
_DIGITS = 4
_BASE = float(2**20)


def fit_scaling(points: Points, scale: str) -> tuple[Floats, Floats]:
    """Offsets and divisors, (groups, features). A constant feature's divisor is infinite, so it scales to 0."""
    low, high = group_ranges(points)
    if scale == "minmax":
        offset, divisor = low, high - low
    else:
        unit = power_of_two_above(high - low)
        totals = np.add.reduceat(points.weights, points.bounds[:-1])
        boost = weight_boost(totals)
        offset = low + unit * mean_of_digits(digit_sums(points, low, unit, boost, 1), totals * boost)
        divisor = unit * np.sqrt(mean_of_digits(digit_sums(points, offset, unit, boost, 2), totals * boost))
    if scale == "robust":
        lower, offset, upper = quartiles(points)
        divisor = np.where(upper > lower, upper - lower, divisor)
    return offset, np.where(divisor > 0, divisor, np.inf)


def group_ranges(points: Points) -> tuple[Floats, Floats]:
    """The least and greatest values of the rows that have weight."""
    shape = (len(points.bounds) - 1, points.values.shape[1])
    low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
    _widen_ranges(points.values, points.weights, points.bounds, low, high)
    return low, high


@kernel
def _widen_ranges(values: Floats, weights: Floats, bounds: Ints, low: Floats, high: Floats) -> None:
    for group in range(len(bounds) - 1):
        for row in range(bounds[group], bounds[group + 1]):
            if weights[row] > 0:
                for feature in range(values.shape[1]):
                    low[group, feature] = min(low[group, feature], values[row, feature])
                    high[group, feature] = max(high[group, feature], values[row, feature])


def power_of_two_above(values: Floats) -> Floats:
    powers: Floats = np.ldexp(1.0, np.frexp(values)[1])
    return powers


def weight_boost(totals: Floats) -> Floats:
    """The power of two that lifts each group's total weight to 2^42, so that small weights keep their digits."""
    return 2.0**42 / power_of_two_above(totals)


def digit_sums(points: Points, origin: Floats, unit: Floats, boost: Floats, power: int) -> NDArray[np.int64]:
    """The weighted sums of `((value - origin) / unit) ** power`, as digits. Those of several blocks add up."""
    sums = np.zeros((*origin.shape, _DIGITS), np.int64)
    features = points.values.shape[1]
    step = max(1, (1 << 23) // len(points.values))
    runtime.run_chunks(
        _add_digits, features, points, origin, unit, boost, power, sums, chunk=step, name="scaling"
    )
    return sums


@kernel
def _add_digits(
    start: int, stop: int, points: Points, origin: Floats, unit: Floats, boost: Floats, power: int, sums: Ints
) -> None:
    values, weights, bounds = points.values, points.weights, points.bounds
    for group in range(len(bounds) - 1):
        for row in range(bounds[group], bounds[group + 1]):
            weight = np.int64(np.rint(weights[row] * boost[group]))
            if weight == 0:
                continue
            for feature in range(start, stop):
                rest = (values[row, feature] - origin[group, feature]) / unit[group, feature]
                if power == 2:
                    rest *= rest
                for place in range(_DIGITS):
                    digit = np.rint(rest * _BASE)
                    rest = rest * _BASE - digit
                    sums[group, feature, place] += weight * np.int64(digit)


def mean_of_digits(sums: NDArray[np.int64], boosted_totals: Floats) -> Floats:
    total = np.zeros(sums.shape[:2])
    for place in reversed(range(_DIGITS)):
        total = (total + sums[..., place]) / _BASE
    return total / boosted_totals[:, None]


def quartiles(points: Points) -> Floats:
    """(3, groups, features), interpolated as `numpy.quantile` does over the rows repeated by their weights."""
    found = np.empty((points.values.shape[1], len(points.bounds) - 1, 3))

    def find(feature: int) -> None:
        column = np.ascontiguousarray(points.values[:, feature])
        order = value_order(column[:, None], points.bounds)
        _find_quartiles(column[order], points.weights[order], points.bounds, found[feature])

    runtime.run_each(find, range(len(found)))
    return np.ascontiguousarray(found.T)


@kernel
def _find_quartiles(ordered: Floats, weights: Floats, bounds: Ints, found: Floats) -> None:
    """Lay the weights end to end: a quantile is the mean value over a window one copy wide."""
    for group in range(len(bounds) - 1):
        first, last = bounds[group], bounds[group + 1]
        total, copy = 0.0, 1.0
        for row in range(first, last):
            total += weights[row]
            if weights[row] > 0:
                copy = min(copy, weights[row])
        for quartile in range(3):
            start = (quartile + 1) / 4 * (total - copy)
            row, reached = first, weights[first]
            while reached <= start and row + 1 < last:
                row += 1
                reached += weights[row]
            value = ordered[row]
            row += 1
            while row < last and weights[row] == 0:
                row += 1
            if row < last and reached < start + copy:
                value += (ordered[row] - value) * ((start + copy - reached) / copy)
            found[group, quartile] = value
