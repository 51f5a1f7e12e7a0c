"""A sample condensed into cells, on which a search for centres takes a fraction of the time.

Cells are halved at the mean of their widest feature, those with the most squared error first. A clustering of their
means has the error of that of their rows, less a constant. A smaller sample would add noise to it.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.segments import run_groups
from dbclust.algorithms.primitives.sorting import distinct_points


class _Cells(NamedTuple):
    """Cell c holds `rows[starts[c]:stops[c]]`. squares: by feature, the weighted squared offsets from its mean."""

    rows: Ints
    starts: Ints
    stops: Ints
    weights: Floats
    means: Floats
    squares: Floats


def cell_means(points: Points, count: int) -> Points:
    """Of one group's rows in value order: at most `count` weighted means, in value order."""
    size, width = points.values.shape
    starts, stops = np.zeros((2, count), np.int64)
    cells = _Cells(
        np.arange(size), starts, stops, np.zeros(count), np.zeros((count, width)), np.zeros((count, width))
    )
    cells.stops[0], made = size, 1
    _measure(points, cells, 0)
    while made < count:
        errors = cells.squares[:made].sum(axis=1)
        halved = np.argsort(-errors, kind="stable")[
            : min(-(-made // 2), count - made, np.count_nonzero(errors))
        ]
        if not len(halved):
            break
        run_groups(_halve, (cells.stops - cells.starts)[halved] * 8 * width, points, cells, halved, made)
        made += len(halved)
    used = cells.weights > 0
    return distinct_points(Points.of(cells.means[used], cells.weights[used], points.metric)).points


@kernel(_nrt=False)
def _halve(first: int, last: int, points: Points, cells: _Cells, halved: Ints, made: int) -> None:
    """The upper half of `halved[i]` becomes cell `made + i`. Rounding may leave a half empty."""
    rows = cells.rows
    for index in range(first, last):
        cell, side = halved[index], 0
        for feature in range(points.values.shape[1]):
            side = feature if cells.squares[cell, feature] > cells.squares[cell, side] else side
        cut, middle = cells.means[cell, side], np.uint64(cells.starts[cell])
        for place in range(middle, np.uint64(cells.stops[cell])):
            row = rows[place]
            rows[place], rows[middle] = rows[middle], row
            middle += np.uint64(points.values[np.uint64(row), side] < cut)
        cells.starts[made + index], cells.stops[made + index] = middle, cells.stops[cell]
        cells.stops[cell] = middle
        _measure(points, cells, cell)
        _measure(points, cells, made + index)


@kernel(_nrt=False)
def _measure(points: Points, cells: _Cells, cell: int) -> None:
    """Rows are summed as offsets from the first, so that large values lose nothing."""
    rows = cells.rows[cells.starts[cell] : cells.stops[cell]]
    cells.weights[cell] = 0.0
    for feature in range(points.values.shape[1]):
        cells.squares[cell, feature] = 0.0
        if len(rows):
            origin, total, offsets, squares = points.values[rows[0], feature], 0.0, 0.0, 0.0
            for row in rows:
                weight, offset = (
                    points.weights[np.uint64(row)],
                    points.values[np.uint64(row), feature] - origin,
                )
                total, offsets, squares = (
                    total + weight,
                    offsets + weight * offset,
                    squares + weight * offset * offset,
                )
            cells.weights[cell], cells.means[cell, feature] = total, origin + offsets / total
            cells.squares[cell, feature] = max(squares - offsets * (offsets / total), 0.0)
