"""Each row's few nearest centres. Matrix products rule the others out, and float64 ranks what is left."""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.panels import quick_square
from dbclust.algorithms.distances.screening import Frame, lower_bounds, scale_for
from dbclust.algorithms.neighbors.products import LowerBounds, within
from dbclust.algorithms.primitives.blas import serial_blas
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lanes import SINGLES, lowest_lane

_ROWS_A_PRODUCT = 1024
_CENTERS_A_PRODUCT = 2048


class Shortlists(NamedTuple):
    """(n, length), nearest first, and of equally near centres the earlier. A free place has -1 and infinity."""

    centers: Ints
    squares: Floats

    @classmethod
    def empty(cls, count: int, length: int) -> "Shortlists":
        return cls(np.full((count, length), -1), np.full((count, length), np.inf))


def frame_for(values: Floats) -> Frame:
    """By medians, which an outlier cannot move. A poor choice only costs time."""
    some = values[:: len(values) // 32 + 1]
    origin = np.median(some, axis=0)
    return Frame(origin, scale_for(float(np.median(np.abs(some - origin).max(axis=1))) or 1.0))


class Ranker:
    """Holds some rows in single precision, to rank one set of centres after another."""

    def __init__(self, values: Floats) -> None:
        self._values, self._frame = values, frame_for(values)
        self._factors = runtime.run_chunks(
            lambda start, stop: self._frame.left(values, np.arange(start, stop)),
            len(values),
            chunk=_ROWS_A_PRODUCT,
        )

    def nearest(self, centers: Floats, length: int) -> Shortlists:
        lists = Shortlists.empty(len(self._values), min(length, len(centers)))
        self.offer(centers, 0, lists)
        return lists

    def offer(self, centers: Floats, first: int, lists: Shortlists) -> None:
        """Enter the centres from `first` on in the lists."""
        parts = np.split(
            np.arange(first, len(centers)), range(0, len(centers) - first, _CENTERS_A_PRODUCT)[1:]
        )
        factors = [self._frame.right(centers, part) for part in parts]

        def rank(start: int, stop: int) -> None:
            rows, hopefuls = np.arange(start, stop), Shortlists.empty(1, lists.centers.shape[1])
            for part, factor in zip(parts, factors, strict=True):
                squares = lower_bounds(self._factors[start // _ROWS_A_PRODUCT], factor)
                _rank(
                    self._values, centers, LowerBounds(rows, part, squares, self._frame.unit), hopefuls, lists
                )

        with serial_blas():
            runtime.run_chunks(rank, len(self._values), chunk=_ROWS_A_PRODUCT, name="ranking centres")


@kernel(_nrt=False)
def _rank(
    values: Floats, centers: Floats, bounds: LowerBounds, hopefuls: Shortlists, lists: Shortlists
) -> None:
    """The centres with the least bounds are measured first, after which few others need to be."""
    last = lists.centers.shape[1] - 1
    for a in range(len(bounds.left)):
        row = bounds.left[a]
        for place in range(last + 1):
            hopefuls.centers[0, place], hopefuls.squares[0, place] = -1, lists.squares[row, last]
        for first in range(0, len(bounds.right), SINGLES):
            lanes = within(bounds, a, first, hopefuls.squares[0, last])
            while lanes:
                b = first + lowest_lane(lanes)
                lanes &= lanes - 1
                _enter(hopefuls, plain_int(0), b, bounds.squares[a, b] * bounds.unit)
        for b in hopefuls.centers[0]:
            if b >= 0:
                _enter(lists, row, bounds.right[b], quick_square(values, row, centers, bounds.right[b]))
                bounds.squares[a, b] = np.nan  # which is within no limit
        for first in range(0, len(bounds.right), SINGLES):
            lanes = within(bounds, a, first, lists.squares[row, last])
            while lanes:
                center = bounds.right[first + lowest_lane(lanes)]
                lanes &= lanes - 1
                _enter(lists, row, center, quick_square(values, row, centers, center))


@inner_kernel
def _enter(lists: Shortlists, row: int, center: int, square: float) -> None:
    centers, squares = lists.centers[row], lists.squares[row]
    place = len(centers)
    while place and (
        square < squares[place - 1] or (square == squares[place - 1] and center < centers[place - 1])
    ):
        place -= 1
        if place + 1 < len(centers):
            centers[place + 1], squares[place + 1] = centers[place], squares[place]
    if place < len(centers):
        centers[place], squares[place] = center, square
