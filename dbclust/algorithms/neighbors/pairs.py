"""The pairs that the products between two blocks leave open. Short lists are kept for the next question."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.neighbors.products import Blocks, Singles, Tile
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Ints
from dbclust.algorithms.primitives.simd.lanes import SINGLES, count_lanes, lowest_lane, singles_below

# What is kept is limited, so that memory stays linear.
_KEPT_PAIRS_A_ROW = 48
_PAIRS_A_LIST = 32  # the size of an empty list, in pairs
_MOST_KEPT_A_LIST = 4096


class Pairs(NamedTuple):
    """Positions `left[p]` and `right[p]` are a reduced distance of at least `(slack[p] + 1) * limit` apart."""

    left: Ints
    right: Ints
    slack: Singles


class PairFinder:
    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        self.rows = blocks.rows
        self._kept: dict[tuple[int, int], Pairs] = {}
        self._room = _KEPT_PAIRS_A_ROW * len(blocks.rows)

    def between(self, block: int, other: int, *questions: tuple[Ints, Ints]) -> Iterator[Pairs]:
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
            right, left, slack = self._kept[other, block]
            yield Pairs(left, right, slack)
            return
        own, others = self.blocks.positions(block), self.blocks.positions(other)
        whole = 3 * asked > len(own) * len(others)
        for question in [(own, others)] if whole else questions:
            for tile in self.blocks.tiles(block, *question):
                pairs = _list_pairs(tile)
                if whole and len(pairs.left) <= min(_MOST_KEPT_A_LIST, self._room):
                    self._kept[block, other] = pairs
                    self._room -= len(pairs.left) + _PAIRS_A_LIST
                yield pairs


@kernel
def _list_pairs(tile: Tile) -> Pairs:
    counts, total = np.zeros(len(tile.left), np.int64), 0
    for a in range(len(tile.left)):
        count = 0
        for first in range(0, len(tile.right), SINGLES):
            count += count_lanes(singles_below(tile.slack, (a, first), 0.0))
        counts[a] = count
        total += count
    left, right, slack = np.empty(total, np.int64), np.empty(total, np.int64), np.empty(total, np.float32)
    pair = 0
    for a in range(len(tile.left)):
        for first in range(0, len(tile.right) if counts[a] else 0, SINGLES):
            lanes = singles_below(tile.slack, (a, first), 0.0)
            while lanes:
                b = first + lowest_lane(lanes)
                lanes &= lanes - 1
                left[pair], right[pair], slack[pair] = tile.left[a], tile.right[b], tile.slack[a, b]
                pair += 1
    return Pairs(left, right, slack)
