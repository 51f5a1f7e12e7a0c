"""A method's `eps` and `max_gap` as a `Reach`."""

import math

import numpy as np

from dbclust.algorithms.distances.metrics import is_squared, reduced_radius
from dbclust.algorithms.neighbors.interface import Reach
from dbclust.algorithms.primitives.points import Floats, Points

LARGEST = 1e280  # a length that a grid's arithmetic cannot overflow


def span_of(metric: int, limit: float) -> float:
    """How far apart two neighbours can be along one feature."""
    return math.sqrt(limit) if is_squared(metric) else limit


def with_reach(
    points: Points, eps: float, time: Floats | None, max_gap: float | None
) -> tuple[Points, Reach]:
    """Time becomes a last column, scaled exactly, by a power of two, to make `max_gap` about `eps` long."""
    limit = reduced_radius(points.metric, float(eps))
    if time is None or max_gap is None:
        return points, Reach(limit)
    if max_gap == 0:  # only equal times are near
        time, max_gap = np.unique_inverse(time).inverse_indices.astype(np.float64), 0.5
    span, latest = min(span_of(points.metric, limit), LARGEST), max(-time.min(), time.max())
    room = max(0, math.frexp(LARGEST)[1] - math.frexp(latest)[1])
    power = min(math.frexp(span)[1] - math.frexp(max_gap)[1], room)
    values = np.column_stack([points.values, np.ldexp(time, power)])
    return points._replace(values=values), Reach(limit, math.ldexp(max_gap, power))


def axis_radii(points: Points, reach: Reach) -> Floats:
    radii = np.full(points.values.shape[1], span_of(points.metric, reach.limit))
    if reach.max_gap is not None:
        radii[-1] = reach.max_gap
    return radii
