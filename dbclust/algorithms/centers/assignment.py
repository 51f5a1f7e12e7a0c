"""Lloyd's assignment step, skipping what the triangle inequality rules out.

A row is looked at only when the centres may have moved enough to use up its lead over the runner-up
(Hamerly, 2010), and then only against the centres around its own (Newling and Fleuret, 2016).
Only moves nearby count: a centre over twice as far from the row's own as the runner-up is from the row
cannot be nearer than that. Rows are put in *levels* by that distance, and each level has its own loss.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.groups import plain_int, rows_per_task
from dbclust.algorithms.centers.lane_math import prefetch
from dbclust.algorithms.centers.nearest import Nearest, settle_tie
from dbclust.algorithms.centers.panels import (
    MARGIN,
    fill_panels,
    leaders,
    panel_count,
    panel_squares,
    put_in_panel,
    rank,
    scan_panels,
    start_ranking,
)
from dbclust.algorithms.centers.sums import Sums, add_row
from dbclust.algorithms.jit import inner_kernel, kernel
from dbclust.algorithms.metrics import EUCLIDEAN, reduced_distance
from dbclust.algorithms.neighbors.lanes import WIDTH, first_lanes, lane, load, lowest_lane, spread, store
from dbclust.algorithms.points import Floats, Ints, Labels, Points

BATCH = 256
NEAR_PANELS = 4
_LEVELS = 32


class Layout(NamedTuple):
    """Room for up to k centres, arranged for the search.

    near: (k, slots + 1), each centre itself and then the others by distance; `reach` has those distances.
    near_panels: the first `slots` of each, as panels.
    loss: (k, levels), how much of its lead a row may have lost in the last move.
    middle: a squared distance on the middle level. It must not change once rows have levels.
    """

    panels: Floats
    near: Ints
    reach: Floats
    near_panels: Floats
    loss: Floats
    middle: float
    moves: Floats
    scratch: Floats

    @classmethod
    def empty(cls, k: int, width: int, near_panels: int = NEAR_PANELS, middle: float = 0.0) -> "Layout":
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
            np.empty(panels * WIDTH),
        )


class Rows(NamedTuple):
    """For each row, a lower bound on its lead over the runner-up, and its place in the table of losses."""

    values: Floats
    weights: Floats
    labels: Labels
    leads: Floats
    places: Labels

    @classmethod
    def unassigned(cls, points: Points) -> "Rows":
        count = len(points.values)
        labels, places = np.full(count, -1, np.int32), np.zeros(count, np.int32)
        return cls(points.values, points.weights, labels, np.zeros(count + WIDTH), places)


def arrange(layout: Layout, previous: Floats, centers: Floats) -> None:
    """Make the layout ready for `centers`, which have just moved from `previous`."""

    def arrange_chunk(start: int, stop: int) -> None:
        compare_centers(start, stop, layout._replace(scratch=np.empty_like(layout.scratch)), centers)

    note_moves(layout, previous, centers)
    runtime.run_chunks(
        arrange_chunk, len(centers), chunk=rows_per_task(len(centers) * (centers.shape[1] + 16))
    )


@kernel(_nrt=False)
def note_moves(layout: Layout, previous: Floats, centers: Floats) -> None:
    fill_panels(layout.panels, centers)
    for center in range(len(centers)):
        layout.moves[center] = math.sqrt(
            reduced_distance(plain_int(EUCLIDEAN), previous, center, centers, center)
        )


@kernel(_nrt=False)
def compare_centers(start: int, stop: int, layout: Layout, centers: Floats) -> None:
    for center in range(start, stop):
        for panel in range(panel_count(len(centers))):
            store(layout.scratch, panel * WIDTH, panel_squares(centers, center, layout.panels, panel))
        _bound_losses(layout, len(centers), center)
        _list_neighbors(layout, centers, center)


@inner_kernel
def _level(layout: Layout, square: float) -> int:
    above: Any = (np.float64(square).view(np.int64) >> 52) - (np.float64(layout.middle).view(np.int64) >> 52)
    return int(min(max(above + _LEVELS // 2, 0), layout.loss.shape[1] - 1))


@inner_kernel
def _bound_losses(layout: Layout, k: int, center: int) -> None:
    loss, moves, squares = layout.loss[center], layout.moves, layout.scratch
    for level in range(len(loss)):
        loss[level] = 0.0
    for other in range(k):
        if other != center:
            level = _level(layout, squares[other] * (0.25 - MARGIN))
            loss[level] = max(loss[level], moves[other])
    longest = 0.0
    for level in range(len(loss)):
        longest = max(longest, loss[level])
        loss[level] = (moves[center] + longest) * (1 + MARGIN)


@inner_kernel
def _list_neighbors(layout: Layout, centers: Floats, center: int) -> None:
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
def _search_nearby(layout: Layout, values: Floats, row: int, center: int) -> tuple[int, float, float]:
    """The nearest centre around `center`, and the row's distances to it and, at least, to all others."""
    count = layout.near.shape[1] // WIDTH
    squares = panel_squares(values, row, layout.near_panels, center * count)
    own = math.sqrt(lane(squares, 0)) * (1 + MARGIN)
    ranking, seen = start_ranking(squares), 1
    if layout.reach[center, count * WIDTH] < 1.5 * own:
        return center, own, 0.0
    while seen < count and layout.reach[center, seen * WIDTH] < 2.5 * own:
        ranking = rank(ranking, panel_squares(values, row, layout.near_panels, center * count + seen), seen)
        seen += 1
    slot, first, second = leaders(ranking)
    unseen = layout.reach[center, seen * WIDTH] * (1 - MARGIN) - own
    return layout.near[center, slot], math.sqrt(first), min(math.sqrt(second), unseen) * (1 - MARGIN)


