"""One group's scaling from passes over its blocks, to the last bit that of `algorithms.scaling`."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dbclust.algorithms.primitives import radix_select, scaling
from dbclust.algorithms.primitives.blocks import Block
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.runtime.passes import Pass, Passes


class _Ranges(NamedTuple):
    """copy: the least positive weight, or 1 if that is less."""

    low: Floats
    high: Floats
    totals: Floats
    copy: float


def fit_scaling(scale: str) -> Passes[tuple[Floats, Floats]]:
    """Offsets and divisors, (1, features)."""
    low, high, totals, copy = yield Pass(_ranges, _merge_ranges, "scaling")
    offset, divisor = low, high - low
    if scale == "robust":
        lower, median, upper = (yield from _quartiles(low.shape[1], totals[0], copy))[:, None]
    if scale == "standard" or (scale == "robust" and ((upper == lower) & (high > low)).any()):
        unit, boost = scaling.power_of_two_above(high - low), scaling.weight_boost(totals)
        sums = yield Pass(partial(_digit_sums, low, unit, boost, 1), sum, "scaling")
        offset = low + unit * scaling.mean_of_digits(sums, totals * boost)
        sums = yield Pass(partial(_digit_sums, offset, unit, boost, 2), sum, "scaling")
        divisor = unit * np.sqrt(scaling.mean_of_digits(sums, totals * boost))
    if scale == "robust":
        offset, divisor = median, np.where(upper > lower, upper - lower, divisor)
    return offset, np.where(divisor > 0, divisor, np.inf)


def _ranges(block: Block) -> _Ranges:
    weights = block.points.weights
    copy = weights.min(initial=1, where=weights > 0)
    return _Ranges(*scaling.group_ranges(block.points), weights.sum(keepdims=True), copy)


def _merge_ranges(parts: list[_Ranges]) -> _Ranges:
    lows, highs, totals, copies = zip(*parts, strict=True)
    return _Ranges(np.min(lows, 0), np.max(highs, 0), np.sum(totals, 0), min(copies))


def _digit_sums(origin: Floats, unit: Floats, boost: Floats, power: int, block: Block) -> Ints:
    return scaling.digit_sums(block.points, origin, unit, boost, power)


def _quartiles(width: int, total: float, copy: float) -> Passes[Floats]:
    """(3, features). With the weights laid end to end, each is the mean value over a window one copy wide."""
    starts = np.arange(1, 4) / 4 * (total - copy)
    search = radix_select.start_search(width, starts)
    while search.unknown_bits:
        search = radix_select.narrow(
            search, (yield Pass(partial(_histogram, search), sum, "finding quartiles"))
        )
    values, overhang = radix_select.values_found(search), starts + copy - search.reached
    if (overhang > 0).any():
        following = yield Pass(partial(_following, values), _least, "finding quartiles")
        gaps = np.where((overhang > 0) & np.isfinite(following), following - values, 0.0)
        values = values + gaps * (overhang / copy)
    return np.ascontiguousarray(values.T)


def _histogram(search: radix_select.Search, block: Block) -> Floats:
    return radix_select.histogram(block.points, search)


def _following(values: Floats, block: Block) -> Floats:
    return radix_select.least_above(block.points, values)


def _least(parts: list[Floats]) -> Any:
    return np.min(parts, 0)
