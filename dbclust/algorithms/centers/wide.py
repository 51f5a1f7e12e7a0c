"""Lloyd's assignment step for many features, where one distance costs more than a bound for every centre.

Matrix products give each row a lower bound to each centre, and Elkan's rules (2003) keep those bounds valid
as the centres move. Single precision only ever rules centres out: where it leaves two, float64 decides.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbclust.algorithms.blas import serial_blas
from dbclust.algorithms.centers.groups import plain_int, rows_per_task
from dbclust.algorithms.centers.lane_math import prefetch
from dbclust.algorithms.centers.panels import is_nearer
from dbclust.algorithms.centers.sums import Sums, add_row
from dbclust.algorithms.jit import inner_kernel, kernel
from dbclust.algorithms.metrics import is_squared
from dbclust.algorithms.neighbors.lanes import WIDTH, lowest_lane
from dbclust.algorithms.points import Floats, Ints, Labels, Points

Singles = NDArray[np.float32]

_ROWS_IN_A_PRODUCT = 256
_ROUNDING = 2.0**-23
_UNDERFLOW = 1e-30
_LARGEST = 1e15  # a longer vector's square could overflow, so it gets no bounds


def is_wide(points: Points, k: int) -> bool:
    least_width = 48 if k >= 16 else 160
    return is_squared(points.metric) and len(points.bounds) == 2 and points.values.shape[1] >= least_width


class _Centers(NamedTuple):
    """rough: `(exact - origin) * scale`, in the units of all bounds. moves: in the last round, at most."""

    exact: Floats
    origin: Floats
    scale: float
    rough: Singles
    squares: Singles
    moves: Singles


class _Rows(NamedTuple):
    """upper: a bound on the distance to the row's centre. lower: (rows, k), infinite for that centre."""

    values: Floats
    weights: Floats
    labels: Labels
    upper: Floats
    lower: Singles


