"""Clustering one tile, and merging the tiles' clusters.

A tile sees only a *part* of a cluster. Parts that have core points in the same cell belong together, and so do
those that hold crowds of the same colour.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.dbscan.method import BORDER_ROLE, CORE_ROLE, Roles
from dbclust.algorithms.dbscan.tiling.crowds import choose_witnesses
from dbclust.algorithms.dbscan.tiling.cut import Tiling, bytes_per_row, route_to_regions
from dbclust.algorithms.dbscan.tiling.form import RowFormat
from dbclust.algorithms.primitives.merge_tree import Edges, components
from dbclust.algorithms.primitives.numbering import measure_clusters, rank_clusters
from dbclust.algorithms.primitives.points import NOISE, Flags, Floats, Ints, Labels
from dbclust.algorithms.primitives.sorting import value_order

_COPIES_TO_MERGE = 6


class TileSummary(NamedTuple):
    """A tile's summary.

    sizes, smallest: for each part, the weight and the smallest of the tile's own rows; infinite if there is none.
    cells: the low corners of the cells on the region's rim that hold core points, which are in `cell_parts`.
    colors: those of the crowds in the tile, or the ids that link a slab to the next; they are in `color_parts`.
    """

    sizes: Floats
    smallest: Floats
    cells: Floats
    cell_parts: Labels
    colors: Ints
    color_parts: Labels


class TileResult(NamedTuple):
    """ids, labels, roles: of the rows that the tile owns. Every row has one owner. A label is a part, or NOISE.

    onward: from a crowd's tile, rows for the regions' tiles, as from `route`. So crowds must come first.
    """

    ids: Ints
    labels: Labels
    roles: Roles
    parts: TileSummary
    onward: tuple[Ints, Floats] | None = None


def cluster_tile(cut: Tiling, tile: int, rows: Floats) -> TileResult:
    """`rows` are all that were sent to the tile, in any order."""
    work = f"a tile of {len(rows):,} rows, which are too close together to cut apart,"
    runtime.require_memory(len(rows) * bytes_per_row(cut.form), work, "use a smaller eps or min_pts")
    if tile < cut.first_region:
        return _cluster_crowd(cut, tile, rows)
    return _cluster_region(cut, tile - cut.first_region, _without_repeats(rows))


def _cluster_crowd(cut: Tiling, tile: int, rows: Floats) -> TileResult:
    form, crowd = cut.form, cut.crowd_of(tile)
    is_host = cut.crowds.locate(form, rows) == crowd
    hosts = rows[is_host]
    witnesses = choose_witnesses(form, hosts, rows[~is_host])
    witnesses[:, 0] = -1 - witnesses[:, 0]  # no region owns them

    if (tile - cut.firsts[crowd]) % cut.guest_shares[crowd]:  # an earlier tile has the same hosts
        hosts = hosts[:0]
    labels, only_part = np.zeros(len(hosts), np.int32), np.zeros(1, np.int32)
    roles = np.where(form.weights(hosts) > 0, CORE_ROLE, BORDER_ROLE).astype(np.int8)
    no_cells, color = np.empty((0, form.place_width)), cut.crowds.colors[[crowd]]
    parts = TileSummary(*measure_parts(form, hosts, labels, 1), no_cells, only_part[:0], color, only_part)
    return TileResult(hosts[:, 0].astype(np.int64), labels, roles, parts, route_to_regions(cut, witnesses))


def _cluster_region(cut: Tiling, region: int, rows: Floats) -> TileResult:
    """A row in the outer halo may be core without being found so here, but every row that is found core is core."""
    form, low, high = cut.form, cut.low[region], cut.high[region]
    labels, roles = form.dbscan(rows)

    places, ids, reach = form.places(rows), rows[:, 0].astype(np.int64), form.reach()
    is_own = ids >= 0
    witnesses = np.flatnonzero(~is_own & (roles == CORE_ROLE))
    crowds, first = np.unique(cut.crowds.locate(form, rows[witnesses]), return_index=True)
    colors, color_parts = cut.crowds.colors[crowds], labels[witnesses[first]]

    outer = np.flatnonzero(~_within(places, low + reach, high - reach))
    is_own[outer] &= _within(places[outer], low, high)
    rim = outer[(roles[outer] == CORE_ROLE) & _within(places[outer], low - reach, high + reach)]
    cells = form.cells(rows[rim])[0]
    order, is_repeat = _repeats(cells)
    first = order[~is_repeat]

    measures = measure_parts(form, rows, np.where(is_own, labels, np.int32(NOISE)), labels.max() + 1)
    parts = TileSummary(*measures, cells[first], labels[rim[first]], colors, color_parts)
    return TileResult(ids[is_own], labels[is_own], roles[is_own], parts)


def _without_repeats(rows: Floats) -> Floats:
    """Several of a crowd's tiles may name the same witness."""
    witnesses = np.flatnonzero(rows[:, 0] < 0)
    repeats = np.delete(witnesses, np.unique(rows[witnesses, 0], return_index=True)[1])
    return np.delete(rows, repeats, axis=0) if len(repeats) else rows


