"""The step to which a table's values were rounded. Gaps that small say nothing about its clusters."""

import numpy as np

from dbclust.algorithms.distances.metrics import COSINE, EARTH_RADIUS, HAVERSINE
from dbclust.algorithms.primitives.points import Floats, Points
from dbclust.algorithms.primitives.segments import bounds_of, per_row, places_in_group, sizes_of
from dbclust.algorithms.primitives.sorting import value_order

_SAMPLE_ROWS = 4096
_LEAST_STEPS = 4  # fewer even gaps are those of categories, or of chance
_TOLERANCE = 1e-4


def rounding_steps(points: Points) -> Floats:
    """For each group of distinct points, the largest step of a feature that lies on a lattice, or 0.

    A feature does if its least gap between successive values is also a quarter or more of all those gaps.
    """
    sizes = sizes_of(points.bounds)
    steps, bounds = np.zeros(len(sizes)), bounds_of(np.minimum(sizes, _SAMPLE_ROWS))
    if points.metric == COSINE:
        return steps
    strides = per_row(np.maximum(sizes / _SAMPLE_ROWS, 1), bounds)
    rows = per_row(points.bounds[:-1], bounds) + (places_in_group(bounds) * strides).astype(np.int64)
    sample, starts = points.values.take(rows, axis=0), bounds[:-1]
    if points.metric == HAVERSINE:  # latitude stands for both
        sample = EARTH_RADIUS * np.arcsin(sample[:, 2:])
    if len(sizes) == 1:
        sample.sort(axis=0)
    else:
        for column in sample.T:
            column[:] = column[value_order(column[:, None].copy(), bounds)]
    gaps = np.diff(sample, axis=0, prepend=sample[:1])
    gaps[starts] = 0
    is_gap = gaps > 0
    least = np.minimum.reduceat(np.where(is_gap, gaps, np.inf), starts)
    is_least = is_gap & (gaps <= least.repeat(sizes_of(bounds), axis=0) * (1 + _TOLERANCE))
    even, count = (np.add.reduceat(flags, starts, dtype=np.int64) for flags in (is_least, is_gap))
    return np.max(least, axis=1, out=steps, initial=0, where=(even >= _LEAST_STEPS) & (4 * even >= count))
