"""The step to which a table's values were rounded. Gaps that small say nothing about its clusters."""

import numpy as np

from dbclust.algorithms.distances.metrics import COSINE, EARTH_RADIUS, HAVERSINE
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.segments import bounds_of, per_row, places_in_group, sizes_of
from dbclust.algorithms.primitives.sorting import value_order

_SAMPLE_ROWS = 4096
_LEAST_STEPS = 4  # fewer even gaps are those of categories, or of chance
_TOLERANCE = 1e-4


def rounding_steps(points: Points) -> Floats:
    """For each group of distinct points, the largest step of a feature that lies on a lattice, or 0.

    A feature does if a quarter or more of the gaps between its successive values equal their lower quartile.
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
    gaps = np.diff(_sorted_columns(sample, bounds), axis=0, prepend=0)
    gaps[starts] = 0
    gaps[gaps == 0] = np.inf
    gaps = _sorted_columns(gaps, bounds)
    counts = np.add.reduceat(gaps < np.inf, starts, dtype=np.int64)
    quartiles = np.take_along_axis(gaps, starts[:, None] + np.maximum(counts - 1, 0) // 4, axis=0)
    usual = quartiles.repeat(sizes_of(bounds), axis=0)
    is_usual = (gaps >= usual * (1 - _TOLERANCE)) & (gaps < usual * (1 + _TOLERANCE))
    even = np.add.reduceat(is_usual, starts, dtype=np.int64)
    return np.max(
        quartiles, axis=1, out=steps, initial=0, where=(even >= _LEAST_STEPS) & (4 * even >= counts)
    )


def _sorted_columns(values: Floats, bounds: Ints) -> Floats:
    if len(bounds) == 2:
        return np.sort(values, axis=0)
    return np.column_stack([column[value_order(column[:, None].copy(), bounds)] for column in values.T])
