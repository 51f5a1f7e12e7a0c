"""The radius search for wide rows with few neighbours, such as near-duplicates among embeddings.

Products between blocks of `sketches` rule out nearly all pairs. The neighbours among the rest are listed once, and
that graph answers every question. The rows themselves are not copied.
"""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import reduced_distance
from dbclust.algorithms.distances.panels import MARGIN, quick_square
from dbclust.algorithms.distances.screening import Frame, lower_bounds, scale_for
from dbclust.algorithms.neighbors.by_graph import GraphSearch
from dbclust.algorithms.neighbors.interface import Pairs
from dbclust.algorithms.neighbors.pair_graph import graph_of
from dbclust.algorithms.neighbors.products import LowerBounds, within
from dbclust.algorithms.neighbors.radius.sketches import Sketcher, fit_sketcher
from dbclust.algorithms.primitives.blas import serial_blas
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.simd.lanes import SINGLES, lowest_lane
from dbclust.algorithms.primitives.sorting import value_order

_LEAST_WIDTH = 96
_LEAST_ROWS = 4_000
_BLOCK = 512
_BOXED = 8  # how many of a sketch's coordinates sort it into a block
_FEATURES_A_PAIR = 12  # a row may have a pair for so many features, which take as much memory


class RadiusBySketches(GraphSearch):
    """Positions are in value order, so that the earlier of two equally near points is the lesser."""

    def __init__(self, points: Points, pairs: Pairs) -> None:
        rows = value_order(points.values, points.bounds)
        positions = np.argsort(rows)
        by_position = Pairs(positions[pairs.points], positions[pairs.neighbors], pairs.reduced)
        super().__init__(points, graph_of(by_position, len(rows)))
        self.rows, self.weights = rows, points.weights[rows]

    def find_core(self, row_weights: Floats, min_weight: float) -> tuple[Flags, Flags]:
        return super().find_core(row_weights[self.rows], min_weight)


def search_by_sketches(points: Points, limit: float) -> RadiusBySketches | None:
    """For one group under a sum of squares. None if sketches do not pay, or the pairs are too many to keep."""
    count, width = points.values.shape
    if width < _LEAST_WIDTH or count < _LEAST_ROWS:
        return None
    most = count * width // _FEATURES_A_PAIR
    with serial_blas():
        sketcher = fit_sketcher(points.values, limit)
        if sketcher is None or sketcher.share * count * count / 2 > most:
            return None
        pairs = _list_neighbors(points, limit, sketcher, most)
    return None if pairs is None else RadiusBySketches(points, pairs)


def _list_neighbors(points: Points, limit: float, sketcher: Sketcher, most: int) -> Pairs | None:
    values, reach = points.values, sketcher.reach * sketcher.reach
    blocks, lows, highs = _boxed_blocks(values, sketcher)
    frame = Frame(np.zeros(sketcher.directions.shape[1]), scale_for(sketcher.reach))
    factors = runtime.run_each(
        lambda rows: frame.right(sketcher.sketch(values, rows), np.arange(len(rows))), blocks
    )
    found: list[Pairs] = []
    counts = np.zeros(len(blocks), np.int64)

    def search_block(block: int, _: int) -> None:
        own, size = blocks[block], 0
        left = frame.left(sketcher.sketch(values, own), np.arange(len(own)))
        gaps = np.maximum(np.maximum(lows[block:] - highs[block], lows[block] - highs[block:]), 0)
        room = Pairs(
            np.empty(2 * _BLOCK**2, np.int64), np.empty(2 * _BLOCK**2, np.int64), np.empty(2 * _BLOCK**2)
        )
        near = (block + np.flatnonzero(np.square(gaps).sum(axis=1) <= reach)).tolist()
        for other in near:
            runtime.checkpoint()
            bounds = LowerBounds(own, blocks[other], lower_bounds(left, factors[other]), frame.unit)
            size = _measure(points, bounds, other == block, reach, limit, room, size)
            if size > _BLOCK**2 or other == near[-1]:
                found.append(
                    Pairs(room.points[:size].copy(), room.neighbors[:size].copy(), room.reduced[:size].copy())
                )
                counts[block], size = counts[block] + size, 0
                if counts.sum() > most:
                    raise _TooManyPairsError

    try:
        runtime.run_chunks(search_block, len(blocks), chunk=1, name="finding neighbours")
    except _TooManyPairsError:
        return None
    return Pairs(*map(np.concatenate, zip(*found, strict=True)))


class _TooManyPairsError(Exception):
    """The sample missed a crowd."""


def _boxed_blocks(values: Floats, sketcher: Sketcher) -> tuple[list[Ints], Floats, Floats]:
    """The leaves of a k-d tree on the sketches' first coordinates, and the corners of their boxes."""
    leading = np.concatenate(
        runtime.run_chunks(
            lambda start, stop: sketcher.sketch(values, np.arange(start, stop), _BOXED),
            len(values),
            chunk=_BLOCK,
        )
    )
    blocks, waiting = [], [np.arange(len(values))]
    while waiting:
        if len(rows := waiting.pop()) <= _BLOCK:
            blocks.append(rows)
        else:
            axis, half = leading[rows[::16]].std(axis=0).argmax(), -(-len(rows) // (2 * _BLOCK)) * _BLOCK
            waiting += np.split(rows[np.argpartition(leading[rows, axis], half)], [half])
    boxes = np.array([(leading[rows].min(axis=0), leading[rows].max(axis=0)) for rows in blocks])
    return blocks, boxes[:, 0], boxes[:, 1]


@kernel(_nrt=False)
def _measure(
    points: Points, bounds: LowerBounds, is_own: bool, reach: float, limit: float, pairs: Pairs, size: int
) -> int:
    """Add the neighbours to the first `size` pairs, and return how many there are then."""
    values = points.values
    for a in range(len(bounds.left)):
        for first in range(0, len(bounds.right), SINGLES):
            lanes = within(bounds, a, first, reach)
            while lanes:
                i, j = bounds.left[a], bounds.right[first + lowest_lane(lanes)]
                lanes &= lanes - 1
                if (i < j or not is_own) and quick_square(values, i, values, j) * (1 - MARGIN) <= limit:
                    pairs.points[size], pairs.neighbors[size] = i, j
                    pairs.reduced[size] = reduced_distance(points.metric, values, i, values, j)
                    size += pairs.reduced[size] <= limit
    return size
