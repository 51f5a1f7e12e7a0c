"""Sums of a cutoff or Gaussian kernel over the k-d tree: the local density ρ of Rodriguez and Laio (2014)."""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from dbclust import runtime
from dbclust.algorithms.distances.metrics import COSINE, EARTH_RADIUS, EUCLIDEAN, HAVERSINE, true_distance
from dbclust.algorithms.neighbors.nearest.packets import measure_leaf
from dbclust.algorithms.neighbors.tree import (
    LEAF,
    SPAN,
    STACK_SIZE,
    KdTree,
    box_distance,
    group_at,
    lane_box_distances,
)
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.segments import places_in_group
from dbclust.algorithms.primitives.simd.emit import call_llvm
from dbclust.algorithms.primitives.simd.lanes import (
    WIDTH,
    Lanes,
    choose,
    first_lanes,
    lane,
    load,
    lowest_lane,
    spread,
    store,
)

_PACKETS = 8  # in a batch, which walks the tree together so that each leaf is fetched once for all
_BATCH = _PACKETS * WIDTH

# A Gaussian term is 2 ** -halvings. One that is 53 halvings below the largest is lost in rounding.
_LOST, _UNDERFLOW = 53.0, 1021.0

# An arc's square as a series in its chord's square, which holds to rounding up to _SHORT_CHORD.
_ARC_SERIES = tuple(2 / (m * m * math.comb(2 * m, m)) for m in range(10, 0, -1))
_SHORT_CHORD = 0.1


def densities(tree: KdTree, queries: KdTree, gaussian: bool, radii: Floats) -> Floats:
    """By position, what the tree's other points add to each query's ρ.

    radii: each group's `dc`, which is a reduced distance unless `gaussian`.
    """
    batch_counts = -((queries.start - queries.stop)[queries.roots] // _BATCH)
    batches = np.repeat(queries.start[queries.roots], batch_counts)
    batches += _BATCH * places_in_group(np.append(0, np.cumsum(batch_counts)))
    largest = int((tree.stop - tree.start)[tree.roots].max())  # a wide dc has each query meet all its group
    chunk, rho = max(1, min(16, 2**25 // (largest * (8 + tree.values.shape[1])))), np.empty(len(queries.rows))
    arguments = (tree, queries, batches, gaussian, radii, rho)
    runtime.run_chunks(_measure_batches, len(batches), *arguments, chunk=chunk, name="measuring density")
    return rho


class _Batch(NamedTuple):
    columns: Floats  # (packets, d, WIDTH)
    totals: Floats  # (packets, WIDTH)
    reach: Floats  # the same: in halvings if Gaussian, else a reduced distance; negative in an unused lane
    distances: Floats  # (SPAN, WIDTH) from one packet to one leaf
    spare: Floats
    stack: Ints  # nodes, and the mask of the packets that may reach each


@kernel
def _measure_batches(
    first: int,
    last: int,
    tree: KdTree,
    queries: KdTree,
    batches: Ints,
    gaussian: bool,
    radii: Floats,
    rho: Floats,
) -> None:
    columns = np.zeros((_PACKETS, tree.values.shape[1], WIDTH))
    totals, reach = np.empty((_PACKETS, WIDTH)), np.empty((_PACKETS, WIDTH))
    stack = np.empty((STACK_SIZE, 2), np.int64)
    batch = _Batch(columns, totals, reach, np.empty((SPAN, WIDTH)), np.empty(WIDTH), stack)
    for index in range(first, last):
        start = batches[index]
        group = group_at(queries, start)
        count, radius = min(_BATCH, queries.stop[queries.roots[group]] - start), radii[group]
        packets = (count + WIDTH - 1) // WIDTH
        for packet in range(packets):
            for feature in range(tree.values.shape[1]):
                store(columns, (packet, feature, 0), load(queries.columns, (feature, start + packet * WIDTH)))
            used = first_lanes(count - packet * WIDTH)
            store(totals, (packet, 0), spread(0.0))
            store(reach, (packet, 0), choose(used, spread(_UNDERFLOW if gaussian else radius), spread(-1.0)))
        stack[0, 0], stack[0, 1] = tree.roots[group], (1 << packets) - 1
        _walk(tree, batch, queries.values, start + count // 2, gaussian, math.log2(math.e) / radius / radius)
        for query in range(count):
            rho[start + query] = totals[query // WIDTH, query % WIDTH]


@inner_kernel
def _walk(tree: KdTree, batch: _Batch, values: Floats, guide: int, gaussian: bool, scale: float) -> None:
    """Nearest to `values[guide]` first, since a large term puts the small ones out of reach."""
    stack, size = batch.stack, 1
    while size:
        size -= 1
        node, packets, wanting = stack[size, 0], stack[size, 1], 0
        while packets:
            packet = lowest_lane(packets)
            packets &= packets - 1
            gap = lane_box_distances(tree, node, batch.columns[packet], plain_int(0))
            gap = _squared(tree.metric, gap, batch.spare) * spread(scale) if gaussian else gap
            if gap <= load(batch.reach, (packet, 0)):
                wanting |= 1 << packet
                if tree.right[node] == LEAF:
                    _add_leaf(tree, batch, packet, node, gaussian, scale)
        if wanting and tree.right[node] != LEAF:
            near, far = node + 1, tree.right[node]
            if box_distance(tree, far, values, guide) < box_distance(tree, near, values, guide):
                near, far = far, near
            stack[size, 0], stack[size, 1], stack[size + 1, 0], stack[size + 1, 1] = (
                far,
                wanting,
                near,
                wanting,
            )
            size += 2


@inner_kernel
def _add_leaf(tree: KdTree, batch: _Batch, packet: int, leaf: int, gaussian: bool, scale: float) -> None:
    total, reach, zero = load(batch.totals, (packet, 0)), load(batch.reach, (packet, 0)), spread(0.0)
    measure_leaf(tree, batch.columns[packet], plain_int(0), leaf, zero, batch.distances)
    for place in range(tree.stop[leaf] - tree.start[leaf]):
        reduced = load(batch.distances, (place, 0))
        other, weight = zero < reduced, spread(tree.weights[np.uint64(tree.start[leaf] + place)])
        if gaussian:
            halvings = _squared(tree.metric, reduced, batch.spare) * spread(scale)
            term = weight * _half_to_the(halvings)
            total = total + choose(other & (halvings <= spread(_UNDERFLOW)), term, zero)
            reach = choose(other, min(reach, halvings + spread(_LOST)), reach)
        else:
            total = total + choose(other & (reduced <= reach), weight, zero)
    store(batch.totals, (packet, 0), total)
    store(batch.reach, (packet, 0), reach)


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

    The C library's `exp` takes one number at a time, at ten times the cost. `fma` rounds once on every
    processor, where `fmuladd` would leave that to the compiler.
    """
    (x,) = arguments
    vector, integers = x.type, ir.VectorType(ir.IntType(64), WIDTH)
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
            half = call_llvm(builder, "fma", half, square, coefficient)
        halves.append(half)
    series = call_llvm(builder, "fma", halves[1], rest, halves[0])
    power = builder.shl(builder.bitcast(whole, integers), integers([52] * WIDTH))
    return builder.fmul(series, builder.bitcast(power, vector))


_half_to_the = intrinsic(lambda _, lanes: (lanes(lanes), _emit_half_to_the))
