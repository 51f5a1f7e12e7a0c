"""Bringing sizes within their bounds by moving and swapping whole rows, those nearest a border first.

This is bin packing, so it is a search that may fail. Callers check the sizes.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.points import Floats, Ints

_OFFERS = 12  # the rows that one cluster offers another
_RESERVE = 48  # those that it may come to offer
_NEIGHBORS = 10
_LONGEST_SEARCH = 32
_SWEEPS = 40
_CHUNK = 1 << 13
_NO_ROW = -1


class Window(NamedTuple):
    """The least and the greatest size, in whole units of weight."""

    low: int
    high: int

    def misses(self, sizes: Ints) -> Ints:
        return np.maximum(0, np.maximum(self.low - sizes, sizes - self.high))


class _Trade(NamedTuple):
    """`giver` hands `taker` one row and gets one back. Either may be _NO_ROW."""

    giver: int
    taker: int
    given: int
    returned: int


def sizes_by_label(labels: Ints, amounts: Ints, k: int) -> Ints:
    return np.bincount(labels, amounts, k).astype(np.int64)


def even_out(
    values: Floats, amounts: Ints, labels: Ints, centers: Floats, prices: Floats, window: Window
) -> Ints:
    if not window.misses(sizes_by_label(labels, amounts, len(centers))).any():
        return labels
    market = _Market(values, amounts, labels, centers, prices, window)
    for _ in range(_SWEEPS):
        has_traded = False
        for cluster in np.argsort(-window.misses(market.sizes), kind="stable").tolist():
            runtime.checkpoint()
            if window.misses(market.sizes)[cluster]:
                trades = market.chain_from(cluster) or market.best_trade(cluster)
                market.make(trades)
                has_traded |= bool(trades)
        if not has_traded:
            break
    return market.labels


class _Market:
    """`offers[a, b]` are the rows of a that lie nearest to b, after _NO_ROW. `costs` say how far beyond the border."""

    def __init__(
        self, values: Floats, amounts: Ints, labels: Ints, centers: Floats, prices: Floats, window: Window
    ) -> None:
        k = len(centers)
        self.values, self.centers, self.prices, self.window = values, centers, prices, window
        self.amounts, self.labels = np.append(amounts, 0), labels.copy()
        self.sizes = sizes_by_label(labels, amounts, k)
        self.offers, self.costs = np.full((k, k, _OFFERS + 1), _NO_ROW), np.zeros((k, k, _OFFERS + 1))
        self.movable = [self._near_borders(cluster) for cluster in range(k)]
        for cluster in range(k):
            self._make_offers(cluster)

    def _moving_costs(self, cluster: int, rows: Ints) -> Floats:
        costs = np.repeat(self.prices[:, None], len(rows), axis=1)
        for column, of_centers in zip(self.values[rows].T, self.centers.T, strict=True):
            costs += np.square(column - of_centers[:, None])
        beyond: Floats = costs - costs[cluster]
        return beyond

    def _near_borders(self, cluster: int) -> Ints:
        members = np.flatnonzero(self.labels == cluster)
        kept = members[:_RESERVE]
        for first in range(_RESERVE, len(members), _CHUNK):
            runtime.checkpoint()
            rows = np.append(kept, members[first : first + _CHUNK])
            costs = np.delete(self._moving_costs(cluster, rows), cluster, axis=0)
            cutoffs = np.partition(costs, _RESERVE, axis=1)[:, _RESERVE, None]
            is_near = costs <= cutoffs
            kept = rows[(is_near & ((costs < cutoffs) | (is_near.cumsum(axis=1) <= _RESERVE))).any(axis=0)]
        return kept

    def _make_offers(self, cluster: int) -> None:
        rows = self.movable[cluster]
        costs = self._moving_costs(cluster, rows)
        order = np.argsort(costs, axis=1, kind="stable")[:, :_OFFERS]
        listed = slice(1, 1 + order.shape[1])
        self.offers[cluster], self.costs[cluster, :, 1:] = _NO_ROW, np.inf
        self.offers[cluster, :, listed] = rows[order]
        self.costs[cluster, :, listed] = np.take_along_axis(costs, order, axis=1).clip(0)
        self.costs[cluster, cluster] = np.inf

    def _trades(self, cluster: int, others: Ints) -> tuple[Ints, Floats]:
        """What the cluster sheds by each trade with each of the others, and the cost."""
        out, back = self.amounts[self.offers[cluster, others]], self.amounts[self.offers[others, cluster]]
        costs = self.costs[cluster, others][:, :, None] + self.costs[others, cluster][:, None, :]
        return out[:, :, None] - back[:, None, :], costs

    def _trade(self, cluster: int, other: int, place: int) -> _Trade:
        given, returned = divmod(place, _OFFERS + 1)
        return _Trade(
            cluster, other, self.offers[cluster, other, given], self.offers[other, cluster, returned]
        )

    def chain_from(self, start: int) -> list[_Trade]:
        """A cheap chain of neighbours, each trading its way into the window, whose last then misses by less."""
        misses, lengths = self.window.misses(self.sizes), np.full(len(self.sizes), np.inf)
        loads, mended, is_open = self.sizes.copy(), misses.copy(), np.ones(len(lengths), np.bool_)
        chains: dict[int, list[_Trade]] = {start: []}
        lengths[start] = 0
        for _ in range(_LONGEST_SEARCH):
            waiting = np.where(is_open, lengths, np.inf)
            if np.isinf(waiting[cluster := int(waiting.argmin())]):
                break
            if self.window.misses(loads)[cluster] < mended[cluster]:
                return chains[cluster]
            is_open[cluster] = False
            borders = np.minimum(self.costs[cluster, :, 1], self.costs[:, cluster, 1])
            others = np.argsort(borders, kind="stable")[:_NEIGHBORS]
            others = others[is_open[others]]
            shed, costs = self._trades(cluster, others)
            costs[self.window.misses(loads[cluster] - shed) > 0] = np.inf
            if chains[cluster] and (gone := chains[cluster][-1].returned) != _NO_ROW:
                costs[self.offers[cluster, others] == gone] = np.inf
            for other, own_shed, own_costs in zip(others.tolist(), shed, costs, strict=True):
                place = int(own_costs.argmin())
                if (length := lengths[cluster] + own_costs.flat[place]) < lengths[other]:
                    lengths[other], loads[other] = length, self.sizes[other] + own_shed.flat[place]
                    mended[other] = mended[cluster] + misses[other]
                    chains[other] = [*chains[cluster], self._trade(cluster, other, place)]
        return []

    def best_trade(self, cluster: int) -> list[_Trade]:
        """The one that lowers the squared misses most for its cost, if any does."""
        shed, costs = self._trades(cluster, np.arange(len(self.sizes)))
        own, others = self.sizes[cluster : cluster + 1], self.sizes[:, None, None]

        def squared(sizes: Ints) -> Floats:
            return np.square(self.window.misses(sizes).astype(np.float64))

        gains = (squared(own) + squared(others)) - (squared(own - shed) + squared(others + shed))
        helps = np.flatnonzero((gains > 0) & np.isfinite(costs))
        if not len(helps):
            return []
        best = helps[np.lexsort((-gains.flat[helps], costs.flat[helps] / gains.flat[helps]))[0]]
        return [self._trade(cluster, *divmod(int(best), shed[0].size))]

    def make(self, trades: list[_Trade]) -> None:
        for giver, taker, given, returned in trades:
            for row, old, new in ((given, giver, taker), (returned, taker, giver)):
                if row != _NO_ROW:
                    self.labels[row] = new
                    self.sizes[old] -= self.amounts[row]
                    self.sizes[new] += self.amounts[row]
                    self.movable[old] = self.movable[old][self.movable[old] != row]
                    self.movable[new] = np.append(self.movable[new], row)
        for cluster in {cluster for trade in trades for cluster in trade[:2]}:
            self._make_offers(cluster)
