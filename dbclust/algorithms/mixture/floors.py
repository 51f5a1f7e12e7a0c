"""The least variance that a component may have in each number, so that none becomes a spike.

A normal density grows without limit as it narrows on a repeated value, and the likelihood with it. So a standard
deviation is at least:

- half the column's step, which is the median gap between its distinct values. A component that sits on one
  rounded value then has less density there than the value's own probability warrants.
- near a pile (a value far commoner than its neighbours, such as the 0 in a column of debts), half the distance within
  which the other values weigh as much. This floor falls off with the distance from the pile.

A column of one or two values has no spread to estimate. Its variance is fixed, and it has no correlations.
"""

import math

import numpy as np

from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.sorting import value_order

# What is known of each number in each group. VALUES counts distinct ones. A pile has a value and a floor.
MEDIAN, SPREAD, VALUES, FLOOR, PILES = range(5)
_MOST_PILES = 3
_FEW_VALUES = 12  # among so few, the step is floor enough
_PILE_RATIO = 3.0  # to the average value
_PEAK_RATIO = 10.0  # to its two neighbours
_TAIL = 0.01
_ROUNDING = 1e-15


def describe_numbers(sample: Points, numbers: Ints) -> Floats:
    """(groups, numbers, facts), from rows with weight. SPREAD is a standard deviation with the tails pulled in."""
    groups = len(sample.bounds) - 1
    facts = np.zeros((len(numbers), groups, PILES + 2 * _MOST_PILES))
    for own, feature in zip(facts, numbers, strict=True):
        rows = np.flatnonzero(~np.isnan(sample.values[:, feature]))
        column, bounds = sample.values[rows, feature], np.searchsorted(rows, sample.bounds)
        order = value_order(column[:, None].copy(), bounds)
        values, weights = column[order], sample.weights[rows[order]]
        gaps, ends = np.empty(len(values)), np.zeros(groups + 1, np.int64)
        _describe(values, weights, bounds, own, gaps, ends)
        if ends[-1]:
            gaps = gaps[value_order(gaps[: ends[-1], None].copy(), ends)]
            own[:, FLOOR] = gaps[np.maximum(ends[:-1] + ends[1:] - 1, 0) // 2] / 2
        # At this deviation a constant has density 1, and so leaves the likelihood as it is.
        own[own[:, VALUES] < 2, FLOOR] = (2 * math.pi) ** -0.5
        own[:, FLOOR] = np.maximum(own[:, FLOOR], 1e-150)
        own[:, SPREAD] = np.maximum(own[:, SPREAD], own[:, FLOOR])
    return np.ascontiguousarray(facts.transpose(1, 0, 2))


@kernel(_nrt=False)
def _describe(values: Floats, weights: Floats, bounds: Ints, facts: Floats, gaps: Floats, ends: Ints) -> None:
    """From each group's sorted values, which are merged in place. Its gaps end at `ends[group + 1]`."""
    for group in range(len(facts)):
        own, masses = values[bounds[group] : bounds[group + 1]], weights[bounds[group] : bounds[group + 1]]
        count, total, end = 0, 0.0, ends[group]
        for row in range(len(own)):
            total += masses[row]
            if count and own[row] - own[count - 1] <= _ROUNDING * abs(own[row]):
                masses[count - 1] += masses[row]
                continue
            if count:
                gaps[end] = own[row] - own[count - 1]
                end += 1
            own[count], masses[count] = own[row], masses[row]
            count += 1
        ends[group + 1], facts[group, VALUES] = end, count
        if count:
            _measure_spread(own[:count], masses, total, facts[group])
        if count > _FEW_VALUES:
            _find_piles(own[:count], masses, total, facts[group])


@inner_kernel
def _measure_spread(values: Floats, masses: Floats, total: float, facts: Floats) -> None:
    low = median = high = values[0]
    passed = 0.0
    for place in range(len(values)):
        low = values[place] if passed <= _TAIL * total else low
        median = values[place] if passed <= total / 2 else median
        high = values[place] if passed <= (1 - _TAIL) * total else high
        passed += masses[place]
    mean = square = 0.0
    for place in range(len(values)):
        deviation = min(max(values[place], low), high) - median
        mean += masses[place] / total * deviation
        square += masses[place] / total * deviation * deviation
    facts[MEDIAN], facts[SPREAD] = median, math.sqrt(max(square - mean * mean, 0.0))


@inner_kernel
def _find_piles(values: Floats, masses: Floats, total: float, facts: Floats) -> None:
    """A pile that is found leaves `masses`."""
    for pile in range(_MOST_PILES):
        heaviest = 0
        for place in range(len(values)):
            heaviest = place if masses[place] > masses[heaviest] else heaviest
        mass, masses[heaviest] = masses[heaviest], 0.0
        total -= mass
        if mass * (len(values) - pile - 1) < _PILE_RATIO * total:
            break
        below, above, reach, wanted = heaviest - 1, heaviest + 1, 0.0, min(mass, total / 2)
        beside = (masses[below] if below >= 0 else 0.0) + (masses[above] if above < len(values) else 0.0)
        if mass < _PEAK_RATIO * beside:
            continue
        while wanted > 0 and (below >= 0 or above < len(values)):
            down = values[heaviest] - values[below] if below >= 0 else np.inf
            up = values[above] - values[heaviest] if above < len(values) else np.inf
            reach, wanted = min(down, up), wanted - masses[below if down < up else above]
            below, above = below - (down < up), above + (down >= up)
        facts[PILES + 2 * pile], facts[PILES + 2 * pile + 1] = values[heaviest], reach / 2


@inner_kernel
def least_variance(facts: Floats, mean: float) -> float:
    """For a component with that mean in the number."""
    deviation = facts[FLOOR]
    for place in range(PILES, len(facts), 2):
        deviation = max(deviation, facts[place + 1] - abs(mean - facts[place]))
    return float(deviation * deviation)


def loosened(facts: Floats, factor: float) -> Floats:
    """With floors so many times lower."""
    facts = facts.copy()
    facts[..., FLOOR] /= np.where(facts[..., VALUES] > 1, factor, 1)
    facts[..., PILES + 1 :: 2] /= factor
    return facts
