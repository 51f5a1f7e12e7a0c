"""The pairs that the products between two blocks leave open. Short lists are kept for the next question."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.neighbors.products import LowerBounds, ProductBlocks, within
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Ints
from dbclust.algorithms.primitives.simd.lanes import SINGLES, count_lanes, lowest_lane
from dbclust.algorithms.primitives.simd.singles import Singles

# What is kept is limited, so that memory stays linear.
_KEPT_PAIRS_A_ROW = 48
_PAIRS_A_LIST = 32  # the size of an empty list, in pairs
_MOST_KEPT_A_LIST = 4096


class Candidates(NamedTuple):
    """Positions `left[p]` and `right[p]` are a reduced distance of at least `squares[p] * unit` apart."""

    left: Ints
    right: Ints
    squares: Singles
    unit: float


class CandidateFinder:
    def __init__(self, blocks: ProductBlocks, limit: float) -> None:
        self.blocks, self.limit = blocks, limit
        self._kept: dict[tuple[int, int], Candidates] = {}
        self._room = _KEPT_PAIRS_A_ROW * len(blocks.rows)

    def between(self, block: int, other: int, *questions: tuple[Ints, Ints]) -> Iterator[Candidates]:
        """Every pair of neighbours from each question's positions in `block` to its positions in `other`.

        Other pairs between the two blocks may come too. If no questions overlap, none comes twice.
        """
        asked = sum(len(left) * len(right) for left, right in questions)
        if not asked:
            return
        if (block, other) in self._kept:
            yield self._kept[block, other]
            return
        if (other, block) in self._kept:
            right, left, squares, unit = self._kept[other, block]
            yield Candidates(left, right, squares, unit)
            return
        own, others = self.blocks.positions(block), self.blocks.positions(other)
        whole = 3 * asked > len(own) * len(others)
        for question in [(own, others)] if whole else questions:
            for bounds in self.blocks.lower_bounds(block, *question):
                pairs = _list_pairs(bounds, self.limit)
                if whole and len(pairs.left) <= min(_MOST_KEPT_A_LIST, self._room):
                    self._kept[block, other] = pairs
                    self._room -= len(pairs.left) + _PAIRS_A_LIST
                yield pairs


@kernel
def _list_pairs(bounds: LowerBounds, limit: float) -> Candidates:
    counts, total = np.zeros(len(bounds.left), np.int64), 0
    for a in range(len(bounds.left)):
        count = 0
        for first in range(0, len(bounds.right), SINGLES):
            count += count_lanes(within(bounds, a, first, limit))
        counts[a] = count
        total += count
    left, right, squares = np.empty(total, np.int64), np.empty(total, np.int64), np.empty(total, np.float32)
    pair = 0
    for a in range(len(bounds.left)):
        for first in range(0, len(bounds.right) if counts[a] else 0, SINGLES):
            lanes = within(bounds, a, first, limit)
            while lanes:
                b = first + lowest_lane(lanes)
                lanes &= lanes - 1
                left[pair], right[pair], squares[pair] = bounds.left[a], bounds.right[b], bounds.squares[a, b]
                pair += 1
    return Candidates(left, right, squares, bounds.unit)
