"""The cheapest way to share points among centres whose sizes are bounded: a transportation problem.

Each cluster has a price, and a point lies where its squared distance plus the price is least. From any prices,
successive shortest paths (Ahuja, Magnanti and Orlin, 1993, chapter 9) then mend the sizes. The paths run over the k
clusters and a sink. The edge from one cluster to another is the member that moves most cheaply, and only the first
few of those are kept, so there is no array of points by clusters.
"""

import math
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Flags, Floats, Ints
from dbclust.algorithms.primitives.segments import rows_per_task

_NONE = -1
_PATHS_A_CALL = 2048


class Shares(NamedTuple):
    """How much of which point each cluster has. Few points are in more than one, and some amounts are 0."""

    points: Ints
    clusters: Ints
    amounts: Ints
    prices: Floats


class _Pieces(NamedTuple):
    """The shares so far, linked by point and by cluster. A point's first piece has the point's number."""

    point: Ints
    cluster: Ints
    amount: Ints
    sibling: Ints
    next_member: Ints


class _Queues(NamedTuple):
    """For two clusters, the pieces that move most cheaply from the first to the second, cheapest first.

    A piece that is not listed costs at least the cutoff. That is minus infinity until the queue is first filled.
    """

    pieces: Ints
    costs: Floats
    lengths: Ints
    cutoffs: Floats


class _Network(NamedTuple):
    """The last node is the sink. A quota is what a cluster passes to it, and the excess what a node has left over."""

    lows: Ints
    highs: Ints
    quotas: Ints
    excess: Ints
    prices: Floats
    first_member: Ints


class _Paths(NamedTuple):
    lengths: Floats
    is_settled: Flags
    before: Ints
    by_piece: Ints


