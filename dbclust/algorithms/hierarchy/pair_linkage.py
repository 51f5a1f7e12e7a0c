"""Linkages that need every pair, by nearest-neighbour chains (Murtagh 1983) over rows made on demand.

A point gets its row of distances when the chain first reaches it, and two rows merge by the formula of Lance and
Williams (1967). The chain works on one neighbourhood at a time, so few rows exist at once. O(n²) time.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.hierarchy.distance_rows import (
    SMALL,
    Distances,
    first_least,
    make_true,
    reduced_row,
    small_sets_a_call,
)
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.merge_tree import Edges
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.simd.lanes import WIDTH

_LINKAGES = ("complete", "average", "ward")
_COMPLETE, _AVERAGE, _WARD = range(3)
_NONE = -1
_LIVE, _DEPTH, _STRIDE, _SLOTS, _FREE = range(5)
_KEPT_LINKS = 32  # a lone point further down the chain gives up its row, which is cheap to make again
_WORK_A_CALL = 1 << 27


class _DistanceRows(NamedTuple):
    """A cluster is named by its first point. The live ones fill the first columns, in no order."""

    distances: Distances  # between the clusters' first points
    names: Floats  # the cluster in each column: the first row of `distances.columns`
    column: Ints  # by cluster
    weights: Floats  # by column
    is_lone: Ints  # by cluster
    slot: Ints  # by cluster: its row, or _NONE
    owner: Ints  # by slot: its cluster, or _NONE
    free: Ints  # slots to use again
    cells: Floats  # the rows, one after another
    chain: Ints  # it starts from cluster 0, whose name outlives every merge
    counts: Ints  # live clusters, links in the chain, cells a row, slots ever used, free slots
    linkage: int


def _memory_needed(count: int) -> int:
    """In the worst case. Only the cells in use are touched, and so take memory.

    Apart from the chain's last links, each row of distances comes from a merge, which also removes a column. So at
    most n²/4 cells are in use. The room above that keeps repacking rare.
    """
    return 8 * (3 * count * count // 10 + (_KEPT_LINKS + 2 + WIDTH) * (count + WIDTH))


def pair_edges(points: Points, linkage: str) -> Edges:
    """In the order found: no edge is lower than those that made its two clusters.

    The heights are true distances for average linkage, which adds them, and reduced ones otherwise.
    """
    count, width = points.values.shape
    runtime.require_memory(
        _memory_needed(count),
        f"{linkage} linkage of {count:,} distinct rows",
        "use linkage := 'single', which needs no distance matrix"
        if linkage == "ward"
        else "use linkage := 'ward' or 'single', which need no distance matrix",
    )
    cells, edges = np.empty(_memory_needed(count) // 8), Edges.empty(count - 1)
    matrix = _lone_points(Distances.of(points), points.weights, cells, _LINKAGES.index(linkage))
    with runtime.stage("merging", count * count - 1) as advance:
        while (live := int(matrix.counts[_LIVE])) > 1:
            _follow_chain(matrix, edges, max(1, _WORK_A_CALL // (live * (width + 8))))
            advance(live * live - int(matrix.counts[_LIVE]) ** 2)
    return edges


def small_pair_edges(points: Points, linkage: str) -> Edges:
    """`pair_edges` for every group, where none has more than SMALL points."""
    groups = len(points.bounds) - 1
    edges = Edges.empty(len(points.values) - groups)
    arguments = (points, _LINKAGES.index(linkage), edges)
    runtime.run_chunks(_merge_groups, groups, *arguments, chunk=small_sets_a_call(points), name="merging")
    return edges


@kernel
def _merge_groups(start: int, stop: int, points: Points, linkage: int, edges: Edges) -> None:
    cells, no_matrix = np.empty(SMALL * (SMALL + WIDTH)), np.empty((0, 0))
    for group in range(start, stop):
        low, high = points.bounds[group], points.bounds[group + 1]
        columns = np.empty((1 + points.values.shape[1], high - low + WIDTH))
        for column in range(high - low + WIDTH):
            columns[0, column] = column
            for feature in range(points.values.shape[1]):
                columns[1 + feature, column] = points.values[min(low + column, high - 1), feature]
        distances = Distances(columns, no_matrix, points.metric)
        own = slice(low - group, high - group - 1)
        found = Edges(edges.first[own], edges.second[own], edges.heights[own])
        _follow_chain(
            _lone_points(distances, points.weights[low:high], cells, linkage), found, 4 * (high - low)
        )
        for edge in range(high - low - 1):
            found.first[edge] += low
            found.second[edge] += low


@kernel
def _lone_points(distances: Distances, weights: Floats, cells: Floats, linkage: int) -> _DistanceRows:
    count = len(weights)
    numbers, own_weights = np.empty((6, count), np.int64), np.empty(count)
    column, is_lone, slot, owner, free, chain = (
        numbers[0],
        numbers[1],
        numbers[2],
        numbers[3],
        numbers[4],
        numbers[5],
    )
    for point in range(count):
        column[point], own_weights[point], is_lone[point], slot[point] = point, weights[point], 1, _NONE
    counts = np.empty(5, np.int64)
    counts[_LIVE], counts[_STRIDE] = count, count + WIDTH
    chain[0] = counts[_DEPTH] = counts[_SLOTS] = counts[_FREE] = 0
    names = distances.columns[0]
    return _DistanceRows(
        distances, names, column, own_weights, is_lone, slot, owner, free, cells, chain, counts, linkage
    )


@kernel(_nrt=False)
def _follow_chain(matrix: _DistanceRows, edges: Edges, steps: int) -> None:
    """Step to the nearest cluster until two are each other's nearest, and merge those."""
    chain, counts = matrix.chain, matrix.counts
    for _ in range(steps):
        live, depth = counts[_LIVE], max(counts[_DEPTH], 1)
        if live == 1:
            return
        previous, top = chain[max(depth - 2, 0)], chain[depth - 1]
        for cluster in (previous, top):
            if matrix.slot[cluster] == _NONE:
                _make_row(matrix, cluster)
        row = matrix.cells[_first_cell(matrix, top) :]
        nearest = first_least(row, matrix.names, live)
        # On a tie the link before wins, or the chain could go round in a circle.
        if depth > 1 and row[matrix.column[previous]] <= row[matrix.column[nearest]]:
            made = len(chain) - live
            edges.first[made], edges.second[made] = previous, top
            edges.heights[made] = row[matrix.column[previous]]
            _merge(matrix, min(previous, top), max(previous, top))
            counts[_DEPTH] = depth - 2
        else:
            chain[depth], counts[_DEPTH] = nearest, depth + 1
            if depth >= _KEPT_LINKS and matrix.is_lone[chain[depth - _KEPT_LINKS]]:
                _release_row(matrix, chain[depth - _KEPT_LINKS])


