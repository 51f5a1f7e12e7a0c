"""Lloyd's assignment step for many features and centres, with two bounds a row.

Matrix products compare every row with the centres that have moved far. The other centres' moves wear its lower
bound down, and once that meets the distance to its own centre, the row is compared with all of them again.
"""

import numpy as np

from dbclust.algorithms.centers.nearest import nearest_labels
from dbclust.algorithms.centers.screen import Screen
from dbclust.algorithms.distances.panels import MARGIN, quick_square
from dbclust.algorithms.distances.screening import lower_bounds
from dbclust.algorithms.neighbors.shortlists import frame_for
from dbclust.algorithms.primitives.jit import kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import Centers
from dbclust.algorithms.primitives.simd.singles import Singles
from dbclust.algorithms.primitives.sums import Sums, move_rows

_BOUNDS_A_PRODUCT = 1 << 21
_MOST_ROWS_A_PRODUCT = 1024
_LEADS_SAMPLED = 128
_LEAST_DISTANCE = 1e-140  # the square of less may have underflowed


class MoverSearch:
    """Keeps `labels` (at first -1) up to date."""

    def __init__(self, points: Points, labels: Labels, k: int) -> None:
        self._points, self._labels, self._frame = points, labels, frame_for(points.values)
        self._upper, self._lower = np.full(len(labels), np.inf), np.zeros(len(labels))
        self.chunk = min(_MOST_ROWS_A_PRODUCT, _BOUNDS_A_PRODUCT // k + 32)

    def move_to(self, previous: Floats, centers: Floats) -> None:
        k, offsets = len(centers), centers - previous
        self._moves = np.linalg.norm(offsets, axis=1) * (1 + MARGIN) + _LEAST_DISTANCE * offsets.any(axis=1)
        order = np.argsort(-self._moves)
        wears = np.append(self._moves[order], 0.0)
        # A row needs all centres in about the share `wear / lead` of the rounds.
        some = slice(None, None, len(self._labels) // _LEADS_SAMPLED + 1)
        leads = np.maximum(self._lower[some] - self._upper[some], _LEAST_DISTANCE)
        count = int((np.arange(k + 1) / k + np.minimum(wears[:, None] / leads, 1).mean(axis=1)).argmin())
        self._centers, self._wear, self._mover_count = centers, wears[count], count
        self._place_of = np.argsort(order)
        self._movers = self._frame.right(centers, order[:count])
        self._all = self._frame.right(centers, np.arange(k))

    def reassign(self, start: int, stop: int, sums: Sums, screen: Screen) -> None:
        values, rows = self._points.values, np.arange(start, stop)
        labels, upper, lower = self._labels[start:stop], self._upper[start:stop], self._lower[start:stop]
        upper[:] = (upper + self._moves[labels]) * (1 + MARGIN)
        lower[:] = (lower - self._wear) * (1 - MARGIN)
        if self._mover_count:
            squares = lower_bounds(self._frame.left(values, rows), self._movers)[:, : self._mover_count]
            np.minimum(lower, self._least_but(squares, self._place_of[labels]), out=lower)
        loose = np.flatnonzero((lower <= upper) & (lower > 0))
        upper[loose] = self._distances(rows[loose], labels[loose])
        if len(doubtful := rows[lower <= upper]):
            move_rows(values, self._points.weights, doubtful, self._nearest(doubtful), self._labels, sums)

    def _nearest(self, rows: Ints) -> Labels:
        """Also sets their bounds."""
        values, centers = self._points.values, self._centers
        squares = lower_bounds(self._frame.left(values, rows), self._all)
        squares[:, len(centers) :] = np.inf
        labels: Labels = squares.argmin(axis=1).astype(np.int32)
        self._upper[rows], self._lower[rows] = self._distances(rows, labels), self._least_but(squares, labels)
        if (is_close := self._lower[rows] <= self._upper[rows]).any():
            labels[is_close] = nearest_labels(Points.of(values[rows[is_close]]), Centers.of(centers))
            self._lower[rows[is_close]] = 0.0
        return labels

    def _least_but(self, squares: Singles, own: Ints | Labels) -> Floats:
        """For each row of bounds, one on the distance to all centres but its own, which may be none of them."""
        has_own = np.flatnonzero(own < squares.shape[1])
        squares[has_own, own[has_own]] = np.inf
        least: Floats = np.sqrt(np.maximum(squares.min(axis=1), 0), dtype=np.float64)
        return least * ((1 - MARGIN) / self._frame.scale)

    def _distances(self, rows: Ints, labels: Labels) -> Floats:
        """Upper bounds, and close ones."""
        squares = np.empty(len(rows))
        _measure(self._points.values, rows, self._centers, labels, squares)
        return np.sqrt(squares) * (1 + MARGIN) + _LEAST_DISTANCE


@kernel(_nrt=False)
def _measure(values: Floats, rows: Ints, centers: Floats, labels: Labels, squares: Floats) -> None:
    for place in range(len(rows)):
        squares[place] = quick_square(values, rows[place], centers, plain_int(labels[place]))