class WideSearch:
    """Keeps `labels` (at first -1) up to date. Bounds outlast a round unless they outsize the rows."""

    def __init__(self, points: Points, labels: Labels, centers: Floats, keep_bounds: bool) -> None:
        (count, width), k = points.values.shape, len(centers)
        self._points, self._labels = points, labels
        self._upper = np.empty(count)
        self._lower = np.empty((count, k), np.float32) if keep_bounds and k <= 2 * width else None
        self._origin = np.median(centers[:: max(1, k // 16)], axis=0)
        self._scale = 1 / (float(np.median(np.abs(centers - self._origin).max(axis=1))) or 1.0)
        self.chunk = max(_ROWS_IN_A_PRODUCT, rows_per_task(k * width // 16))
        self.move_to(centers, centers)

    def move_to(self, previous: Floats, centers: Floats) -> None:
        with np.errstate(over="ignore"):
            rough = ((centers - self._origin) * self._scale).astype(np.float32)
            moves = np.linalg.norm((centers - previous) * self._scale, axis=1) * (1 + 4 * _ROUNDING)
            squares = np.einsum("ij,ij->i", rough, rough)
            self._centers = _Centers(
                centers, self._origin, self._scale, rough, squares, moves.astype(np.float32)
            )

    def reassign(self, start: int, stop: int, sums: Sums) -> None:
        """Sums of no clusters are left alone."""
        centers, points = self._centers, self._points
        k, width = centers.rough.shape
        rough, products = (np.empty((_ROWS_IN_A_PRODUCT, size), np.float32) for size in (width, k))
        waiting = np.empty(_ROWS_IN_A_PRODUCT, np.int64)
        part = slice(start, stop)
        lower = np.empty((stop - start, k), np.float32) if self._lower is None else self._lower[part]
        rows = _Rows(points.values[part], points.weights[part], self._labels[part], self._upper[part], lower)
        row, count = 0, 0
        with serial_blas(), np.errstate(all="ignore"):
            while row < stop - start or count:
                np.matmul(rough[:count], centers.rough.T, out=products[:count])
                arguments = (rows, centers, sums, self._lower is not None, rough, products, waiting)
                row, count = _go_on(row, count, *arguments)


@kernel(_nrt=False)
def _go_on(
    row: int,
    count: int,
    rows: _Rows,
    centers: _Centers,
    sums: Sums,
    has_bounds: bool,
    rough: Singles,
    products: Singles,
    waiting: Ints,
) -> tuple[int, int]:
    """Settle the `count` waiting rows from their products, then go on from `row` until enough wait again."""
    for place in range(count):
        square = _square(rough[place])
        guess = _bounds_from_products(square, products[place], centers, rows.lower[waiting[place]])
        _settle(rows, waiting[place], rough[place], guess, centers, sums, len(centers.rough))
    count = 0
    while row < len(rows.values) and count < len(waiting):
        label = plain_int(rows.labels[row])
        known = has_bounds and label >= 0
        if known:
            for center in range(0, len(centers.rough), 2 * WIDTH):
                prefetch(rows.lower, min(row + 2, len(rows.values) - 1), center)
            rows.upper[row] += centers.moves[label] * (1 + _ROUNDING)
        if not known or _loosen(
            rows.lower[row], centers.moves, np.float32(rows.upper[row] * (1 + _ROUNDING))
        ):
            values, single = rows.values[row], rough[count]
            for feature in range(len(values)):
                single[feature] = (values[feature] - centers.origin[feature]) * centers.scale
            for feature in range(0, len(values), WIDTH):  # where one row is in doubt, most are
                prefetch(rows.values, min(row + 1, len(rows.values) - 1), feature)
            if not known or not _settle(
                rows, row, single, label, centers, sums, max(8, len(centers.rough) // 4)
            ):
                waiting[count] = row
                count += 1
        row += 1
    return row, count


@kernel(_nrt=False)
def _loosen(lower: Singles, moves: Singles, upper: np.float32) -> int:
    """Allow for the centres' moves. Returns how many may now be within `upper`."""
    rivals = np.int32(0)
    for center in range(len(lower)):
        bound = (lower[center] - moves[center]) * np.float32(1 - 2 * _ROUNDING)
        lower[center] = bound
        rivals = np.int32(rivals + (not bound > upper))
    return int(rivals)


@kernel(_nrt=False)
def _bounds_from_products(square: np.float32, products: Singles, centers: _Centers, lower: Singles) -> int:
    """Returns a likely nearest centre."""
    share, squares = np.float32(1 - (centers.rough.shape[1] + 16) * _ROUNDING), centers.squares
    for center in range(len(lower)):
        both = square + squares[center]
        least = both * share - np.float32(2) * products[center] - np.float32(_UNDERFLOW)
        lower[center] = np.sqrt(least if least > 0 and both < np.float32(_LARGEST**2) else np.float32(0))
    guess, smallest = 0, lower[0]
    for center in range(len(lower)):
        if lower[center] < smallest:
            guess, smallest = center, lower[center]
    return guess


@kernel(_nrt=False)
def _settle(
    rows: _Rows, row: int, rough: Singles, guess: int, centers: _Centers, sums: Sums, most: int
) -> bool:
    """Find the row's centre, measuring only rivals of `guess`. Gives up if there are more than `most`."""
    lower, length = rows.lower[row], math.sqrt(_square(rough))
    least, upper = _distance_range(rough, length, centers, guess)
    limit, rivals = np.float32(upper * (1 + _ROUNDING)), 0
    lower[guess] = np.inf
    for center in range(len(lower)):
        rivals += not lower[center] > limit
    if rivals > most:
        return False
    best = guess
    for first in range(0, len(lower) if rivals else 0, 64):
        listed = _not_above(lower[first : first + 64], limit)
        while listed:
            center = first + lowest_lane(listed)
            listed &= listed - 1
            if center == guess:
                continue
            other_least, other_upper = _distance_range(rough, length, centers, center)
            lower[center] = other_least
            if other_least <= upper and (
                other_upper < least or is_nearer(rows.values, row, centers.exact, center, best)
            ):
                lower[best], lower[center] = least, np.inf
                best, least, upper = center, other_least, other_upper
    old = plain_int(rows.labels[row])
    rows.labels[row], rows.upper[row] = best, upper
    if best != old and len(sums.weights):
        add_row(sums, best, rows.values, row, rows.weights[row])
        if old >= 0:
            add_row(sums, old, rows.values, row, -rows.weights[row])
    return True


@inner_kernel
def _not_above(bounds: Singles, limit: np.float32) -> int:
    """A bit for each of up to 64 bounds. This loop is vectorised, as one that branched on each is not."""
    mask = 0
    for place in range(len(bounds)):
        mask |= (not bounds[place] > limit) << place
    return mask


@inner_kernel
def _distance_range(rough: Singles, length: float, centers: _Centers, center: int) -> tuple[float, float]:
    distance = math.sqrt(np.float64(_squared_distance(rough, centers.rough[center])))
    if not length + distance < _LARGEST:
        return 0.0, np.inf
    error = (distance * (len(rough) / 4 + 8) + 2 * length) * _ROUNDING + _UNDERFLOW**0.5
    return distance - error, distance + error


@kernel(_nrt=False, fastmath={"reassoc", "contract"})
def _squared_distance(left: Singles, right: Singles) -> np.float32:
    total = np.float32(0)
    for feature in range(len(left)):
        difference = left[feature] - right[feature]
        total += difference * difference
    return total


@kernel(_nrt=False, fastmath={"reassoc", "contract"})
def _square(vector: Singles) -> np.float32:
    total = np.float32(0)
    for feature in range(len(vector)):
        total += vector[feature] * vector[feature]
    return total
