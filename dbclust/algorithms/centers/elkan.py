"""Lloyd's assignment step for many features, where one distance costs more than a bound for every centre.

The screen gives each row a lower bound to each centre, and Elkan's rules (2003) keep those bounds valid as
the centres move. Single precision only ever rules centres out: where it leaves two, float64 decides.
"""

import math
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.centers.assignment import apply_changes
from dbclust.algorithms.centers.screen import Screen, aim, screen_rows, take_centers
from dbclust.algorithms.distances.panels import is_nearer
from dbclust.algorithms.distances.screening import HUGE, ROUNDING, TINY
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.simd.lane_math import prefetch, square_root
from dbclust.algorithms.primitives.simd.lanes import lowest_lane
from dbclust.algorithms.primitives.simd.singles import (
    SPAN,
    Singles,
    aligned_singles,
    every,
    read,
    total,
    write,
)
from dbclust.algorithms.primitives.sums import Sums, move_rows

_ALL = (1 << SPAN) - 1
_FEW_SINGLES = 40_000_000
_LINE = 16  # singles in a cache line


def suits_elkan(points: Points, k: int) -> bool:
    """Whether a bound for every row and centre saves time, and takes little memory or a third of the rows'."""
    count, width = points.values.shape
    return width >= 128 and 32 <= k <= 2 * width and (3 * k <= 2 * width or count * k <= _FEW_SINGLES)


class _ElkanCenters(NamedTuple):
    """singles: in float32, in the screen's units, as all bounds are. moves: upper bounds on their last moves."""

    exact: Floats
    singles: Singles
    moves: Singles


class _ElkanRows(NamedTuple):
    """singles: all rows, or of a large table only the one in hand. lengths: those of the rows as singles.

    upper: a bound on the distance to the row's centre.
    lower: a bound for each centre, but infinite for the row's own and for the padding.
    """

    values: Floats
    weights: Floats
    labels: Labels
    singles: Singles
    lengths: Floats
    upper: Floats
    lower: Singles


class ElkanSearch:
    """Keeps `labels` (at first -1) up to date."""

    def __init__(self, points: Points, labels: Labels, centers: Floats) -> None:
        (count, width), k = points.values.shape, len(centers)
        singles = aligned_singles(count if count * width <= _FEW_SINGLES else 1, width + -width % SPAN)
        lower = aligned_singles(count, k + -k % SPAN)
        self._rows = _ElkanRows(
            points.values, points.weights, labels, singles, np.empty(count), np.empty(count), lower
        )
        self._screen = Screen.empty(k, width)
        aim(self._screen, points.values, 0, count, centers)

    def move_to(self, previous: Floats, centers: Floats) -> None:
        (k, width), (origin, scale) = centers.shape, self._screen[:2]
        singles, moves = (
            aligned_singles(k, self._rows.singles.shape[1]),
            aligned_singles(self._rows.lower.shape[1]),
        )
        take_centers(self._screen, centers)
        with np.errstate(over="ignore"):
            singles[:, :width] = (centers - origin) * scale
            moves[:k] = np.linalg.norm((centers - previous) * scale, axis=1) * (1 + 4 * ROUNDING)
        self._centers = _ElkanCenters(centers, singles, moves)

    def reassign(self, start: int, stop: int, sums: Sums, screen: Screen) -> None:
        shared, k = self._screen, len(self._centers.exact)
        screen = screen._replace(
            origin=shared.origin, scale=shared.scale, doubled=shared.doubled, squares=shared.squares
        )
        rivals, squares = np.empty(k + SPAN, np.int64), np.empty(k + SPAN, np.float32)
        rows = self._rows
        if len(rows.singles) == 1:
            rows = rows._replace(singles=aligned_singles(*rows.singles.shape))
        _reassign(start, stop, rows, self._centers, sums, screen, rivals, squares)


