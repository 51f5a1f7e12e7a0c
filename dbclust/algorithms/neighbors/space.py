"""What makes two points neighbours: a distance within the limit and, if they have times, a gap within one."""

import math
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.jit import kernel
from dbclust.algorithms.metrics import CHEBYSHEV, EUCLIDEAN, MANHATTAN, accumulate
from dbclust.algorithms.neighbors.lanes import Lanes, choose, load, spread
from dbclust.algorithms.neighbors.tree import inner_kernel
from dbclust.algorithms.points import Floats


class Space(NamedTuple):
    """The points in an index's order. Both arrays are padded for loading into lanes."""

    columns: Floats  # (d, n + WIDTH)
    times: Floats  # empty if there are none
    metric: int
    limit: float  # a reduced distance
    max_gap: float
    plain_width: int  # d, if there are no times and the metric sums squares; else 0


def is_squared(metric: int) -> bool:
    return metric not in (MANHATTAN, CHEBYSHEV)


def span_of(metric: int, limit: float) -> float:
    """How far apart two neighbours can be along one feature."""
    return math.sqrt(limit) if is_squared(metric) else limit


@kernel(inline="always")
def _reduced(columns: Floats, i: int, first: int, metric: int, width: int) -> Lanes:
    reduced = spread(0.0)
    for feature in range(width):
        difference = load(columns, (feature, first)) - spread(columns[feature, np.uint64(i)])
        reduced = accumulate(metric, reduced, difference)
    return reduced


@inner_kernel
def distances_from(space: Space, i: int, first: int) -> Lanes:
    """From position i to the eight from `first` on; NaN, which is within no limit, if too far off in time."""
    if space.plain_width == 2:  # with constants, the loop over features is unrolled
        return _reduced(space.columns, i, first, EUCLIDEAN, 2)
    if space.plain_width == 3:
        return _reduced(space.columns, i, first, EUCLIDEAN, 3)
    if space.plain_width:
        return _reduced(space.columns, i, first, EUCLIDEAN, space.plain_width)
    reduced = _reduced(space.columns, i, first, space.metric, len(space.columns))
    if len(space.times):
        gaps = abs(load(space.times, first) - spread(space.times[i]))
        reduced = choose(gaps <= spread(space.max_gap), reduced, spread(np.nan))
    return reduced


@inner_kernel
def comes_before(space: Space, i: int, j: int) -> bool:
    """By values, then by time."""
    for feature in range(len(space.columns)):
        if space.columns[feature, i] != space.columns[feature, j]:
            return bool(space.columns[feature, i] < space.columns[feature, j])
    return len(space.times) > 0 and space.times[i] < space.times[j]
