"""Crowds: cells so full that no tile could take them into its halo.

A crowd's cell is so small that all its rows are neighbours, and the sample alone shows that they weigh
`min_pts`. So they are core points of one cluster, and need no search. Only their effect on rows outside is
open. For that the outsiders visit the crowd, as *guests*, and the crowd names *witnesses*: the few of its rows
that give every guest its count and its nearest core point. The witnesses stand in for it in the tiles.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.dbscan.tiling.boxes import NO_COLOR, Boxes
from dbclust.algorithms.dbscan.tiling.form import RowFormat
from dbclust.algorithms.distances.metrics import accumulate
from dbclust.algorithms.neighbors.reach import with_reach
from dbclust.algorithms.neighbors.tree import LEAF, STACK_SIZE, KdTree, build_tree
from dbclust.algorithms.primitives.atomics import atomic_store
from dbclust.algorithms.primitives.comparison import compare_rows
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.sorting import distinct_points

LOOSE = -1
_GAPS_BEYOND = 8  # how far a crowd reaches past its sample, in mean gaps between sample rows


class Crowds(NamedTuple):
    """colors: for each crowd, a number that it shares with those that the sample shows to be in its cluster."""

    cells: Boxes
    colors: Ints

    def locate(self, form: RowFormat, rows: Floats) -> Ints:
        """Each row's crowd, or LOOSE."""
        crowd_of_row = np.full(len(rows), LOOSE)
        crowds, members = self.cells.pairs(rows)
        np.maximum.at(crowd_of_row, members, crowds)
        if form.weighted and form.timed:  # a weightless row's nearest core point may be of another visit
            crowd_of_row[form.weights(rows) == 0] = LOOSE
        return crowd_of_row

    def guests(self, form: RowFormat, rows: Floats, crowd_of_row: Ints) -> tuple[Ints, Ints]:
        """(crowd, row) for each row that may reach a crowd and is not known to be in its cluster."""
        return self.cells.widened(form.reach()).pairs(rows, np.append(self.colors, NO_COLOR)[crowd_of_row])


class SampledCells(NamedTuple):
    """The cells that hold sample rows, in order of place."""

    low: Floats
    high: Floats
    counts: Ints


def count_cells(form: RowFormat, sample: Floats) -> SampledCells:
    """Each is shrunk to about where its rows are, since a smaller crowd has fewer guests."""
    distinct = distinct_points(Points.of(np.hstack(form.cells(sample))))
    low, high = np.hsplit(distinct.points.values, 2)
    counts = distinct.points.weights.astype(np.int64)
    places, starts = form.places(sample)[np.argsort(distinct.of_row)], np.cumsum(counts) - counts
    least, most = np.minimum.reduceat(places, starts), np.maximum.reduceat(places, starts)
    beyond_sample = (most - least) * _GAPS_BEYOND / counts[:, None]
    return SampledCells(
        np.maximum(low, least - beyond_sample), np.minimum(high, most + beyond_sample), counts
    )


def find_crowds(form: RowFormat, sample: Floats, cells: SampledCells, chosen: Flags) -> Crowds:
    """Those of the chosen cells whose sample rows weigh enough."""
    low, high, weights = cells.low[chosen], cells.high[chosen], form.weights(sample)
    crowd_of_row = Crowds(Boxes.of(low, high), np.empty(0, np.int64)).locate(form, sample)
    is_heavy = np.bincount(crowd_of_row + 1, weights, len(low) + 1) >= form.min_pts
    is_heavy[0] = False
    is_member = is_heavy[crowd_of_row + 1] & (weights > 0)
    colors = np.zeros(len(low), np.int64)
    if is_member.any():
        members = sample[is_member, : 1 + form.place_width]
        colors[crowd_of_row[is_member]] = form._replace(min_pts=1, weighted=False).dbscan(members)[0]
    kept = is_heavy[1:]
    return Crowds(Boxes.of(low[kept], high[kept], colors[kept]), colors[kept])