@kernel(_nrt=False)
def _reassign(
    start: int,
    stop: int,
    rows: _ElkanRows,
    centers: _ElkanCenters,
    sums: Sums,
    screen: Screen,
    rivals: Ints,
    squares: Singles,
) -> None:
    waiting, previous = 0, screen.previous
    for row in range(start, stop):
        later = min(row + 2, stop - 1)
        old = new = plain_int(rows.labels[row])
        if old < 0:
            _store_singles(rows, row, screen)
        else:
            for center in range(0, rows.lower.shape[1], _LINE):
                prefetch(rows.lower, (later, center))
            if _shift_bounds(rows, row, centers.moves, old):
                for feature in range(0, rows.singles.shape[1], _LINE):  # where one row is in doubt, most are
                    prefetch(rows.singles, (_slot(rows, later), feature))
                if len(rows.singles) == 1:
                    for feature in range(0, rows.values.shape[1], _LINE // 2):
                        prefetch(rows.values, (later, feature))
                    _store_singles(rows, row, screen)
                new = _measure_rivals(rows, row, old, centers, rivals, squares)
        screen.listed[waiting], screen.labels[waiting] = row, new
        if new < 0:
            previous[waiting] = old
            waiting += 1
        elif new != old:
            moved = screen.listed[waiting : waiting + 1]
            move_rows(rows.values, rows.weights, moved, screen.labels[waiting:], rows.labels, sums)
        if waiting == SPAN or row == stop - 1:
            screen_rows(screen, rows.values, centers.exact, waiting)
            _take_bounds(rows, screen, len(centers.exact), waiting)
            apply_changes(rows.values, rows.weights, rows.labels, previous, screen, waiting, sums)
            waiting = 0


@inner_kernel
def _slot(rows: _ElkanRows, row: int) -> int:
    return min(row, len(rows.singles) - 1)


@inner_kernel
def _store_singles(rows: _ElkanRows, row: int, screen: Screen) -> None:
    values, singles, scale = rows.values[row], rows.singles[_slot(rows, row)], screen.scale[0]
    for feature in range(len(values)):
        singles[feature] = (values[feature] - screen.origin[feature]) * scale
    squares = every(0.0)
    for feature in range(0, len(singles), SPAN):
        squares = squares + read(singles, feature) * read(singles, feature)
    rows.lengths[row] = math.sqrt(total(squares))


@inner_kernel
def _take_bounds(rows: _ElkanRows, screen: Screen, k: int, count: int) -> None:
    """Copy the bounds of the rows that the screen has just measured."""
    lengths, zero = read(screen.lengths, 0), every(0.0)
    for center in range(k):
        write(screen.scores, (center, 0), square_root(max(read(screen.scores, (center, 0)) + lengths, zero)))
    for slot in range(count):
        row = screen.listed[slot]
        lower, has_bounds = rows.lower[row], screen.lengths[slot] < HUGE / 2
        for center in range(k):
            lower[center] = screen.scores[center, slot] if has_bounds else 0.0
        for center in range(k, len(lower)):
            lower[center] = np.inf
        lower[screen.labels[slot]], rows.upper[row] = np.inf, math.sqrt(np.float64(screen.upper[slot]))


@inner_kernel
def _shift_bounds(rows: _ElkanRows, row: int, moves: Singles, label: int) -> bool:
    """Allow for the centres' moves. Returns whether another may now be as near as the row's own."""
    rows.upper[row] += moves[label]
    upper, clear = every(rows.upper[row] * (1 + ROUNDING)), _ALL
    for center in range(0, len(moves), SPAN):
        lower = (read(rows.lower, (row, center)) - read(moves, center)) * every(1 - 2 * ROUNDING)
        write(rows.lower, (row, center), lower)
        clear &= upper < lower
    return clear != _ALL


@inner_kernel
def _measure_rivals(
    rows: _ElkanRows, row: int, label: int, centers: _ElkanCenters, rivals: Ints, squares: Singles
) -> int:
    """The row's nearest centre, or -1 if its own has so many rivals that the screen is quicker."""
    lower, length, k = rows.lower[row], rows.lengths[row], len(centers.singles)
    least, upper = _distance_range(
        _square(rows.singles, _slot(rows, row), centers.singles, label), length, rows.singles.shape[1]
    )
    limit, count = every(upper * (1 + ROUNDING)), 0
    for first in range(0, len(lower), SPAN):
        listed = ~(limit < read(lower, first)) & _ALL
        while listed:
            rivals[count] = first + lowest_lane(listed)
            listed &= listed - 1
            count += 1
        if count > k // 4:
            return -1
    if count and (rivals[count - 1] >= k or not upper < np.inf):
        return -1
    # Apart from the comparisons, so that the processor can work on several at a time.
    for place in range(count):
        squares[place] = _square(rows.singles, _slot(rows, row), centers.singles, rivals[place])
    best = label
    for place in range(count):
        center = rivals[place]
        other_least, other_upper = _distance_range(squares[place], length, rows.singles.shape[1])
        lower[center] = other_least
        if (
            other_least <= upper
            and center != label
            and (other_upper < least or is_nearer(rows.values, row, centers.exact, center, best))
        ):
            lower[best] = least
            best, least, upper = center, other_least, other_upper
    lower[best], rows.upper[row] = np.inf, upper
    return best


@inner_kernel
def _square(rows: Singles, row: int, centers: Singles, center: int) -> np.float32:
    squares = every(0.0)
    for feature in range(0, rows.shape[1], SPAN):
        differences = read(rows, (row, feature)) - read(centers, (center, feature))
        squares = squares + differences * differences
    square: np.float32 = total(squares)
    return square


@inner_kernel
def _distance_range(square: np.float32, length: float, width: int) -> tuple[float, float]:
    distance = np.float64(np.sqrt(square))
    if not length + distance < HUGE**0.5:
        return 0.0, np.inf
    error = (distance * (width / SPAN + 8) + 2 * length) * ROUNDING + TINY**0.5
    return distance - error, distance + error
