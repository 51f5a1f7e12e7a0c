"""What makes two points neighbours: a distance within the limit and, if they have times, a gap within one."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.metrics import accumulate
from dbclust.algorithms.neighbors.tree import SPAN
from dbclust.algorithms.primitives.jit import inner_kernel, plain_int
from dbclust.algorithms.primitives.points import Floats
from dbclust.algorithms.primitives.simd.lanes import WIDTH, Lanes, load, spread


class Neighborhood(NamedTuple):
    """The points in an index's order. Both arrays have SPAN entries of padding."""

    columns: Floats  # (d, n + SPAN)
    times: Floats  # empty if there are none
    metric: int
    limit: float  # a reduced distance
    max_gap: float
    plain_width: int  # d, if there are no times and the metric sums squares; else 0


@inner_kernel
def packet_near(space: Neighborhood, i: int, first: int) -> int:
    """The mask of position i's neighbours among the eight positions from `first` on."""
    if space.plain_width == 2 or space.plain_width == 3:
        return _within_few(space, i, first, space.limit)
    reduced = spread(0.0)
    for feature in range(len(space.columns)):
        reduced = accumulate(space.metric, reduced, _differences(space.columns, feature, i, first))
    near = int(reduced <= spread(space.limit))
    return near & _in_time(space, i, first) if len(space.times) else near


@inner_kernel
def _differences(columns: Floats, feature: int, i: int, first: int) -> Lanes:
    return load(columns, (feature, first)) - spread(columns[feature, np.uint64(i)])


@inner_kernel
def _within_few(space: Neighborhood, i: int, first: int, limit: float) -> int:
    """`packet_near` unrolled for two or three features, where the loop would cost more than its body."""
    x, y = (
        _differences(space.columns, plain_int(0), i, first),
        _differences(space.columns, plain_int(1), i, first),
    )
    reduced = x * x + y * y
    if space.plain_width == 3:
        z = _differences(space.columns, plain_int(2), i, first)
        reduced = reduced + z * z
    return int(reduced <= spread(limit))


@inner_kernel
def _in_time(space: Neighborhood, i: int, first: int) -> int:
    return int(abs(load(space.times, first) - spread(space.times[i])) <= spread(space.max_gap))


@inner_kernel
def span_near(space: Neighborhood, i: int, first: int, end: int, limit: float) -> int:
    """The mask of the positions within `limit` of i, among up to SPAN of those in `first:end`."""
    if space.plain_width == 2 or space.plain_width == 3:
        near = _within_few(space, i, first, limit) | _within_few(space, i, first + WIDTH, limit) << WIDTH
        if end - first > 2 * WIDTH:
            near |= _within_few(space, i, first + 2 * WIDTH, limit) << 2 * WIDTH
            near |= _within_few(space, i, first + 3 * WIDTH, limit) << 3 * WIDTH
    else:
        limits = spread(limit)
        a, b, c, d = span_distances(space.columns, i, first, space.metric, limits)
        near = (
            (a <= limits) | (b <= limits) << WIDTH | (c <= limits) << 2 * WIDTH | (d <= limits) << 3 * WIDTH
        )
        for shift in range(0, SPAN if len(space.times) else 0, WIDTH):
            near &= ~((0xFF ^ _in_time(space, i, first + shift)) << shift)
    return near & (1 << min(end - first, SPAN)) - 1


@inner_kernel
def span_distances(columns: Floats, i: int, first: int, metric: int, limits: Lanes) -> tuple[Lanes, ...]:
    """From position i to the SPAN from `first` on. It may stop short once all are past the limit."""
    a = b = c = d = spread(0.0)  # four sums at once keep the processor's adders busy
    for feature in range(len(columns)):
        value = spread(columns[feature, np.uint64(i)])
        a = accumulate(metric, a, load(columns, (feature, first)) - value)
        b = accumulate(metric, b, load(columns, (feature, first + WIDTH)) - value)
        c = accumulate(metric, c, load(columns, (feature, first + 2 * WIDTH)) - value)
        d = accumulate(metric, d, load(columns, (feature, first + 3 * WIDTH)) - value)
        if feature & 15 == 15 and not min(min(a, b), min(c, d)) <= limits:
            break
    return a, b, c, d


@inner_kernel
def distance_between(space: Neighborhood, i: int, j: int) -> float:
    reduced = 0.0
    for feature in range(len(space.columns)):
        reduced = accumulate(space.metric, reduced, space.columns[feature, i] - space.columns[feature, j])
    return reduced


@inner_kernel
def comes_before(space: Neighborhood, i: int, j: int) -> bool:
    """By values, then by time."""
    for feature in range(len(space.columns)):
        if space.columns[feature, i] != space.columns[feature, j]:
            return bool(space.columns[feature, i] < space.columns[feature, j])
    return len(space.times) > 0 and space.times[i] < space.times[j]
