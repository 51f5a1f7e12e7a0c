"""Neighbours in many dimensions, by matrix products between blocks of nearby points.

Blocks whose bounding balls are too far apart are never multiplied. The products give the lower bounds of
`distances.screening`, and the caller measures in float64 the pairs that those leave open.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import reduced_distance
from dbclust.algorithms.distances.panels import MARGIN
from dbclust.algorithms.distances.screening import ROUNDING, TINY, Frame, lower_bounds, scale_for
from dbclust.algorithms.primitives.blas import serial_blas
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.simd.lanes import SINGLES, singles_below
from dbclust.algorithms.primitives.simd.singles import Singles

_BLOCK = 512  # a product of two blocks fits the second-level cache
_ROWS_A_PIVOT = 384
_MOST_PIVOTS = 256


class LowerBounds(NamedTuple):
    """The reduced distance from `left[a]` to `right[b]` is at least `squares[a, b] * unit`."""

    left: Ints
    right: Ints
    squares: Singles  # its rows are padded for loading into lanes
    unit: float


@inner_kernel
def within(bounds: LowerBounds, a: int, first: int, limit: float) -> int:
    """The mask of the SINGLES points from `right[first]` on that may be within a reduced distance of `left[a]`."""
    lanes = singles_below(bounds.squares, (a, first), limit / bounds.unit * (1 + 2 * ROUNDING) + TINY)
    return int(lanes & (1 << min(SINGLES, len(bounds.right) - first)) - 1)


class ProductBlocks(NamedTuple):
    """For one group, under a metric whose reduced distance is a sum of squares."""

    values: Floats  # by position
    rows: Ints  # the row at each position
    bounds: Ints  # block b is the positions bounds[b]:bounds[b + 1]
    centers: Floats
    radii: Floats
    metric: int
    scale: float  # of the float32 coordinates

    def positions(self, block: int) -> Ints:
        return np.arange(self.bounds[block], self.bounds[block + 1])

    def near(self, block: int, limit: float) -> dict[int, float]:
        """The blocks that may be within a reduced distance of this one, nearest first, with a lower bound on it."""
        apart = np.linalg.norm(self.centers - self.centers[block], axis=1)
        gaps = np.maximum(apart * (1 - MARGIN) - (self.radii + self.radii[block]) * (1 + MARGIN), 0) ** 2
        found = np.flatnonzero(~(gaps > limit))
        found = found[np.argsort(apart[found])]
        return dict(zip(found.tolist(), gaps[found].tolist(), strict=True))

    def share_compared(self, limit: float) -> float:
        """About what share of all pairs lies in blocks that are near each other."""
        sizes = np.diff(self.bounds)
        sample = np.searchsorted(self.bounds, np.linspace(0, len(self.rows) - 1, 32), "right") - 1
        return float(
            np.mean([sizes[list(self.near(block, limit))].sum() for block in sample]) / len(self.rows)
        )

    def sweep(self, step: Callable[[int], None], name: str) -> None:
        """Call `step(block)` for every block, on the job's threads."""
        with serial_blas():
            runtime.run_chunks(lambda block, _: step(block), len(self.radii), chunk=1, name=name)

    def lower_bounds(self, block: int, left: Ints, right: Ints) -> Iterator[LowerBounds]:
        """Between some of the block's positions and some others. It yields once, or never if either has none."""
        runtime.checkpoint()
        if len(left) and len(right):
            frame = Frame(self.centers[block], self.scale)  # a nearby origin keeps the rounding small
            squares = lower_bounds(frame.left(self.values, left), frame.right(self.values, right))
            yield LowerBounds(left, right, squares, frame.unit)


def build_blocks(points: Points, resolution: float) -> ProductBlocks:
    """Gather the points around pivots. Those unusually far from theirs go last, so as not to swell its blocks.

    resolution: a reduced distance that never counts as far. It is the unit of the bounds.
    """
    values, count = points.values, len(points.values)
    pivot_count = min(_MOST_PIVOTS, count // _ROWS_A_PIVOT + 1)
    pivots = np.random.default_rng(0).choice(count, pivot_count, replace=False)
    frame = Frame(np.median(values[pivots], axis=0), scale_for(math.sqrt(resolution)))
    to_pivots = frame.right(values, pivots)
    pivot, reduced = np.empty(count, np.int64), np.empty(count)

    def assign(start: int, stop: int) -> None:
        squares = lower_bounds(frame.left(values, np.arange(start, stop)), to_pivots)[:, :pivot_count]
        pivot[start:stop], reduced[start:stop] = squares.argmin(axis=1), squares.min(axis=1)

    with serial_blas():
        runtime.run_chunks(assign, count, chunk=2048, name="indexing")
    order = np.lexsort((reduced, pivot))
    sizes = np.bincount(pivot, minlength=pivot_count)
    typical = reduced[order[np.minimum(np.cumsum(sizes) - (sizes + 1) // 2, count - 1)]]
    pivot[reduced > 4 * typical[pivot] + 1] = pivot_count
    rows = order[np.argsort(pivot[order], kind="stable")]

    ends = np.cumsum(np.bincount(pivot))
    cuts = [
        np.linspace(start, stop, -((start - stop) // _BLOCK) + 1).astype(np.int64)
        for start, stop in zip([0, *ends], ends, strict=False)
    ]
    bounds = np.unique(np.concatenate(cuts))
    centers, radii = np.zeros((len(bounds) - 1, values.shape[1])), np.zeros(len(bounds) - 1)
    blocks = ProductBlocks(np.empty_like(values), rows, bounds, centers, radii, points.metric, frame.scale)
    runtime.run_chunks(_fill_blocks, len(radii), values, blocks, chunk=16, name="indexing")
    return blocks


@kernel(_nrt=False)
def _fill_blocks(first: int, last: int, values: Floats, blocks: ProductBlocks) -> None:
    for block in range(first, last):
        start, stop = blocks.bounds[block], blocks.bounds[block + 1]
        share, reduced = 1 / (stop - start), 0.0
        for position in range(start, stop):
            for feature in range(values.shape[1]):
                value = blocks.values[position, feature] = values[blocks.rows[position], feature]
                blocks.centers[block, feature] += value * share
        for position in range(start, stop):
            reduced = max(
                reduced, reduced_distance(blocks.metric, blocks.values, position, blocks.centers, block)
            )
        blocks.radii[block] = math.sqrt(reduced)
