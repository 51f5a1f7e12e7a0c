"""Lloyd's assignment step, skipping the distances that the triangle inequality makes needless.

A row's *lead* is a lower bound on how much farther its second-nearest centre is than its own. The row is measured
again only once the centres' drift may have used that up (Hamerly, 2010), and then only against the centres around
its own (Newling and Fleuret, 2016).
Only nearby centres' moves count: a centre that is over twice as far from the row's own as the second-nearest is
from the row cannot be nearer. So rows are sorted into *levels* by that distance, and each level has its own drift.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.nearest import Nearest
from dbclust.algorithms.centers.screen import BATCH, Screen, aim, screen_rows, take_centers, take_roots
from dbclust.algorithms.distances.metrics import EUCLIDEAN, reduced_distance
from dbclust.algorithms.distances.panels import (
    MARGIN,
    fill_panels,
    leaders,
    panel_count,
    panel_squares,
    put_in_panel,
    rank,
    start_ranking,
)
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import rows_per_task
from dbclust.algorithms.primitives.simd.lane_math import prefetch
from dbclust.algorithms.primitives.simd.lanes import WIDTH, lane, lowest_lane, store
from dbclust.algorithms.primitives.simd.singles import SPAN, unequal
from dbclust.algorithms.primitives.sums import Sums, move_rows

NEAR_PANELS = 4
_LEVELS = 32
_SUM_ROUNDING = 2.0**-50


class CenterTable(NamedTuple):
    """Room for up to k centres, arranged for the search.

    near: (k, slots + 1), each centre itself and then the others by distance; `reach` has those distances.
    near_panels: the first `slots` of each, as panels.
    drift: (k, levels), how much of its lead a row may have lost in all moves so far.
    scratch: room for a number for each centre, and then for each level.
    middle: a squared distance on the middle level. It must not change once rows have levels.
    """

    panels: Floats
    near: Ints
    reach: Floats
    near_panels: Floats
    drift: Floats
    middle: float
    moves: Floats
    scratch: Floats

    @classmethod
    def empty(cls, k: int, width: int, near_panels: int = 0, middle: float = 0.0) -> "CenterTable":
        panels = -(-k // WIDTH)
        near = min(near_panels, panels // 3)
        slots = max(1, near * WIDTH) + 1
        return cls(
            np.empty((panels, width, WIDTH)),
            np.zeros((k, slots), np.int64),
            np.empty((k, slots)),
            np.empty((k * near, width, WIDTH)),
            np.zeros((k, _LEVELS if middle else 1)),
            middle,
            np.empty(k),
            np.empty(panels * WIDTH + _LEVELS),
        )


class RowBounds(NamedTuple):
    """For each row, its cell in the table of drifts, and the drift there at which its lead may be used up."""

    values: Floats
    weights: Floats
    labels: Labels
    leads: Floats
    places: Labels

    @classmethod
    def unassigned(cls, points: Points, keep_bounds: bool) -> "RowBounds":
        """Without bounds, every row is looked at in every round."""
        count = len(points.values)
        labels = np.full(count + SPAN, -1, np.int32)[:count]  # they are read in lanes
        bounds = np.zeros(count * keep_bounds), np.zeros(count * keep_bounds, np.int32)
        return cls(points.values, points.weights, labels, *bounds)


def arrange(layout: CenterTable, previous: Floats, centers: Floats) -> None:
    """Make the table ready for `centers`, which have just moved from `previous`."""

    def arrange_chunk(start: int, stop: int) -> None:
        _compare_centers(start, stop, layout._replace(scratch=np.empty_like(layout.scratch)), centers)

    _note_moves(layout, previous, centers)
    runtime.run_chunks(
        arrange_chunk, len(centers), chunk=rows_per_task(len(centers) * (centers.shape[1] + 16))
    )


@kernel(_nrt=False)
def _note_moves(layout: CenterTable, previous: Floats, centers: Floats) -> None:
    fill_panels(layout.panels, centers)
    for center in range(len(centers)):
        layout.moves[center] = math.sqrt(
            reduced_distance(plain_int(EUCLIDEAN), previous, center, centers, center)
        )


@kernel(_nrt=False)
def _compare_centers(start: int, stop: int, layout: CenterTable, centers: Floats) -> None:
    for center in range(start, stop):
        for panel in range(panel_count(len(centers))):
            store(layout.scratch, panel * WIDTH, panel_squares(centers, center, layout.panels, panel))
        _bound_drifts(layout, len(centers), center)
        _list_neighbors(layout, centers, center)


@inner_kernel
def _level(layout: CenterTable, square: float) -> int:
    above: Any = (np.float64(square).view(np.int64) >> 52) - (np.float64(layout.middle).view(np.int64) >> 52)
    return int(min(max(above + _LEVELS // 2, 0), layout.drift.shape[1] - 1))


@inner_kernel
def _bound_drifts(layout: CenterTable, k: int, center: int) -> None:
    drift, moves, squares = layout.drift[center], layout.moves, layout.scratch
    longest = squares[len(squares) - len(drift) :]
    for level in range(len(drift)):
        longest[level] = 0.0
    for other in range(k):
        if other != center:
            level = _level(layout, squares[other] * (0.25 - MARGIN))
            longest[level] = max(longest[level], moves[other])
    move = 0.0
    for level in range(len(drift)):
        move = max(move, longest[level])
        drift[level] = (drift[level] + (moves[center] + move) * (1 + MARGIN)) * (1 + _SUM_ROUNDING)


@inner_kernel
def _list_neighbors(layout: CenterTable, centers: Floats, center: int) -> None:
    near, reach, squares = layout.near[center], layout.reach[center], layout.scratch
    for slot in range(len(near)):
        near[slot], reach[slot] = center, np.inf if slot else 0.0
    for other in range(len(centers)):
        slot = len(near) - 1
        if squares[other] < reach[slot] and other != center:
            while squares[other] < reach[slot - 1]:
                near[slot], reach[slot] = near[slot - 1], reach[slot - 1]
                slot -= 1
            near[slot], reach[slot] = other, squares[other]
    slots = len(near) // WIDTH * WIDTH
    for slot in range(len(near)):
        reach[slot] = math.sqrt(reach[slot])
        if slot < slots:
            put_in_panel(layout.near_panels, center * slots + slot, centers, near[slot])


@inner_kernel
def _search_nearby(layout: CenterTable, values: Floats, row: int, center: int) -> tuple[int, float, float]:
    """The row's nearest centre among those around `center`, its distance, and a lower bound on that to any other."""
    count = layout.near.shape[1] // WIDTH
    squares = panel_squares(values, row, layout.near_panels, center * count)
    own = math.sqrt(lane(squares, 0)) * (1 + MARGIN)
    ranking, seen = start_ranking(squares), plain_int(1)
    if layout.reach[center, count * WIDTH] < 1.5 * own:
        return center, own, 0.0
    while seen < count and layout.reach[center, seen * WIDTH] < 2.5 * own:
        ranking = rank(ranking, panel_squares(values, row, layout.near_panels, center * count + seen), seen)
        seen += 1
    slot, first, second = leaders(ranking)
    unseen = layout.reach[center, seen * WIDTH] * (1 - MARGIN) - own
    return layout.near[center, slot], math.sqrt(first), min(math.sqrt(second), unseen) * (1 - MARGIN)


