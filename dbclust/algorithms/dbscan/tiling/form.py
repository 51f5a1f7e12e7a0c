"""Rows as they travel between the steps: one float64 matrix, so that an engine only moves bytes."""

import math
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.dbscan import method
from dbclust.algorithms.distances.metrics import CHEBYSHEV, MANHATTAN, reduced_radius
from dbclust.algorithms.neighbors.reach import span_of
from dbclust.algorithms.primitives.points import Floats, Ints, Labels, Points

_MARGIN = 2.0**-10  # far more than rounding can move a distance by
_LONGEST = 1e280


class RowFormat(NamedTuple):
    """The call's options, and the columns that they give a row: id, values, time, weight, raw values.

    Values and time are a row's *place*. An id is a whole number from 0 to 2^53 that no other row has.
    width: how many values there are.
    raw_width: 0, unless the values differ from those in the user's units, which settle the clusters' numbers.
    """

    metric: int
    eps: float
    min_pts: int
    width: int
    raw_width: int = 0
    max_gap: float | None = None
    weighted: bool = False

    @property
    def timed(self) -> bool:
        return self.max_gap is not None

    @property
    def place_width(self) -> int:
        return self.width + self.timed

    @property
    def row_width(self) -> int:
        return 1 + self.place_width + self.weighted + self.raw_width

    def pack(self, ids: Ints, points: Points, times: Floats | None, raw: Floats) -> Floats:
        time = [] if times is None else [times]
        weight = [points.weights] if self.weighted else []
        return np.column_stack([ids, points.values, *time, *weight, raw[:, : self.raw_width]])

    def places(self, rows: Floats) -> Floats:
        return rows[:, 1 : 1 + self.place_width]

    def times(self, rows: Floats) -> Floats | None:
        return rows[:, self.place_width] if self.timed else None

    def weights(self, rows: Floats) -> Floats:
        return rows[:, 1 + self.place_width].copy() if self.weighted else np.ones(len(rows))

    def points(self, rows: Floats) -> Points:
        return Points.of(_copied(rows[:, 1 : 1 + self.width]), self.weights(rows), self.metric)

    def members(self, rows: Floats) -> Floats:
        """What clusters of equal size are compared by."""
        if not self.raw_width:
            return _copied(self.places(rows))
        return np.hstack([rows[:, -self.raw_width :], self.places(rows)[:, self.width :]])

    def dbscan(self, rows: Floats) -> tuple[Labels, method.Roles]:
        found = method.run(self.points(rows), self.eps, self.min_pts, self.times(rows), self.max_gap)
        return found.labels, found.columns["role"]

    def reach(self) -> Floats:
        """Along each axis, no less than two neighbours can be apart."""
        return self._lengths(1) * (1 + _MARGIN)

    def cells(self, rows: Floats) -> tuple[Floats, Floats]:
        """The corners of each row's *cell*: a closed box so small that any two rows in it are neighbours."""
        diagonal = {CHEBYSHEV: 1, MANHATTAN: self.width}.get(self.metric, math.sqrt(self.width))
        # A weightless row goes with its nearest core point. In a cell half as wide, that reaches all the others.
        halves = 2 if self.weighted and not self.timed else 1
        places, sides = self.places(rows), self._lengths(1 / diagonal / halves) * (1 - _MARGIN)
        with np.errstate(all="ignore"):
            cells = np.floor(places / sides)
            low, high = cells * sides, (cells + 1) * sides
            is_sound = (low <= places) & (places <= high) & (high - low <= sides * (1 + _MARGIN / 4))
        # Where float64 is too coarse for the grid, or max_gap is 0, a cell is one value wide.
        return np.where(is_sound, low, places), np.where(is_sound, high, places)

    def _lengths(self, share_of_eps: float) -> Floats:
        span = min(span_of(self.metric, reduced_radius(self.metric, self.eps)), _LONGEST)
        gap = [] if self.max_gap is None else [min(self.max_gap, _LONGEST)]
        return np.array([span * share_of_eps] * self.width + gap)


def _copied(columns: Floats) -> Floats:
    """NumPy copies a narrow matrix several times faster when it takes each row for one item."""
    return columns.view(f"V{8 * columns.shape[1]}").copy().view(np.float64)