def choose_witnesses(form: RowFormat, hosts: Floats, guests: Floats) -> Floats:
    """For some rows of one crowd.

    They always weigh `min_pts` if the hosts do, so that the crowd's witnesses are core points in any tile.
    """
    hosts = hosts[form.weights(hosts) > 0]
    if not len(hosts):
        return hosts
    hosts = hosts.take(np.argsort(hosts[:, 0], kind="stable"), axis=0)
    is_chosen = np.cumsum(form.weights(hosts)) - form.weights(hosts) < form.min_pts
    if len(guests):
        _add_neighbors(form, hosts, guests, is_chosen)
    return hosts[is_chosen]


def _add_neighbors(form: RowFormat, hosts: Floats, guests: Floats, is_chosen: Flags) -> None:
    both = np.vstack([hosts, guests])
    points, reach = with_reach(form.points(both), form.eps, form.times(both), form.max_gap)
    queries, weights = points.values[len(hosts) :], points.weights[: len(hosts)]
    distinct = distinct_points(Points.of(points.values[: len(hosts)], weights, form.metric))
    tree = build_tree(distinct.points)
    is_needed = np.zeros(len(tree.rows), np.int64)
    limits = (form.width, reach.limit, reach.max_gap or 0.0, float(form.min_pts))
    runtime.run_chunks(_mark, len(queries), tree, queries, *limits, is_needed, chunk=1024, name="thinning")

    # Of the rows at a needed place, the first that weigh enough.
    place_is_needed = np.empty_like(is_needed)
    place_is_needed[tree.rows] = is_needed
    rows = np.flatnonzero(place_is_needed[distinct.of_row])
    rows = rows[np.argsort(distinct.of_row[rows], kind="stable")]
    places, before = distinct.of_row[rows], np.cumsum(weights[rows]) - weights[rows]
    is_chosen[rows[before - before[np.searchsorted(places, places)] < form.min_pts]] = True


@inner_kernel
def _gap(metric: int, width: int, max_gap: float, low: Floats, high: Floats, at: int, query: Floats) -> float:
    """The reduced distance to a box. NaN, which is within no limit, if it is too far off in time."""
    reduced = 0.0
    for axis in range(len(query)):
        gap = max(low[at, axis] - query[axis], query[axis] - high[at, axis], 0.0)
        if axis < width:
            reduced = accumulate(metric, reduced, gap)
        elif gap > max_gap:
            reduced = np.nan
    return reduced


@kernel
def _mark(
    start: int, stop: int, tree: KdTree, queries: Floats, width: int, limit: float, max_gap: float,
    enough: float, is_needed: Ints,
) -> None:  # fmt: skip
    """Mark each query's neighbours until they weigh enough, and then only its nearest.

    It has its own walk because it stops early: a crowd may have millions of rows within reach of one guest.
    """
    stack = np.empty(STACK_SIZE, np.int64)
    for index in range(start, stop):
        query, total, nearest, least = queries[index], 0.0, -1, limit
        stack[0], size = tree.roots[0], 1
        while size:
            size -= 1
            node = stack[size]
            bound = limit if total < enough else least
            if not _gap(tree.metric, width, max_gap, tree.low, tree.high, node, query) <= bound:
                continue
            if tree.right[node] != LEAF:
                near, far = node + 1, tree.right[node]
                to_near = _gap(tree.metric, width, max_gap, tree.low, tree.high, near, query)
                if _gap(tree.metric, width, max_gap, tree.low, tree.high, far, query) < to_near:
                    near, far = far, near
                stack[size], stack[size + 1] = far, near
                size += 2
                continue
            for i in range(tree.start[node], tree.stop[node]):
                reduced = _gap(tree.metric, width, max_gap, tree.values, tree.values, i, query)
                if reduced <= limit and total < enough:
                    atomic_store(is_needed, i, 1)
                    total += tree.weights[i]
                if reduced < least or (
                    reduced == least and (nearest < 0 or compare_rows(tree.values, i, nearest) < 0)
                ):
                    nearest, least = i, reduced
        if nearest >= 0:
            atomic_store(is_needed, nearest, 1)