def _within(places: Floats, low: Floats, high: Floats) -> Flags:
    inside = np.ones(len(places), np.bool_)
    for axis in np.flatnonzero(np.isfinite(low) | np.isfinite(high)):
        inside &= (low[axis] <= places[:, axis]) & (places[:, axis] <= high[axis])
    return inside


def measure_parts(form: RowFormat, rows: Floats, labels: Labels, count: int) -> tuple[Floats, Floats]:
    return _add_up(labels, form.members(rows), form.weights(rows), count)


def _add_up(labels: Labels, members: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    bounds, starts = np.array([0, len(labels)]), np.array([0, count], np.int64)
    sizes, rows = measure_clusters(labels, members, weights, bounds, starts)
    smallest = np.full((count, members.shape[1]), np.inf)
    smallest[sizes > 0] = members[rows[sizes > 0]]
    return sizes, smallest


def merge_tiles(summaries: Mapping[int, TileSummary]) -> dict[int, Labels]:
    """For each tile, the final number of each of its parts."""
    each = list(summaries.values())
    starts = np.cumsum([0, *(len(parts.sizes) for parts in each)])
    need = _COPIES_TO_MERGE * sum(array.nbytes for parts in each for array in parts)
    runtime.require_memory(need, f"numbering about {starts[-1]:,} clusters", "raise eps or min_pts")

    whole = TileSummary(*map(np.concatenate, zip(*each, strict=True)))
    in_cells = whole.cell_parts + starts[:-1].repeat([len(parts.cells) for parts in each])
    in_colors = whole.color_parts + starts[:-1].repeat([len(parts.colors) for parts in each])
    ends = np.hstack([_link(whole.cells, in_cells), _link(whole.colors[:, None].astype(float), in_colors)])
    roots = components(Edges(ends[0], ends[1], np.empty(0)), int(starts[-1]))

    # What is no root, and a part of the outer halo alone, has size 0 and so comes after every cluster.
    sizes, smallest = _add_up(roots, whole.smallest, whole.sizes, len(roots))
    numbers = rank_clusters(sizes, smallest, starts[[0, -1]])[roots]
    return dict(zip(summaries, np.split(numbers, starts[1:-1]), strict=True))


def _link(keys: Floats, parts: Ints) -> Ints:
    """Pairs of parts, as two rows, that connect all those with equal keys."""
    order, is_repeat = _repeats(keys)
    return np.stack([parts[order[:-1]][is_repeat[1:]], parts[order[is_repeat]]])


def _repeats(keys: Floats) -> tuple[Ints, Flags]:
    """An order of the keys, and which of them equal the one before."""
    order = value_order(keys, np.array([0, len(keys)]))
    is_repeat = np.zeros(len(keys), np.bool_)
    is_repeat[1:] = (keys[order[1:]] == keys[order[:-1]]).all(axis=1)
    return order, is_repeat
