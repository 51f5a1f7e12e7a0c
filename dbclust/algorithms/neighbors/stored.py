"""The grid whose order was stored, so that it needs no sorting. Its cells start at 0 along every axis."""

import math

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import reduced_radius
from dbclust.algorithms.neighbors.grid import MOST_CELLS, SLICES, Grid, strip_offsets
from dbclust.algorithms.neighbors.reach import span_of
from dbclust.algorithms.primitives.columns import column_ranges
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lanes import WIDTH

# Part of the stored format, as is all of `cell_side`.
_MARGIN = 1 + 2.0**-10
_WIDEST = 1e280


def cell_side(metric: int, eps: float) -> float:
    return min(span_of(metric, reduced_radius(metric, eps)), _WIDEST) * _MARGIN


def stored_grid(values: Floats, radii: Floats, places: Floats) -> Grid | None:
    """`places` are distinct whole numbers that put the rows in the stored order.

    The cells come from the values, so a wrong order can do no harm. It gives None, as another radius does.
    """
    count, sides = len(values), radii * _MARGIN
    sides[-1] /= SLICES
    with np.errstate(over="ignore"):
        low, high = np.floor(column_ranges(values)[1:] / sides)
    if max(-low.min(), high.max()) > MOST_CELLS or math.prod(high - low + 1) > 2**61:
        return None
    first = places.min()
    if (span := int(places.max() - first) + 1) > 4 * count:
        return None
    rows = np.full(span, -1)
    rows[(places - first).astype(np.int64)] = np.arange(count)
    rows = rows if span == count else rows[rows >= 0]

    cells = (high - low + 1).astype(np.int64)
    keys = np.full(count + WIDTH, np.iinfo(np.int64).max)
    runtime.run_chunks(
        _find_keys, count, values, rows, sides, low, cells, keys, chunk=1 << 17, name="indexing"
    )
    return Grid(keys, rows, strip_offsets(cells)) if (keys[:-1] <= keys[1:]).all() else None


@kernel(_nrt=False)
def _find_keys(
    start: int, stop: int, values: Floats, rows: Ints, sides: Floats, low: Floats, cells: Ints, keys: Ints
) -> None:
    for position in range(start, stop):
        key = 0
        for axis in range(values.shape[1]):
            key = key * cells[axis] + int(np.floor(values[rows[position], axis] / sides[axis]) - low[axis])
        keys[position] = key
