"""Distinct rows that are so close that the squares of their differences leave float64."""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.columns import rows_per_chunk
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Points
from dbclust.algorithms.primitives.sorting import distinct_points

# Two floats differ by 1e-16 of their size or more. So only values under this can be too close to square.
TINY = 1e-137


def blurs(points: Points, k: int | None) -> bool:
    """Whether some group has distinct rows whose distance underflows to 0.

    Given `k`, only if the group needs to separate such rows to make that many clusters.
    """
    if k is not None and len(points.bounds) == 2:
        top = slice(4 * k + 16)
        if len(np.unique(_flushed(points.values[top, 0][points.weights[top] > 0]))) >= k:
            return False
    values = points.values
    if not any(runtime.run_chunks(_has_tiny, len(values), values, chunk=rows_per_chunk(values))):
        return False
    distinct, apart = (_count_distinct(points._replace(values=own)) for own in (values, _flushed(values)))
    return bool((apart < (distinct if k is None else np.minimum(distinct, k))).any())


def _flushed(values: Floats) -> Floats:
    return np.where(np.abs(values) < TINY, 0.0, values)


def _count_distinct(points: Points) -> Floats:
    """In each group, of the rows that have weight."""
    distinct = distinct_points(points).points
    return np.add.reduceat(np.sign(distinct.weights), distinct.bounds[:-1])


@kernel
def _has_tiny(start: int, stop: int, values: Floats) -> bool:
    flat, found = values[start:stop].reshape(-1), False
    for place in range(len(flat)):
        found |= (abs(flat[place]) < TINY) & (flat[place] != 0)
    return found