def transport(
    values: Floats, amounts: Ints, centers: Floats, prices: Floats, lows: Ints, highs: Ints
) -> Shares:
    """The optimum, if the bounds can be met. It is quick from good `prices`, and on points in random order."""
    count, k, by_feature = len(values), len(centers), np.ascontiguousarray(centers.T)
    pieces = _Pieces(*np.full((5, count + count // 8 + 4 * k), _NONE))
    pieces.point[:count], pieces.amount[:count] = np.arange(count), amounts

    def place(start: int, stop: int) -> None:
        _place(start, stop, values, by_feature, prices, np.empty(k), pieces.cluster)

    runtime.run_chunks(place, count, chunk=rows_per_task(centers.size), name="assigning")
    sizes, first_member = np.zeros(k, np.int64), np.full(k, _NONE)
    _link(pieces, count, first_member, sizes)
    quotas = np.where(prices > 0, highs, np.where(prices < 0, lows, sizes.clip(lows, highs)))
    excess = np.append(sizes - quotas, quotas.sum() - sizes.sum())
    network = _Network(lows, highs, quotas, excess, np.append(prices, 0.0), first_member)
    shape = (k, k, 3 + math.isqrt(count // k) // 4 + min(count // k // 400, 256))
    queues = _Queues(
        np.empty(shape, np.int64), np.empty(shape), np.zeros((k, k), np.int64), np.full((k, k), -np.inf)
    )
    paths = _Paths(np.empty(k + 1), np.empty(k + 1, np.bool_), *np.empty((2, k + 1), np.int64))
    used, is_done = count, False
    while not is_done:
        runtime.checkpoint()
        if used + k > len(pieces.point):
            pieces = _Pieces._make(np.append(own, np.full(used // 2 + k, _NONE)) for own in pieces)
        used, is_done = _mend(values, by_feature, pieces, used, queues, network, paths, np.empty(k))
    found = network.prices[:k] - network.prices[k]
    return Shares(pieces.point[:used], pieces.cluster[:used], pieces.amount[:used], found)


@inner_kernel
def _measure(values: Floats, point: int, by_feature: Floats, first: int, last: int, squares: Floats) -> None:
    for cluster in range(np.uint64(first), np.uint64(last)):
        squares[cluster] = 0.0
    for feature in range(values.shape[1]):
        value = values[point, feature]
        for cluster in range(np.uint64(first), np.uint64(last)):
            difference = value - by_feature[feature, cluster]
            squares[cluster] += difference * difference


@kernel(_nrt=False)
def _place(
    start: int, stop: int, values: Floats, by_feature: Floats, prices: Floats, squares: Floats, clusters: Ints
) -> None:
    for point in range(start, stop):
        _measure(values, point, by_feature, plain_int(0), len(prices), squares)
        best, least = 0, np.inf
        for cluster in range(len(prices)):
            cost = squares[cluster] + prices[cluster]
            best, least = (cluster, cost) if cost < least else (best, least)
        clusters[point] = best


@kernel(_nrt=False)
def _link(pieces: _Pieces, count: int, first_member: Ints, sizes: Ints) -> None:
    for piece in range(count):
        cluster = pieces.cluster[piece]
        pieces.next_member[piece], first_member[cluster] = first_member[cluster], piece
        sizes[cluster] += pieces.amount[piece]


@kernel(_nrt=False)
def _enqueue(
    values: Floats, by_feature: Floats, pieces: _Pieces, queues: _Queues, squares: Floats,
    piece: int, end: int, first: int, last: int,
) -> None:  # fmt: skip
    """Offer a cluster's members, from `piece` to before `end`, to the clusters from `first` to before `last`."""
    own, room = pieces.cluster[piece], queues.costs.shape[2]
    while piece != end:
        if pieces.amount[piece] > 0:
            _measure(values, pieces.point[piece], by_feature, first, last, squares)
            if not first <= own < last:
                _measure(values, pieces.point[piece], by_feature, own, own + 1, squares)
            here, cutoffs = squares[own], queues.cutoffs[own]
            for other in range(np.uint64(first), np.uint64(last)):
                cost = squares[other] - here
                if cost < cutoffs[other]:
                    costs, listed = queues.costs[own, other], queues.pieces[own, other]
                    place = min(queues.lengths[own, other], room - 1)
                    queues.lengths[own, other] = place + 1
                    while place > 0 and costs[place - 1] > cost:
                        costs[place], listed[place] = costs[place - 1], listed[place - 1]
                        place -= 1
                    costs[place], listed[place] = cost, piece
                    if queues.lengths[own, other] == room:
                        cutoffs[other] = costs[room - 1]
        piece = pieces.next_member[piece]


@inner_kernel
def _drop_spent(pieces: _Pieces, queues: _Queues, own: int, other: int) -> None:
    while queues.lengths[own, other] and pieces.amount[queues.pieces[own, other, 0]] == 0:
        queues.lengths[own, other] -= 1
        for place in range(queues.lengths[own, other]):
            queues.costs[own, other, place] = queues.costs[own, other, place + 1]
            queues.pieces[own, other, place] = queues.pieces[own, other, place + 1]


@kernel(_nrt=False)
def _shortest_path(
    values: Floats, by_feature: Floats, pieces: _Pieces, queues: _Queues, network: _Network, paths: _Paths,
    squares: Floats, node: int,
) -> int:  # fmt: skip
    """Dijkstra's search from `node` to the nearest one that is short. Prices then rise so that the path is free."""
    sink, prices = len(squares), network.prices
    for other in range(sink + 1):
        paths.lengths[other], paths.is_settled[other], paths.before[other] = np.inf, False, _NONE
    paths.lengths[node] = 0.0
    while node != _NONE and network.excess[node] >= 0:
        paths.is_settled[node] = True
        nearest, least = _NONE, np.inf
        for other in range(sink + 1):
            if paths.is_settled[other]:
                continue
            cost, piece = np.inf, _NONE
            if node == sink:
                cost = 0.0 if network.quotas[other] > network.lows[other] else np.inf
            elif other == sink:
                cost = 0.0 if network.quotas[node] < network.highs[node] else np.inf
            elif network.first_member[node] != _NONE:
                _drop_spent(pieces, queues, node, other)
                if queues.lengths[node, other] == 0 and queues.cutoffs[node, other] < np.inf:
                    is_new = queues.cutoffs[node, other] == -np.inf
                    first, last = (0, sink) if is_new else (other, other + 1)
                    for target in range(first, last):
                        queues.cutoffs[node, target] = -np.inf if target == node else np.inf
                    member, end = network.first_member[node], plain_int(_NONE)
                    _enqueue(values, by_feature, pieces, queues, squares, member, end, first, last)
                if queues.lengths[node, other]:
                    cost, piece = queues.costs[node, other, 0], queues.pieces[node, other, 0]
            length = paths.lengths[node] + max(0.0, cost + prices[other] - prices[node])
            if length < paths.lengths[other]:
                paths.lengths[other], paths.before[other], paths.by_piece[other] = length, node, piece
            if paths.lengths[other] < least:
                nearest, least = other, paths.lengths[other]
        node = nearest
    for other in range(sink + 1 if node != _NONE else 0):
        if paths.is_settled[other]:
            prices[other] += paths.lengths[node] - paths.lengths[other]
    return node


@kernel(_nrt=False)
def _mend(
    values: Floats, by_feature: Floats, pieces: _Pieces, used: int, queues: _Queues, network: _Network,
    paths: _Paths, squares: Floats,
) -> tuple[int, bool]:  # fmt: skip
    """Send excess along some shortest paths. Gives the count of pieces, and whether no path is left."""
    sink, excess = len(squares), network.excess
    for _ in range(_PATHS_A_CALL):
        if used + sink > len(pieces.point):
            break
        source = plain_int(0)
        for node in range(sink + 1):
            source = node if excess[node] > excess[source] else source
        if excess[source] == 0:
            return used, True
        end = _shortest_path(values, by_feature, pieces, queues, network, paths, squares, source)
        if end == _NONE:
            return used, True
        amount, node = min(excess[source], -excess[end]), end
        while node != source:
            before = paths.before[node]
            if before == sink:
                amount = min(amount, network.quotas[node] - network.lows[node])
            elif node == sink:
                amount = min(amount, network.highs[before] - network.quotas[before])
            else:
                amount = min(amount, pieces.amount[paths.by_piece[node]])
            node = before
        excess[source] -= amount
        excess[end] += amount
        node = end
        while node != source:
            before = paths.before[node]
            if before == sink:
                network.quotas[node] -= amount
            elif node == sink:
                network.quotas[before] += amount
            else:
                pieces.amount[paths.by_piece[node]] -= amount
                piece = point = pieces.point[paths.by_piece[node]]
                while piece != _NONE and pieces.cluster[piece] != node:
                    piece = pieces.sibling[piece]
                if piece == _NONE:
                    piece, used = used, used + 1
                    pieces.point[piece], pieces.cluster[piece], pieces.amount[piece] = point, node, 0
                    pieces.sibling[piece], pieces.sibling[point] = pieces.sibling[point], piece
                    pieces.next_member[piece], network.first_member[node] = network.first_member[node], piece
                pieces.amount[piece] += amount
                if pieces.amount[piece] == amount:
                    after = pieces.next_member[piece]
                    _enqueue(values, by_feature, pieces, queues, squares, piece, after, plain_int(0), sink)
            node = before
    return used, False