@inner_kernel
def _list_unsettled(start: int, stop: int, rows: RowBounds, drifts: Floats, doubtful: Ints) -> int:
    """List the rows whose leads the drifts have used up."""
    if not len(rows.leads):
        for place in range(stop - start):
            doubtful[place] = start + place
        return stop - start
    leads, places, flat_losses = rows.leads[start:stop], rows.places[start:stop], drifts.flat
    count = 0
    for place in range(len(leads)):
        doubtful[np.uint64(count)] = start + place
        count += not leads[place] > flat_losses[np.uint64(places[place])]
    return count


@inner_kernel
def _note_lead(
    rows: RowBounds, layout: CenterTable, row: int, center: int, upper: float, lower: float
) -> None:
    place = center * layout.drift.shape[1] + _level(layout, lower * lower)
    rows.leads[np.uint64(row)] = lower - upper + layout.drift.flat[np.uint64(place)]
    rows.places[np.uint64(row)] = place


def reassign(
    start: int, stop: int, rows: RowBounds, centers: Floats, layout: CenterTable, sums: Sums, screen: Screen
) -> None:
    """Bring these rows' labels and sums up to date."""
    if len(layout.near_panels):
        _settle_nearby(start, stop, rows, layout, sums, screen)
    _screen_unsettled(start, stop, rows, centers, layout, sums, screen)