@inner_kernel
def _first_cell(matrix: _DistanceRows, cluster: int) -> int:
    return int(matrix.slot[cluster] * matrix.counts[_STRIDE])


@kernel(_nrt=False)
def _make_row(matrix: _DistanceRows, point: int) -> None:
    """Measure the distances to lone points; the merged clusters' own rows have the rest."""
    counts, cells, live = matrix.counts, matrix.cells, matrix.counts[_LIVE]
    if counts[_FREE]:
        counts[_FREE] -= 1
        slot = matrix.free[counts[_FREE]]
    else:
        slot = counts[_SLOTS]
        if (slot + 1) * counts[_STRIDE] > len(cells):  # repack the rows, without the columns that have gone
            for other in range(slot):
                for column in range(live):
                    cells[other * (live + WIDTH) + column] = cells[other * counts[_STRIDE] + column]
            counts[_STRIDE] = live + WIDTH
        counts[_SLOTS] += 1
    matrix.slot[point], matrix.owner[slot] = slot, point
    row, own, stride = matrix.cells[_first_cell(matrix, point) :], matrix.column[point], counts[_STRIDE]
    reduced_row(matrix.distances, own, plain_int(0), live, row)
    if matrix.linkage == _AVERAGE:
        make_true(matrix.distances.metric, row, live)
    elif matrix.linkage == _WARD:
        weights = matrix.weights
        for column in range(live):
            row[column] *= 2 * weights[own] * weights[column] / (weights[own] + weights[column])
    for other in range(counts[_SLOTS]):
        if matrix.owner[other] != _NONE:
            row[matrix.column[matrix.owner[other]]] = cells[other * stride + own]
    row[own] = np.inf


@inner_kernel
def _release_row(matrix: _DistanceRows, cluster: int) -> None:
    slot = matrix.slot[cluster]
    if slot != _NONE:
        matrix.slot[cluster] = matrix.owner[slot] = _NONE
        matrix.free[matrix.counts[_FREE]] = slot
        matrix.counts[_FREE] += 1


@kernel(_nrt=False)
def _merge(matrix: _DistanceRows, kept: int, gone: int) -> None:
    """Merge two clusters, and fill the column that one leaves with the last."""
    live, stride = matrix.counts[_LIVE], matrix.counts[_STRIDE]
    row, other_row = matrix.cells[_first_cell(matrix, kept) :], matrix.cells[_first_cell(matrix, gone) :]
    merged, gap, last = matrix.column[kept], matrix.column[gone], live - 1
    weights, columns = matrix.weights, matrix.distances.columns
    weight, other_weight = weights[merged], weights[gap]
    if matrix.linkage == _WARD:
        height = row[gap]
        for column in range(live):
            one, other, third = row[column], other_row[column], weights[column]
            total = (weight + third) * one + (other_weight + third) * other - third * height
            row[column] = max(total / (weight + other_weight + third), min(one, other))
    elif matrix.linkage == _AVERAGE:
        share, other_share = weight / (weight + other_weight), other_weight / (weight + other_weight)
        for column in range(live):
            one, other = row[column], other_row[column]
            # Rounding must not take a mean outside its two terms: the chain relies on that, and so do ties.
            row[column] = min(max(share * one + other_share * other, min(one, other)), max(one, other))
    else:
        for column in range(live):
            row[column] = max(row[column], other_row[column])
    weights[merged], matrix.is_lone[kept] = weight + other_weight, 0
    _release_row(matrix, gone)

    for slot in range(matrix.counts[_SLOTS]):
        if matrix.owner[slot] != _NONE and matrix.owner[slot] != kept:
            matrix.cells[slot * stride + merged] = row[matrix.column[matrix.owner[slot]]]
            matrix.cells[slot * stride + gap] = matrix.cells[slot * stride + last]
    row[gap], weights[gap] = row[last], weights[last]
    for field in range(len(columns)):
        columns[field, gap] = columns[field, last]
    matrix.column[int(matrix.names[gap])] = gap
    matrix.counts[_LIVE] = last