@inner_kernel
def _list_doubtful(start: int, stop: int, rows: Rows, losses: Floats, doubtful: Ints) -> int:
    """Take the losses off these rows' leads, and list the rows that have none left."""
    leads, places, flat_losses = rows.leads[start:stop], rows.places[start:stop], losses.flat
    for place in range(len(leads)):
        leads[place] -= flat_losses[np.uint64(places[place])]
    count = 0
    for first in range(start, stop, 64):
        spent = 0
        for row in range(first, min(first + 64, stop), WIDTH):
            spent |= (first_lanes(stop - row) & ~(spread(0.0) < load(rows.leads, row))) << (row - first)
        while spent:
            row = doubtful[count] = first + lowest_lane(spent)
            prefetch(rows.values, row, 0)
            prefetch(rows.values, row, rows.values.shape[1] // 2)
            prefetch(rows.values, row, rows.values.shape[1] - 1)
            count += 1
            spent &= spent - 1
    return count


@kernel(_nrt=False)
def reassign(
    start: int, stop: int, rows: Rows, centers: Floats, layout: Layout, sums: Sums, doubtful: Ints
) -> None:
    """Bring these rows' labels and sums up to date. `doubtful` is room for 2 × BATCH numbers."""
    values, weights, labels, leads, places = rows
    has_neighbors = len(layout.near_panels) > 0 and len(centers) >= layout.near.shape[1]
    metric, panels = plain_int(EUCLIDEAN), panel_count(len(centers))
    for batch in range(start, stop, BATCH):
        count = _list_doubtful(batch, min(batch + BATCH, stop), rows, layout.loss, doubtful)
        for place in range(count):
            row = doubtful[place]
            old = plain_int(labels[row])
            new, upper, lower = old, 0.0, 0.0
            if has_neighbors and old >= 0:
                new, upper, lower = _search_nearby(layout, values, row, old)
            if not lower > upper:
                new, first, second = scan_panels(metric, values, row, layout.panels, plain_int(0), panels)
                upper, lower = math.sqrt(first), math.sqrt(second) * (1 - MARGIN)
                if first == second:
                    new = settle_tie(metric, values, row, centers, first)
            leads[row], places[row] = (
                lower - upper,
                new * layout.loss.shape[1] + _level(layout, lower * lower),
            )
            labels[row], doubtful[BATCH + place] = new, old
        # Apart from the search, whose rows could not overlap in the processor if each waited for its sums.
        for place in range(count):
            row, old = doubtful[place], doubtful[BATCH + place]
            if labels[row] != old:
                add_row(sums, plain_int(labels[row]), values, row, weights[row])
                if old >= 0:
                    add_row(sums, old, values, row, -weights[row])


def nearest_around(points: Points, centers: Floats, labels: Labels) -> Nearest:
    """From right labels, with the runner-up sought only among the centres around each row's own."""
    layout = Layout.empty(len(centers), centers.shape[1], near_panels=1)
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
