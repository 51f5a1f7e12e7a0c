"""A monotone curve that tames a feature's long tail, chosen from the feature's quantiles.

The curve is a shifted logarithm, or a straight line. A skewed histogram alone does not call for a logarithm: so do
clusters of unequal size, and a logarithm would stretch the lowest and squeeze the others together. The curve that wins
is the one under which the values are likeliest as one, two or three normal groups of equal spread. Far outside the
bulk it turns logarithmic in any case, so that a stray value cannot take all the variance.

It moves and stretches with the feature, so it does not depend on the units.
"""

import math

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats

LEVELS = np.arange(1, 33) / 33

# A curve's parameters. Its bend is 0 for a line. Past a fence, it grows with the logarithm of the excess in units.
ORIGIN, BEND, LOW_FENCE, HIGH_FENCE, FENCE_UNIT = range(5)
STRAIGHT = np.array([0.0, 0.0, 0.0, 0.0, 0.0])

_BENDS = (3.0, 9.0, 27.0, 81.0, 243.0, 729.0)  # over the bulk's span
_FEWEST_VALUES = 6
_MOST_GROUPS = 3
_SHORTEST_RUN = 4
_LEAST_GAIN = 0.1  # in log-likelihood a value
_FENCE_SPANS = 0.75  # puts the fences of a normal at 4.7 σ
_UNITS_A_SPAN = 8.0


def choose_curves(quantiles: Floats) -> Floats:
    """From (..., LEVELS) to (..., parameters)."""
    rows = np.ascontiguousarray(quantiles.reshape(-1, len(LEVELS)))
    curves = np.zeros((len(rows), len(STRAIGHT)))
    runtime.run_chunks(_choose, len(rows), rows, curves, chunk=512, name="taming tails")
    return curves.reshape(*quantiles.shape[:-1], -1)


@kernel
def _choose(start: int, stop: int, quantiles: Floats, curves: Floats) -> None:
    distinct, work = np.empty(quantiles.shape[1]), np.empty((5, quantiles.shape[1] + 1))
    for row in range(start, stop):
        low, middle, high = quantiles[row, 0], quantiles[row, len(distinct) // 2], quantiles[row, -1]
        if not high - low > 1e-12 * max(abs(low), abs(high), 1e-280):
            continue
        # A repeated value counts once, or the likelihood would grow without end as the curve bends around it.
        count = 0
        for value in quantiles[row]:
            if count == 0 or value > distinct[count - 1]:
                distinct[count] = value
                count += 1
        if count < _FEWEST_VALUES:
            continue
        values, span, curve = distinct[:count], high - low, curves[row]
        best = _likelihood(values, middle, 0.0, work) + _LEAST_GAIN
        origin = low if high - middle > middle - low else high
        for bend in _BENDS:
            likelihood = _likelihood(values, origin, bend / span, work)
            if likelihood > best:
                best, curve[ORIGIN], curve[BEND] = likelihood, origin, bend / span
        low, high = _bent(low, curve[ORIGIN], curve[BEND]), _bent(high, curve[ORIGIN], curve[BEND])
        curve[LOW_FENCE] = low - _FENCE_SPANS * (high - low)
        curve[HIGH_FENCE] = high + _FENCE_SPANS * (high - low)
        curve[FENCE_UNIT] = (high - low) / _UNITS_A_SPAN


@kernel(_nrt=False)
def _likelihood(values: Floats, origin: float, bend: float, work: Floats) -> float:
    """The mean log-likelihood, up to a constant, of sorted values cut into the best few runs along that curve."""
    count, sums, squares, errors, entropies = len(values), work[0], work[1], work[2], work[3]
    bent, span = work[4], values[-1] - values[0]
    sums[0] = squares[0] = 0.0
    for place in range(count):
        bent[place] = _bent(values[place] - origin, 0.0, bend) / span
        sums[place + 1], squares[place + 1] = sums[place] + bent[place], squares[place] + bent[place] ** 2
    # The slopes between the values, since that at the origin itself can be made as steep as one likes.
    log_slope = 0.0
    for place in range(1, count):
        log_slope += math.log((bent[place] - bent[place - 1]) * span / (values[place] - values[place - 1]))
    log_slope /= count - 1

    best = -np.inf
    for runs in range(1, min(_MOST_GROUPS, count // _FEWEST_VALUES) + 1):
        for end in range(count, runs * _SHORTEST_RUN - 1, -1):  # Fisher's programme, in place
            least, cut = np.inf, 0
            for begin in range((runs - 1) * _SHORTEST_RUN, end - _SHORTEST_RUN + 1 if runs > 1 else 1):
                error = squares[end] - squares[begin] - (sums[end] - sums[begin]) ** 2 / (end - begin)
                error += errors[begin] if begin else 0.0
                if error < least:
                    least, cut = error, begin
            share = (end - cut) / count
            errors[end], entropies[end] = least, (entropies[cut] if cut else 0.0) - share * math.log(share)
        best = max(best, log_slope - entropies[count] - math.log(max(errors[count], 1e-12)) / 2)
    return best


@inner_kernel
def _bent(value: float, origin: float, bend: float) -> float:
    offset = value - origin
    return math.copysign(math.log1p(abs(offset) * bend) / bend, offset) if bend else offset


@kernel
def tame(values: Floats, curves: Floats) -> Floats:
    """`curves` are (rows, features, parameters), or have one row for all."""
    tamed = np.empty(values.shape)
    for row in range(len(values)):
        own = min(row, len(curves) - 1)
        for feature in range(values.shape[1]):
            value = _bent(values[row, feature], curves[own, feature, ORIGIN], curves[own, feature, BEND])
            fence = min(max(value, curves[own, feature, LOW_FENCE]), curves[own, feature, HIGH_FENCE])
            if value != fence and curves[own, feature, FENCE_UNIT] > 0:
                value = fence + _bent(value, fence, 1 / curves[own, feature, FENCE_UNIT])
            tamed[row, feature] = value
    return tamed


def untame(tamed: Floats, curves: Floats) -> Floats:
    """The inverse of `tame`."""
    origins, bends, low, high, units = np.moveaxis(curves, -1, 0)
    fences = np.where(units > 0, np.clip(tamed, low, high), tamed)
    values: Floats = origins + _unbent(
        fences + _unbent(tamed - fences, 1 / np.where(units > 0, units, 1)), bends
    )
    return values


def _unbent(offsets: Floats, bends: Floats) -> Floats:
    grown = np.vectorize(math.expm1, otypes=[float])(
        np.minimum(np.abs(offsets) * bends, 700)
    )  # as on any processor
    return np.where(bends > 0, np.copysign(grown / np.where(bends > 0, bends, 1), offsets), offsets)