@kernel(_nrt=False)
def _settle_nearby(
    start: int, stop: int, rows: RowBounds, layout: CenterTable, sums: Sums, screen: Screen
) -> None:
    """A row whose nearest centre may not be around its own is left without a lead."""
    for first in range(start, stop, BATCH):
        changed, count = (
            0,
            _list_unsettled(first, min(first + BATCH, stop), rows, layout.drift, screen.listed),
        )
        for place in range(count):
            row = screen.listed[place]
            old = plain_int(rows.labels[row])
            if old >= 0:
                new, upper, lower = _search_nearby(layout, rows.values, row, old)
                _note_lead(rows, layout, row, new, upper, lower)
                screen.listed[changed], screen.labels[changed] = row, new
                changed += new != old
        move_rows(rows.values, rows.weights, screen.listed[:changed], screen.labels, rows.labels, sums)


@kernel(_nrt=False)
def _screen_unsettled(
    start: int, stop: int, rows: RowBounds, centers: Floats, layout: CenterTable, sums: Sums, screen: Screen
) -> None:
    aim(screen, rows.values, start, stop, centers)
    take_centers(screen, centers)
    listed, found, unit = screen.listed, screen.labels, 1 / screen.scale[0]
    has_bounds = len(rows.leads) > 0
    while start < stop:
        count = 0
        while start < stop and count < BATCH // 2:
            end = min(start + BATCH - count, stop)
            count += _list_unsettled(start, end, rows, layout.drift, listed[count:])
            start = end
        for place in range(count if has_bounds else 0):
            screen.previous[place] = rows.labels[np.uint64(listed[place])]
        for row in range(start - count, start if not has_bounds else 0, 16):
            prefetch(rows.labels, row)
        screen_rows(screen, rows.values, centers, count)
        take_roots(screen, count if has_bounds else 0)
        for place in range(count if has_bounds else 0):
            upper, lower = screen.upper[place] * unit, screen.lower[place] * unit
            _note_lead(rows, layout, listed[place], plain_int(found[place]), upper, lower)
        previous = screen.previous if has_bounds else rows.labels[start - count :]
        apply_changes(rows.values, rows.weights, rows.labels, previous, screen, count, sums)


@inner_kernel
def apply_changes(
    values: Floats, weights: Floats, labels: Labels, previous: Labels, screen: Screen, count: int, sums: Sums
) -> None:
    """Update the labels and sums of the rows whose nearest centre is no longer their `previous` one."""
    listed, found, changed = screen.listed, screen.labels, 0
    for first in range(0, count, SPAN):
        moved = unequal(found, first, previous) & ((1 << min(count - first, SPAN)) - 1)
        while moved:
            place = np.uint64(first + lowest_lane(moved))
            row = listed[np.uint64(changed)] = listed[place]
            found[np.uint64(changed)] = found[place]
            prefetch(weights, row)
            moved &= moved - 1
            changed += 1
    move_rows(values, weights, listed[:changed], found, labels, sums)


def nearest_around(points: Points, centers: Floats, labels: Labels) -> Nearest:
    """`nearest_centers` for rows whose labels are right. The second-nearest is sought only around each row's own."""
    layout = CenterTable.empty(len(centers), centers.shape[1], near_panels=1)
    arrange(layout, centers, centers)
    nearest = Nearest(labels, np.empty(len(labels)), np.empty(len(labels)))
    chunk = rows_per_task(WIDTH * centers.shape[1])
    runtime.run_chunks(_measure_around, len(labels), points.values, layout.near_panels, nearest, chunk=chunk)
    return nearest


@kernel(_nrt=False)
def _measure_around(start: int, stop: int, values: Floats, near_panels: Floats, nearest: Nearest) -> None:
    for row in range(start, stop):
        squares = panel_squares(values, row, near_panels, plain_int(nearest.labels[row]))
        _, nearest.first[row], nearest.second[row] = leaders(start_ranking(squares))
