"""The local density ρ of Rodriguez and Laio (2014), and the default for its radius `dc`."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from dbclust import runtime
from dbclust.algorithms.jit import inner_kernel, kernel
from dbclust.algorithms.metrics import (
    COSINE,
    EARTH_RADIUS,
    EUCLIDEAN,
    HAVERSINE,
    accumulate,
    reduced_distance,
    true_distance,
)
from dbclust.algorithms.neighbors.lanes import (
    WIDTH,
    Lanes,
    choose,
    count_lanes,
    first_lanes,
    lane,
    load,
    spread,
    store,
)
from dbclust.algorithms.neighbors.packets import push_children
from dbclust.algorithms.neighbors.tree import LEAF, SPAN, STACK_SIZE, Tree, group_at
from dbclust.algorithms.points import Floats, Points

DEFAULT_SHARE = 0.02
MOST_NEIGHBORS = 500  # distinct ones, under the default share

_FEWEST_PAIRS, _MOST_PAIRS, _PAIRS_WITHIN = 1 << 19, 1 << 23, 4000
_GOLDEN = (math.sqrt(5) - 1) / 2

# A Gaussian term is 2 ** -halvings. One that is 53 halvings below the largest is lost in rounding.
_LOST, _UNDERFLOW = 53.0, 1021.0

# An arc's square as a series in its chord's square, which holds to rounding up to _SHORT_CHORD.
_ARC_SERIES = tuple(2 / (m * m * math.comb(2 * m, m)) for m in range(10, 0, -1))
_SHORT_CHORD = 0.1


def default_radius(points: Points, share: float | None) -> float:
    """The distance within which `share` of one group's pairs of rows lie. Large groups give a sample."""
    count, width = points.values.shape
    if count < 2:
        return 1.0
    share = share or min(DEFAULT_SHARE, MOST_NEIGHBORS / count)
    pairs = min(max(_PAIRS_WITHIN / share, _FEWEST_PAIRS), _MOST_PAIRS)
    reduced, weights = np.empty((2, count, min(count - 1, math.ceil(pairs / count))))
    chunk = max(1, 2**21 // (reduced.shape[1] * (width + 6)))
    runtime.run_chunks(_measure_pairs, count, points, reduced, weights, chunk=chunk, name="choosing dc")

    # Copies are neighbours too, unless they alone would fill the share and leave no radius.
    apart = float(points.weights @ (points.weights.sum() - points.weights))
    together = float(points.weights @ np.maximum(points.weights - 1, 0))
    if share * (apart + together) > together:
        share -= (1 - share) * together / apart
    radius = true_distance(points.metric, _quantile(reduced.ravel(), weights.ravel(), share))
    return max(radius, 1e-150)


@kernel(_nrt=False)
def _measure_pairs(start: int, stop: int, points: Points, reduced: Floats, weights: Floats) -> None:
    """Pair each point with one from each equal stretch of the others: with all, if there is room."""
    count, partners = reduced.shape
    stretch = (count - 1) / partners
    for i in range(start, stop):
        for partner in range(partners):
            turns = (i * partners + partner) * _GOLDEN
            offset = min(int(partner * stretch + (turns - int(turns)) * stretch), count - 2)
            j = i + 1 + offset
            j -= count if j >= count else 0
            reduced[i, partner] = reduced_distance(points.metric, points.values, i, points.values, j)
            weights[i, partner] = points.weights[i] * points.weights[j]


def _quantile(values: Floats, weights: Floats, share: float) -> float:
    """The least value at or below which lies `share` of the weight. Only the small values are sorted."""
    wanted, place = share * weights.sum(), math.ceil(1.5 * share * len(values))
    while place < len(values):
        small = np.flatnonzero(values <= np.partition(values, place)[place])
        if weights[small].sum() >= wanted:
            values, weights = values[small], weights[small]
            break
        place *= 4
    order = np.argsort(values, kind="stable")
    place = int(np.searchsorted(np.cumsum(weights[order]), wanted))
    return float(values[order[min(place, len(order) - 1)]])


@kernel
def add_densities(
    first: int,
    last: int,
    tree: Tree,
    queries: Tree,
    gaussian: bool,
    radii: Floats,
    rho: Floats,
) -> None:
    """For the queries in a run of leaves, add what the tree's other points contribute to `rho`.

    radii: each group's `dc`, which is a reduced distance unless `gaussian`.
    """
    stack, gaps, spare = np.empty(STACK_SIZE, np.int64), np.empty((STACK_SIZE, WIDTH)), np.empty(WIDTH)
    distances = np.empty((SPAN, WIDTH))
    metric, columns, zero = tree.metric, queries.columns, spread(0.0)
    for index in range(first, last):
        leaf = queries.leaves[index]
        group = group_at(queries, queries.start[leaf])
        radius = radii[group]
        scale = spread(math.log2(math.e) / radius / radius)
        for packet in range(queries.start[leaf], queries.stop[leaf], WIDTH):
            used = first_lanes(queries.stop[leaf] - packet)
            total, reach = zero, spread(_UNDERFLOW if gaussian else radius)
            stack[0], size = tree.roots[group], 1
            store(gaps, (0, 0), zero)
            while size:
                size -= 1
                node, gap = stack[size], load(gaps, (size, 0))
                wanted = used & ((_squared(metric, gap, spare) * scale if gaussian else gap) <= reach)
                if not wanted:
                    continue
                if tree.right[node] != LEAF:
                    push_children(tree, columns, packet, wanted, stack, gaps, size)
                    size += 2
                    continue
                for start in range(tree.start[node], tree.stop[node], SPAN):
                    count = min(SPAN, tree.stop[node] - start)
                    _measure_span(tree, columns, packet, start, count, distances)
                    for place in range(count):
                        reduced = load(distances, (place, 0))
                        other, weight = zero < reduced, spread(tree.weights[np.uint64(start + place)])
                        if gaussian:
                            halvings = _squared(metric, reduced, spare) * scale
                            term = weight * _half_to_the(halvings)
                            total = total + choose(other & (halvings <= spread(_UNDERFLOW)), term, zero)
                            reach = choose(other, min(reach, halvings + spread(_LOST)), reach)
                        else:
                            total = total + choose(other & (reduced <= reach), weight, zero)
            for query in range(count_lanes(used)):
                rho[packet + query] += lane(total, query)


@inner_kernel
def _measure_span(tree: Tree, columns: Floats, packet: int, start: int, count: int, out: Floats) -> None:
    """`lane_distances` to four points at a time, since each sum must wait for its own last term."""
    metric, values, last = tree.metric, tree.values, start + count - 1
    for place in range(0, count, 4):
        i, j = np.uint64(start + place), np.uint64(min(start + place + 1, last))
        k, m = np.uint64(min(start + place + 2, last)), np.uint64(min(start + place + 3, last))
        a = b = c = d = spread(0.0)
        for feature in range(values.shape[1]):
            queries = load(columns, (feature, packet))
            a = accumulate(metric, a, queries - spread(values[i, feature]))
            b = accumulate(metric, b, queries - spread(values[j, feature]))
            c = accumulate(metric, c, queries - spread(values[k, feature]))
            d = accumulate(metric, d, queries - spread(values[m, feature]))
        store(out, (place, 0), a)
        store(out, (place + 1, 0), b)
        store(out, (place + 2, 0), c)
        store(out, (place + 3, 0), d)


@inner_kernel
def _squared(metric: int, reduced: Lanes, spare: Floats) -> Lanes:
    """The squares of the true distances."""
    if metric == EUCLIDEAN:
        return reduced
    if metric != HAVERSINE:
        return reduced * reduced * spread(0.25 if metric == COSINE else 1.0)
    if spread(_SHORT_CHORD) < reduced:
        for query in range(WIDTH):
            spare[query] = true_distance(metric, lane(reduced, query)) ** 2
        return load(spare, 0)
    series = spread(0.0)
    for coefficient in _ARC_SERIES:
        series = (series + spread(coefficient)) * reduced
    return series * spread(EARTH_RADIUS**2)


def _emit_half_to_the(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
    """2 ** -x for x from 0 to _UNDERFLOW: the whole part goes into the exponent's bits, the rest is a series.

    The C library's `exp` takes one number at a time, at ten times the cost.
    """
    (x,) = arguments
    vector, integers = x.type, ir.VectorType(ir.IntType(64), WIDTH)
    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{WIDTH}f64"
    )
    rounder = vector(
        [2.0**52 + 1023] * WIDTH
    )  # adding it rounds, and leaves a biased exponent in the low bits
    whole = builder.fsub(rounder, x)
    rest = builder.fsub(builder.fsub(rounder, whole), x)
    # The even and odd terms are summed apart, so that neither waits for the other.
    square, halves = builder.fmul(rest, rest), []
    for degree in (12, 11):
        half, *coefficients = (
            vector([math.log(2) ** m / math.factorial(m)] * WIDTH) for m in range(degree, -1, -2)
        )
        for coefficient in coefficients:
            half = builder.call(multiply_add, [half, square, coefficient])
        halves.append(half)
    series = builder.call(multiply_add, [halves[1], rest, halves[0]])
    power = builder.shl(builder.bitcast(whole, integers), integers([52] * WIDTH))
    return builder.fmul(series, builder.bitcast(power, vector))


_half_to_the = intrinsic(lambda _, lanes: (lanes(lanes), _emit_half_to_the))
