"""Which of many boxes hold each row: how rows find their tiles."""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints

NO_COLOR, _MIXED = -1, -2
_ROW_BITS = 32
_CHUNK = 1 << 15


class Boxes(NamedTuple):
    """Closed boxes as the leaves of a complete binary tree: node 1 is the root, and node i has 2i and 2i + 1.

    colors: a number that all boxes under the node share, if they do.
    """

    low: Floats
    high: Floats
    colors: Ints

    @classmethod
    def of(cls, low: Floats, high: Floats, colors: Ints | None = None) -> "Boxes":
        """Searches are quick if boxes that are close in the list are close in space."""
        count, width = low.shape
        first = 1 << max(0, count - 1).bit_length()
        lows, highs = np.full((2 * first, width), np.inf), np.full((2 * first, width), -np.inf)
        shared = np.full(2 * first, _MIXED)
        lows[first : first + count], highs[first : first + count] = low, high
        if colors is not None and count:
            shared[first:] = np.pad(colors, (0, first - count), "edge")
        while first > 1:
            level = slice(first // 2, first)
            left, right = slice(first, 2 * first, 2), slice(first + 1, 2 * first, 2)
            lows[level] = np.minimum(lows[left], lows[right])
            highs[level] = np.maximum(highs[left], highs[right])
            shared[level] = np.where(shared[left] == shared[right], shared[left], _MIXED)
            first //= 2
        return cls(lows, highs, shared)

    def widened(self, lengths: Floats) -> "Boxes":
        return Boxes(self.low - lengths, self.high + lengths, self.colors)

    def pairs(self, rows: Floats, colors: Ints | None = None) -> tuple[Ints, Ints]:
        """(box, row) wherever a box holds the row's place and is not of the row's colour, by box and then row."""
        shunned = np.empty(0, np.int64) if colors is None else colors

        def search(start: int, stop: int) -> Ints:
            found, count = np.empty(0, np.int64), 2 * (stop - start) + 1
            while count > len(found):
                found = np.empty(count, np.int64)
                count = _search(start, stop, self, rows, shunned, found)
            return found[:count]

        rows = np.require(rows, requirements=["C", "W"])
        keys = np.concatenate(runtime.run_chunks(search, len(rows), chunk=_CHUNK, name="cutting"))
        keys.sort()
        return keys >> _ROW_BITS, keys & ((1 << _ROW_BITS) - 1)


@kernel(_nrt=False)
def _search(start: int, stop: int, boxes: Boxes, rows: Floats, shunned: Ints, found: Ints) -> int:
    """Returns how many pairs there are, which may be more than `found` has room for."""
    count, first = 0, len(boxes.colors) // 2
    for row in range(start, stop):
        color, node = shunned[row] if len(shunned) else NO_COLOR, 1
        while True:
            holds = boxes.colors[node] != color
            for axis in range(boxes.low.shape[1]):
                value = rows[row, 1 + axis]
                holds &= (boxes.low[node, axis] <= value) & (value <= boxes.high[node, axis])
            if holds and node < first:
                node *= 2
                continue
            if holds and count < len(found):
                found[count] = (node - first) << _ROW_BITS | row
            count += holds
            while node & 1:
                node >>= 1
            if node == 0:
                break
            node += 1
    return count
