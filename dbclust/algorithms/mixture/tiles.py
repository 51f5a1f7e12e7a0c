"""Rows are worked on a tile at a time, held feature by feature so that eight of them fill the lanes."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.mixture.components import FeatureLayout
from dbclust.algorithms.primitives.jit import inner_kernel
from dbclust.algorithms.primitives.points import Floats, Ints

TILE_ROWS = 256
_PADDED = TILE_ROWS + 8  # rows of a power of two in length would compete for the same cache sets


class Tile(NamedTuple):
    """Room for one thread. The last axis of the first five is the row.

    numbers: NaN in a gap.
    places: where each text's category is in a component, or -1 in a gap.
    deviations: from one component's mean. Two more rows hold their weights, and a product.
    chances: (k, rows): log densities, and then responsibilities.
    results: the likeliest component, its responsibility, and the mixture's density as exp(PEAK) * TOTAL.
    lists: GAPS counts each row's missing numbers, KEPT lists rows, MISSING lists numbers.
    matrices: a precision matrix, and the covariance of a row's missing numbers.
    """

    numbers: Floats
    places: Ints
    deviations: Floats
    chances: Floats
    results: Floats
    lists: Ints
    matrices: Floats

    @classmethod
    def of(cls, layout: FeatureLayout, k: int) -> "Tile":
        width = len(layout.numbers)
        return cls(
            np.zeros((width, _PADDED)),
            np.zeros((len(layout.texts), _PADDED), np.int64),
            np.zeros((width + 2, _PADDED)),
            np.zeros((k, _PADDED)),
            np.zeros((4, _PADDED)),
            np.zeros((3, max(width, _PADDED)), np.int64),
            np.empty((2, width + 1, width)),
        )


LABEL, CHANCE, PEAK, TOTAL = range(4)
GAPS, KEPT, MISSING = range(3)


@inner_kernel
def read_rows(values: Floats, start: int, count: int, layout: FeatureLayout, tile: Tile) -> bool:
    """Returns whether any number is missing."""
    any_gaps = 0
    for row in range(count):
        gaps = 0
        for number in range(len(layout.numbers)):
            value = tile.numbers[number, row] = values[
                np.uint64(start + row), np.uint64(layout.numbers[number])
            ]
            gaps += value != value
        tile.lists[GAPS, row] = gaps
        any_gaps |= gaps
        for text in range(len(layout.texts)):
            code = values[np.uint64(start + row), np.uint64(layout.texts[text])]
            is_known = 0 <= code < layout.starts[text + 1] - layout.starts[text]
            tile.places[text, row] = layout.starts[text] + int(code) if is_known else -1
    return any_gaps > 0
