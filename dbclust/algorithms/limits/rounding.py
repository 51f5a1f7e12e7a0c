"""From shares of points to a cluster for each whole row."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.limits.evening import Window, even_out, sizes_by_label
from dbclust.algorithms.limits.transport import Shares, transport
from dbclust.algorithms.primitives.points import Floats, Ints

_MOST_PINNINGS = 8


class Stacks(NamedTuple):
    """Distinct points, each with the total amount of the equal rows that it stands for."""

    values: Floats
    amounts: Ints


def whole_rows(
    stacks: Stacks, stack_of: Ints, amounts: Ints, centers: Floats, prices: Floats, window: Window
) -> Ints:
    """Each row's cluster. Equal rows stay together, unless parting them comes nearer to the window."""

    def miss(labels: Ints) -> int:
        return int(window.misses(sizes_by_label(labels, amounts, len(centers))).sum())

    together = _rounded(stacks, np.arange(len(stacks.values)), stacks.amounts, centers, prices, window)
    if len(stack_of) == len(together) or not miss(together[stack_of]):
        return together[stack_of]
    return min(together[stack_of], _rounded(stacks, stack_of, amounts, centers, prices, window), key=miss)


def _rounded(
    stacks: Stacks, stack_of: Ints, amounts: Ints, centers: Floats, prices: Floats, window: Window
) -> Ints:
    """A heavy row that clusters share is pinned to one, and the rest are shared anew. Trades mend what is left."""
    k, pins = len(centers), np.full(len(stacks.values), -1)
    is_heavy = (np.bincount(stack_of) == 1) & (stacks.amounts > 2 * np.median(amounts))
    loads = np.zeros(k, np.int64)
    for turn in range(_MOST_PINNINGS + 1):
        free = np.flatnonzero(pins < 0)
        lows, highs = (window.low - loads).clip(0), (window.high - loads).clip(0)
        shares = transport(stacks.values[free], stacks.amounts[free], centers, prices, lows, highs)
        shares, prices = shares._replace(points=free[shares.points]), shares.prices
        is_part = (shares.amounts > 0) & (shares.amounts < stacks.amounts[shares.points])
        parts = np.flatnonzero(is_part & is_heavy[shares.points])
        if not len(parts) or turn == _MOST_PINNINGS:
            break
        shared = np.unique(shares.points[parts])
        for point in shared[np.argsort(-stacks.amounts[shared], kind="stable")].tolist():
            own = parts[shares.points[parts] == point]
            held = sizes_by_label(shares.clusters[own], shares.amounts[own], k)
            overflow = (loads + stacks.amounts[point] - window.high).clip(0)
            squares = np.square(centers - stacks.values[point]).sum(axis=1)
            pins[point] = np.lexsort((squares, -held, overflow))[0]
            loads[pins[point]] += stacks.amounts[point]
    labels, is_free = pins[stack_of], pins[stack_of] < 0
    labels[is_free] = _dealt(shares, stack_of[is_free], amounts[is_free])
    return even_out(stacks.values[stack_of], amounts, labels, centers, prices, window)


def _dealt(shares: Shares, stack_of: Ints, amounts: Ints) -> Ints:
    """With the shares and the rows each laid end to end, a row joins the share that holds its middle."""
    by_point, by_stack = np.argsort(shares.points, kind="stable"), np.argsort(stack_of, kind="stable")
    middles = 2 * np.cumsum(amounts[by_stack]) - amounts[by_stack]
    labels = np.empty(len(amounts), np.int64)
    labels[by_stack] = shares.clusters[
        by_point[np.searchsorted(2 * shares.amounts[by_point].cumsum(), middles)]
    ]
    return labels
