"""Tiles for rows that are stored in order along one axis, as those of a grid index are, or fixes in time.

A *slab* owns a run of consecutive rows, and its halo lies in the rows just before and after. So it can be clustered
as soon as the scan has passed it, and nothing need be shuffled. The order is measured, not assumed: rows that are
out of place only widen the halos, until `cut` serves better.
"""

import math
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.dbscan.method import CORE_ROLE
from dbclust.algorithms.dbscan.tiling.form import RowFormat
from dbclust.algorithms.dbscan.tiling.tiles import TileResult, TileSummary, measure_parts
from dbclust.algorithms.primitives.points import NOISE, Floats, Ints, Labels

_STRETCHES_A_TILE = 128
_LONGEST_STRETCH = 4096
_LARGE_SLAB = 1 << 19  # rows: larger ones are no faster
_SLAB_COST = 10_000  # what a slab costs besides its rows, in rows
_MOST_COPIES = 2.5  # how many slabs get a row, on average. Beyond this, a shuffle costs less.


class Extents(NamedTuple):
    """For each *stretch* of consecutive ids: its first id, its rows, and their range along the axis."""

    firsts: Ints
    counts: Ints
    low: Floats
    high: Floats


class Slabs(NamedTuple):
    """Slab s owns the ids from `firsts[s]` to before `firsts[s + 1]`.

    low, high: along `axis`, the least place of its own and all later rows, and the greatest of its own and all
        earlier ones. So both ascend.
    spans: the first and the last id that it may need, halo included.
    at_once: how many slabs fit in memory together.
    """

    form: RowFormat
    axis: int
    firsts: Ints
    low: Floats
    high: Floats
    spans: Ints
    at_once: int


def measure_extents(ids: Ints, places: Floats, capacity: int) -> Extents:
    """Of a block's rows, from their places along one axis."""
    bits = min(capacity // _STRETCHES_A_TILE + 1, _LONGEST_STRETCH).bit_length() - 1
    firsts = ids >> bits << bits
    starts = _run_starts(firsts)
    low, high = np.minimum.reduceat(places, starts), np.maximum.reduceat(places, starts)
    return merge_extents([Extents(firsts[starts], np.diff(starts, append=len(ids)), low, high)])


def merge_extents(parts: list[Extents]) -> Extents:
    firsts, counts, low, high = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(firsts)
    starts = _run_starts(firsts[order])
    return Extents(
        firsts[order[starts]],
        np.add.reduceat(counts[order], starts),
        np.minimum.reduceat(low[order], starts),
        np.maximum.reduceat(high[order], starts),
    )


def _run_starts(keys: Ints) -> Ints:
    starts: Ints = np.r_[0, np.flatnonzero(keys[1:] != keys[:-1]) + 1]
    return starts


def plan_slabs(form: RowFormat, axis: int, extents: Extents, capacity: int) -> Slabs | None:
    """Slabs of at most `capacity` rows, halo included. None if the rows are too far out of order for that."""
    low, high = np.minimum.accumulate(extents.low[::-1])[::-1], np.maximum.accumulate(extents.high)
    before, ids = np.r_[0, np.cumsum(extents.counts)], np.r_[extents.firsts, np.iinfo(np.int64).max]
    best, least_cost, own_rows = None, math.inf, min(capacity // 16 + 1, _LARGE_SLAB // 8)
    while own_rows < capacity and (best is None or own_rows <= _LARGE_SLAB):
        cuts = np.r_[_run_starts(before[:-1] // own_rows), len(low)]
        own_low, own_high = low[cuts[:-1]], high[cuts[1:] - 1]
        lowest, highest = _with_halo(own_low, own_high, form.reach()[axis])
        starts, stops = np.searchsorted(high, lowest), np.searchsorted(low, highest, "right")
        rows = before[stops] - before[starts]
        if rows.max() > capacity:
            break
        at_once = int(
            3 * capacity // (2 * rows.max())
        )  # `capacity` has room for an estimate's error to spare
        # A slab alone keeps all threads busy for about half of its time.
        cost = (rows.sum() + _SLAB_COST * len(rows)) * (1 + 1 / min(at_once, runtime.current_job().threads))
        if cost < least_cost and rows.sum() <= _MOST_COPIES * before[-1]:
            spans = np.column_stack([ids[starts], ids[stops] - 1])
            best, least_cost = Slabs(form, axis, ids[cuts], own_low, own_high, spans, at_once), cost
        own_rows += own_rows // 4 + 1
    return best


def _with_halo(low: Floats, high: Floats, reach: float) -> tuple[Floats, Floats]:
    """In two steps, so that whatever rounding lets into the first has its neighbours in the second."""
    return low - reach - reach, high + reach + reach


def route(slabs: Slabs, rows: Floats) -> tuple[Ints, Floats]:
    """For a block of rows: slabs, and beside each a row that it needs."""
    lowest, highest = _with_halo(slabs.low, slabs.high, slabs.form.reach()[slabs.axis])
    places = slabs.form.places(rows)[:, slabs.axis].copy()
    met = np.flatnonzero((lowest <= places.max()) & (places.min() <= highest))
    held = [np.flatnonzero((lowest[slab] <= places) & (places <= highest[slab])) for slab in met]
    return met.repeat([len(own) for own in held]), rows.take(np.concatenate(held), axis=0)


def cluster_slab(slabs: Slabs, slab: int, rows: Floats) -> TileResult:
    """`rows` are all that were sent to the slab, in any order."""
    form, ids = slabs.form, rows[:, 0].astype(np.int64)
    labels, roles = form.dbscan(rows)

    places, is_core = form.places(rows)[:, slabs.axis].copy(), roles == CORE_ROLE
    links, reach = [np.empty(0, np.int64)], form.reach()[slabs.axis]
    for first in range(max(slab - 1, 0), min(slab + 1, len(slabs.low) - 1)):
        in_seam = (slabs.low[first + 1] - reach <= places) & (places <= slabs.high[first] + reach)
        seam = np.flatnonzero(in_seam & is_core)
        links.append(seam[_least_of_each_cluster(form, rows[seam])])
    linked = np.concatenate(links)

    is_own = (slabs.firsts[slab] <= ids) & (ids < slabs.firsts[slab + 1])
    own_labels: Labels = np.where(is_own, labels, np.int32(NOISE))
    measures = measure_parts(form, rows, own_labels, labels.max() + 1)
    no_cells = np.empty((0, form.place_width)), np.empty(0, np.int32)
    parts = TileSummary(*measures, *no_cells, ids[linked], labels[linked])
    return TileResult(ids[is_own], labels[is_own], roles[is_own], parts)


def _least_of_each_cluster(form: RowFormat, seam: Floats) -> Ints:
    """The *seam* at a cut holds every row with a neighbour across it. Both slabs find the same core rows there, and
    so the same clusters among those alone. One id then links each cluster's two parts."""
    if not len(seam):
        return np.empty(0, np.int64)
    order = np.argsort(seam[:, 0])
    labels = form._replace(min_pts=1, weighted=False).dbscan(seam[order])[0]
    return order[np.unique(labels, return_index=True)[1]]
