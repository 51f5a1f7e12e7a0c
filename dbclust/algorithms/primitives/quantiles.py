"""Exact weighted quantiles of each feature, as passes over `Points`. NaN is a missing value.

With the weights laid end to end, a quantile is the mean value over a window one copy wide. That is how
`numpy.quantile` interpolates over the rows repeated by their weights.
"""

from functools import partial
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives import radix_select
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.sorting import value_order
from dbclust.runtime.passes import Pass, Passes

_STAGE = "finding quantiles"


def find_quantiles(levels: Floats, in_one_block: bool) -> Passes[Floats]:
    """(groups, features, levels) for rising `levels`, with NaN where a feature has no value.

    One block is sorted, and may hold many groups. The blocks of one large group take a radix selection.
    """
    if in_one_block:
        found: Floats = yield Pass(partial(_by_sorting, levels), _only_one, _STAGE)
        return found
    totals, copies = yield Pass(_weights_present, _merge_weights, _STAGE)
    starts = levels * np.maximum(totals - copies, 0)[:, None]
    search = radix_select.start_search(starts)
    while search.unknown_bits:
        search = radix_select.narrow(
            search, (yield Pass(partial(radix_select.histogram, search), sum, _STAGE))
        )
    values = np.where(totals[:, None] > 0, radix_select.values_found(search), np.nan)
    overhang = starts + copies[:, None] - search.reached
    if (overhang > 0).any():
        following = yield Pass(partial(radix_select.least_above, values), _least, _STAGE)
        gaps = np.where((overhang > 0) & np.isfinite(following), following - values, 0.0)
        values = values + gaps * (overhang / copies[:, None])
    return values[None]


def _only_one(summaries: list[Floats]) -> Floats:
    [summary] = summaries
    return summary


def _weights_present(points: Points) -> tuple[Floats, Floats]:
    """For each feature, the weight of the rows that have a value, and that of one copy: the least, or 1."""
    weights = np.where(np.isnan(points.values), 0.0, points.weights[:, None])
    return weights.sum(axis=0), weights.min(axis=0, initial=1, where=weights > 0)


def _merge_weights(parts: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    totals, copies = zip(*parts, strict=True)
    return np.sum(totals, 0), np.min(copies, 0)


def _least(parts: list[Floats]) -> Any:
    return np.min(parts, 0)


def _by_sorting(levels: Floats, points: Points) -> Floats:
    found = np.empty((points.values.shape[1], len(points.bounds) - 1, len(levels)))
    is_plain = len(points.bounds) == 2 and bool((points.weights == 1).all())

    def find(feature: int) -> None:
        column, weights = points.values[:, feature] + 0.0, points.weights
        if is_plain:
            column.sort()
        else:
            order = value_order(np.where(np.isnan(column), np.inf, column)[:, None], points.bounds)
            column, weights = column[order], weights[order]
        _read_off(column, np.where(np.isnan(column), 0.0, weights), points.bounds, levels, found[feature])

    runtime.run_each(find, range(len(found)))
    return np.ascontiguousarray(found.transpose(1, 0, 2))


@kernel
def _read_off(ordered: Floats, weights: Floats, bounds: Ints, levels: Floats, found: Floats) -> None:
    for group in range(len(bounds) - 1):
        first, last = bounds[group], bounds[group + 1]
        total, copy = 0.0, 1.0
        for row in range(first, last):
            total += weights[row]
            if weights[row] > 0:
                copy = min(copy, weights[row])
        row, reached = first, weights[first]
        for place in range(len(levels)):
            start = levels[place] * (total - copy)
            while reached <= start and row + 1 < last:
                row += 1
                reached += weights[row]
            value, following = ordered[row], row + 1
            while following < last and weights[following] == 0:
                following += 1
            if following < last and reached < start + copy:
                value += (ordered[following] - value) * ((start + copy - reached) / copy)
            found[group, place] = value if total > 0 else np.nan
