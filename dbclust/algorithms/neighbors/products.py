"""Neighbours in many dimensions, by matrix products between blocks of nearby points.

Blocks whose bounding balls are too far apart are never multiplied. The products are in float32 and only rule
pairs out, by a margin wider than their rounding; the caller measures what is left in float64.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.distances.metrics import reduced_distance
from dbclust.algorithms.primitives.blas import serial_blas
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.simd.lanes import SINGLES

Singles = NDArray[np.float32]

_BLOCK = 512  # a product of two blocks fits the second-level cache
_ROWS_A_PIVOT = 384
_MOST_PIVOTS = 256
_FARTHEST = 1e12  # in radii: clamping there keeps float32 from overflowing, and only brings points closer
_ROUNDING = 2.0**-23


class Tile(NamedTuple):
    """`slack[a, b]` is negative wherever positions `left[a]` and `right[b]` may be neighbours."""

    left: Ints
    right: Ints
    slack: Singles  # its rows are padded for loading into lanes


class Blocks(NamedTuple):
    """For one group, under a metric whose reduced distance is a sum of squares."""

    values: Floats  # by position
    rows: Ints  # the row at each position
    bounds: Ints  # block b is the positions bounds[b]:bounds[b + 1]
    centres: Floats
    radii: Floats
    metric: int
    limit: float

    def positions(self, block: int) -> Ints:
        return np.arange(self.bounds[block], self.bounds[block + 1])

    def near(self, block: int) -> list[int]:
        """The blocks that may hold neighbours of this one's points, nearest first."""
        apart = np.linalg.norm(self.centres - self.centres[block], axis=1)
        found = np.flatnonzero(
            ~(apart > (self.radii + self.radii[block] + math.sqrt(self.limit)) * (1 + 1e-9))
        )
        return found[np.argsort(apart[found])].tolist()  # type: ignore[no-any-return]

    def share_compared(self) -> float:
        """About what share of all pairs lies in blocks that are near each other."""
        sizes = np.diff(self.bounds)
        sample = np.searchsorted(self.bounds, np.linspace(0, len(self.rows) - 1, 32), "right") - 1
        return float(np.mean([sizes[self.near(block)].sum() for block in sample]) / len(self.rows))

    def sweep(self, step: Callable[[int], None], name: str) -> None:
        """Call `step(block)` for every block, on the job's threads."""
        with serial_blas():
            runtime.run_chunks(lambda block, _: step(block), len(self.radii), chunk=1, name=name)

    def tiles(self, block: int, left: Ints, right: Ints) -> Iterator[Tile]:
        """The tile between some of the block's positions and some others, unless it would be empty."""
        runtime.checkpoint()
        if len(left) and len(right):
            unit = 1 / math.sqrt(self.limit)
            yield Tile(left, right, _slack(self.values, left, self.values, right, self.centres[block], unit))


def _slack(values: Floats, left: Ints, others: Floats, right: Ints, centre: Floats, unit: float) -> Singles:
    """|a - b|² - 1, less a margin, as one product: (a, |a|², 1) · (-2b, 1, |b|² - 1)."""
    width = values.shape[1]
    lefts = np.empty((len(left), width + 2), np.float32)
    rights = np.zeros((len(right) + -len(right) % SINGLES, width + 2), np.float32)
    _factor(values, left, centre, unit, False, lefts)
    _factor(others, right, centre, unit, True, rights)
    return lefts @ rights.T


@kernel(_nrt=False, fastmath={"reassoc"})
def _factor(values: Floats, rows: Ints, centre: Floats, unit: float, is_right: bool, out: Singles) -> None:
    """Measuring from a nearby centre keeps the norms, and with them the rounding, small."""
    width = values.shape[1]
    margin = (2 * width + 16) * _ROUNDING
    factor = -2.0 if is_right else 1.0
    for index in range(len(rows)):
        row, norm = np.uint64(rows[index]), 0.0
        for feature in range(width):
            value = (values[row, feature] - centre[feature]) * unit
            value = value if value < _FARTHEST else _FARTHEST
            value = value if value > -_FARTHEST else -_FARTHEST
            out[index, feature] = value * factor
            norm += value * value
        out[index, width + is_right] = norm * (1 - margin) - is_right * (1 + margin)
        out[index, width + 1 - is_right] = 1


def build_blocks(points: Points, limit: float) -> Blocks:
    """Gather the points around pivots. Those unusually far from theirs go last, so as not to swell its blocks."""
    values, count = points.values, len(points.values)
    pivot_count = min(_MOST_PIVOTS, count // _ROWS_A_PIVOT + 1)
    pivots = np.random.default_rng(0).choice(count, pivot_count, replace=False)
    centre, unit = np.median(values[pivots], axis=0), 1 / math.sqrt(limit)
    pivot, reduced = np.empty(count, np.int64), np.empty(count)

    def assign(start: int, stop: int) -> None:
        slack = _slack(values, np.arange(start, stop), values, pivots, centre, unit)[:, :pivot_count]
        pivot[start:stop] = slack.argmin(axis=1)
        reduced[start:stop] = slack.min(axis=1) + 1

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
    centres, radii = np.zeros((len(bounds) - 1, values.shape[1])), np.zeros(len(bounds) - 1)
    blocks = Blocks(np.empty_like(values), rows, bounds, centres, radii, points.metric, limit)
    runtime.run_chunks(_fill_blocks, len(radii), values, blocks, chunk=16, name="indexing")
    return blocks


@kernel(_nrt=False)
def _fill_blocks(first: int, last: int, values: Floats, blocks: Blocks) -> None:
    for block in range(first, last):
        start, stop = blocks.bounds[block], blocks.bounds[block + 1]
        share, reduced = 1 / (stop - start), 0.0
        for position in range(start, stop):
            for feature in range(values.shape[1]):
                value = blocks.values[position, feature] = values[blocks.rows[position], feature]
                blocks.centres[block, feature] += value * share
        for position in range(start, stop):
            reduced = max(
                reduced, reduced_distance(blocks.metric, blocks.values, position, blocks.centres, block)
            )
        blocks.radii[block] = math.sqrt(reduced)
