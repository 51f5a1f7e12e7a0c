"""Lloyd's assignment step, skipping what the triangle inequality rules out.

A row is looked at only when the centres may have moved enough to use up its lead over the runner-up
(Hamerly, 2010), and then only against the centres around its own (Newling and Fleuret, 2016).
"""

import math
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.centers.groups import plain_int
from dbclust.algorithms.centers.nearest import settle_tie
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
from dbclust.algorithms.jit import kernel
from dbclust.algorithms.metrics import EUCLIDEAN, reduced_distance
from dbclust.algorithms.neighbors.lanes import WIDTH, lane, store
from dbclust.algorithms.neighbors.tree import inner_kernel
from dbclust.algorithms.points import Floats, Ints, Labels

BATCH = 512
_MOST_NEAR_PANELS = 4


class Layout(NamedTuple):
    """Room for up to k centres, arranged for the search.

    near: (k, slots + 1), each centre itself and then the others by distance; `reach` has those distances.
    near_panels: the first `slots` of each, as panels.
    loss: how much of its lead a row of each cluster may have lost in the last move.
    """

    panels: Floats
    near: Ints
    reach: Floats
    near_panels: Floats
    loss: Floats
    scratch: Floats

    @classmethod
    def empty(cls, k: int, width: int, with_neighbors: bool = True) -> "Layout":
        panels = -(-k // WIDTH)
        near = min(_MOST_NEAR_PANELS, panels // 3) if with_neighbors else 0
        slots = max(1, near * WIDTH) + 1
        return cls(
            np.empty((panels, width, WIDTH)),
            np.zeros((k, slots), np.int64),
            np.empty((k, slots)),
            np.empty((k * near, width, WIDTH)),
            np.zeros(k),
            np.empty(panels * WIDTH),
        )


class Rows(NamedTuple):
    """Rows with their labels (at first -1) and a lower bound on each one's lead (at first 0)."""

    values: Floats
    weights: Floats
    labels: Labels
    leads: Floats


@kernel(_nrt=False)
def arrange(layout: Layout, previous: Floats, centers: Floats) -> None:
    """Make the layout ready for `centers`, which have just moved from `previous`."""
    fill_panels(layout.panels, centers)
    farthest, longest, next_longest = 0, 0.0, 0.0
    for center in range(len(centers)):
        move = math.sqrt(reduced_distance(plain_int(EUCLIDEAN), previous, center, centers, center))
        layout.loss[center] = move
        if move > longest:
            farthest, longest, next_longest = center, move, longest
        else:
            next_longest = max(next_longest, move)
    for center in range(len(centers)):
        others = next_longest if center == farthest else longest
        layout.loss[center] = (layout.loss[center] + others) * (1 + MARGIN)
        _list_neighbors(layout, centers, center)


@inner_kernel
def _list_neighbors(layout: Layout, centers: Floats, center: int) -> None:
    near, reach, squares = layout.near[center], layout.reach[center], layout.scratch
    for panel in range(panel_count(len(centers))):
        store(squares, panel * WIDTH, panel_squares(centers, center, layout.panels, panel))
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
def _search_nearby(layout: Layout, values: Floats, row: int, center: int) -> tuple[int, float]:
    """The nearest of the centres around `center`, and its lead over all: positive if that is certain."""
    count = layout.near.shape[1] // WIDTH
    squares = panel_squares(values, row, layout.near_panels, center * count)
    own = math.sqrt(lane(squares, 0)) * (1 + MARGIN)
    ranking, seen = start_ranking(squares), 1
    if layout.reach[center, count * WIDTH] < 1.5 * own:
        return center, 0.0
    while seen < count and layout.reach[center, seen * WIDTH] < 2.5 * own:
        ranking = rank(ranking, panel_squares(values, row, layout.near_panels, center * count + seen), seen)
        seen += 1
    slot, first, second = leaders(ranking)
    unseen = layout.reach[center, seen * WIDTH] * (1 - MARGIN) - own
    return layout.near[center, slot], min(math.sqrt(second), unseen) * (1 - MARGIN) - math.sqrt(first)


@kernel(_nrt=False)
def reassign(
    start: int, stop: int, rows: Rows, centers: Floats, layout: Layout, sums: Sums, doubtful: Ints
) -> None:
    """Bring these rows' labels and sums up to date. `doubtful` is room for BATCH row numbers."""
    values, weights, labels, leads = rows
    has_neighbors = len(layout.near_panels) > 0 and len(centers) >= layout.near.shape[1]
    metric, panels = plain_int(EUCLIDEAN), panel_count(len(centers))
    for batch in range(start, stop, BATCH):
        # Listing the rows first keeps this loop free of unpredictable branches.
        count = 0
        for row in range(np.uint64(batch), np.uint64(min(batch + BATCH, stop))):
            leads[row] -= layout.loss[np.uint64(max(labels[row], 0))]
            doubtful[np.uint64(count)] = row
            count += not leads[row] > 0
        for place in range(count):
            row = doubtful[place]
            old = plain_int(labels[row])
            new, lead = old, 0.0
            if has_neighbors and old >= 0:
                new, lead = _search_nearby(layout, values, row, old)
            if not lead > 0:
                new, first, second = scan_panels(metric, values, row, layout.panels, plain_int(0), panels)
                lead = math.sqrt(second) * (1 - MARGIN) - math.sqrt(first)
                if first == second:
                    new = settle_tie(metric, values, row, centers, first)
            leads[row] = lead
            if new != old:
                labels[row] = new
                add_row(sums, new, values, row, weights[row])
                if old >= 0:
                    add_row(sums, old, values, row, -weights[row])
