"""A grid for few dimensions: the points sorted by the key of their cell. Empty cells cost nothing.

A cell is as wide as the search radius, but thin along the last axis. So the points near any stretch of keys
lie in one stretch of keys for each of the 3^(d-1) strips around, and these move forward as that stretch does.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lanes import WIDTH, count_lanes, lanes_below
from dbclust.algorithms.primitives.sorting import sort_keys

MOST_WIDTH = 4  # with more features, there are too many strips
SLICES = 8  # cells to a radius along the last axis
_SAMPLE = 1024
_CHUNK = 1 << 16

# Cells are this much too wide, and no more to an axis than this, so rounding never parts two neighbours.
_MARGIN = 1 + 2.0**-10
MOST_CELLS = 2.0**36


class Axes(NamedTuple):
    """A point's cell along an axis is `(value - origin) / side`, rounded down and held within `cells`."""

    origin: Floats
    side: Floats
    cells: Ints


class Grid(NamedTuple):
    keys: Ints  # by position, ascending; then WIDTH keys larger than any
    rows: Ints  # the row at each position
    strips: Ints  # ascending from 0: what a key gains or loses on the way to each strip beside its own


def build_grid(values: Floats, radii: Floats) -> Grid:
    """For neighbours at most `radii[axis]` apart along each axis."""
    count = len(values)
    row_bits = count.bit_length()
    axes = _lay_axes(values, radii, 62 - row_bits)
    keys, rows = np.empty(count + WIDTH, np.int64), np.empty(count, np.int64)
    keys[count:] = np.iinfo(np.int64).max
    runtime.run_chunks(_pack_keys, count, values, axes, row_bits, keys, chunk=_CHUNK, name="indexing")
    sort_keys(keys[:count])
    runtime.run_chunks(_unpack_keys, count, row_bits, keys, rows, chunk=_CHUNK, name="indexing")
    return Grid(keys, rows, strip_offsets(axes.cells))


def strip_offsets(cells: Ints) -> Ints:
    strides = np.cumprod(cells[:0:-1])
    offsets = np.array(list(itertools.product((-1, 0, 1), repeat=len(strides))), np.int64) @ strides
    return np.unique(np.abs(offsets))


def _lay_axes(values: Floats, radii: Floats, key_bits: int) -> Axes:
    """Cover the bulk of the points. Outliers share the edge cells, and too many cells are made wider.

    Both only add to the points that a search looks at.
    """
    sample = np.sort(values[:: max(1, len(values) // _SAMPLE)].clip(-1e300, 1e300), axis=0)
    trimmed = len(sample) // 256
    low, high = sample[trimmed], sample[-1 - trimmed]
    side = radii * _MARGIN
    side[-1] /= SLICES
    extent = 3 * (high - low) + 3 * radii
    side = np.maximum(side, extent / MOST_CELLS)
    while math.prod(cells := [int(count) + 1 for count in extent / side]) >> key_bits:
        side[np.argmax(cells)] *= 2
    return Axes((low + high - extent) / 2, side, np.array(cells))


@kernel(_nrt=False)
def _pack_keys(start: int, stop: int, values: Floats, axes: Axes, row_bits: int, keys: Ints) -> None:
    """Key and row in one integer: NumPy sorts integers several times faster than it finds an order."""
    for row in range(np.uint64(start), np.uint64(stop)):
        key = 0
        for axis in range(values.shape[1]):
            cell = (values[row, axis] - axes.origin[axis]) / axes.side[axis]
            key = key * axes.cells[axis] + int(min(max(cell, 0.0), axes.cells[axis] - 1.0))
        keys[row] = key << row_bits | np.int64(row)


@kernel(_nrt=False)
def _unpack_keys(start: int, stop: int, row_bits: int, keys: Ints, rows: Ints) -> None:
    for position in range(np.uint64(start), np.uint64(stop)):
        rows[position] = keys[position] & ((1 << row_bits) - 1)
        keys[position] >>= row_bits


def mean_candidates(grid: Grid) -> float:
    """About how many points a search looks at, if it does not stop early."""
    keys = grid.keys[: len(grid.rows)]
    centers = keys[:: max(1, len(keys) // 128), None] + np.union1d(grid.strips, -grid.strips)
    found = np.searchsorted(keys, centers + SLICES, "right") - np.searchsorted(keys, centers - SLICES)
    return float(found.sum() / len(centers))


@inner_kernel
def strip_range(grid: Grid, first: int, stop: int, offset: int, cursors: Ints, strip: int) -> tuple[int, int]:
    """The positions, in the strip `offset` keys away, that may be near those in `first:stop`.

    `cursors[strip]` holds the last answer, or zeros. Questions must come in order of position.
    """
    cursors[strip, 0] = _seek(grid.keys, cursors[strip, 0], grid.keys[first] + offset - SLICES)
    cursors[strip, 1] = _seek(grid.keys, cursors[strip, 1], grid.keys[stop - 1] + offset + SLICES + 1)
    return cursors[strip, 0], cursors[strip, 1]


@inner_kernel
def _seek(keys: Ints, position: int, key: int) -> int:
    """The first position from there on whose key is no less. It is seldom more than a few places ahead."""
    position += count_lanes(lanes_below(keys, position, key))
    position += count_lanes(lanes_below(keys, position, key))
    step = WIDTH
    while keys[np.uint64(position)] < key:
        while position + step < len(keys) and keys[np.uint64(position + step)] < key:
            position += step
            step *= 2
        position += count_lanes(lanes_below(keys, position, key))
        step = WIDTH
    return position
