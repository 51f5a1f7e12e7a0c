"""Runs of a sequence as rows of a table, and how two of them join.

A run is its weight, its squared error, where it starts and its mean. Joining runs works on the difference of
their means (Chan, Golub and LeVeque 1979), whereas prefix sums of squares cancel beside one large value.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.jit import kernel
from dbclust.algorithms.points import Floats, Ints

WEIGHT, COST, START, MEAN = range(4)


class Sequence(NamedTuple):
    """What is partitioned. A run from `start` to `end` holds the blocks `start` to `end - 1`.

    blocks: (n, MEAN + d), the pieces that no cut divides. Their own error is in every partition, so it is 0.
    eligible: (n + 1,), a run to `end` is heavy enough if it starts before `eligible[end]`.
    shortest: for each start, the shortest run from it that is heavy enough.
    """

    blocks: Floats
    eligible: Ints
    shortest: Floats

    @classmethod
    def of(cls, blocks: Floats, min_size: float = 0.0) -> "Sequence":
        if not min_size:
            return cls(blocks, np.arange(len(blocks) + 1), blocks)
        weight_before = np.concatenate(([0.0], np.cumsum(blocks[:, WEIGHT])))
        eligible = np.searchsorted(weight_before, weight_before - min_size, side="right")
        shortest = np.zeros((len(blocks) + 1, blocks.shape[1]))
        _fill_shortest(blocks, eligible, shortest)
        return cls(blocks, eligible, shortest)


def pooled(values: Floats, weights: Floats, bounds: Ints) -> Floats:
    """A block for each stretch `bounds[b]:bounds[b + 1]` of the rows."""
    blocks = np.empty((len(bounds) - 1, MEAN + values.shape[1]))
    _pool(values, weights, bounds, blocks)
    return blocks


@kernel
def _pool(values: Floats, weights: Floats, bounds: Ints, blocks: Floats) -> None:
    for block in range(len(blocks)):
        first, weight = bounds[block], 0.0
        for row in range(first, bounds[block + 1]):
            weight += weights[row]
        blocks[block, WEIGHT], blocks[block, COST], blocks[block, START] = weight, 0.0, block
        for feature in range(values.shape[1]):
            pull = 0.0
            for row in range(first + 1, bounds[block + 1]):
                pull += weights[row] * (values[row, feature] - values[first, feature])
            blocks[block, MEAN + feature] = values[first, feature] + pull / weight


@kernel(forceinline=True)
def join(into: Floats, at: int, left: Floats, i: int, right: Floats, j: int) -> None:
    """Make `into[at]` the run `left[i]` followed by `right[j]`. It may be either; a row of zeros is empty."""
    weight = left[i, WEIGHT] + right[j, WEIGHT]
    share = left[i, WEIGHT] / weight
    apart = 0.0
    for field in range(MEAN, into.shape[1]):
        difference = left[i, field] - right[j, field]
        apart += difference * difference
        into[at, field] = right[j, field] + share * difference
    into[at, COST] = left[i, COST] + right[j, COST] + share * right[j, WEIGHT] * apart
    into[at, WEIGHT], into[at, START] = weight, left[i, START]


@kernel(forceinline=True)
def clear(runs: Floats, at: int) -> None:
    for field in range(runs.shape[1]):
        runs[at, field] = 0.0


@kernel
def _fill_shortest(blocks: Floats, eligible: Ints, shortest: Floats) -> None:
    """A sliding window that never subtracts: each run is a part up to a pivot and a part after it."""
    after = len(blocks)  # a spare row, for the part after the pivot
    pivot = 0
    for end in range(1, len(blocks) + 1):
        join(shortest, after, shortest, after, blocks, end - 1)
        for start in range(eligible[end - 1], eligible[end]):
            if start >= pivot:
                pivot = end
                clear(shortest, after)
                for block in range(pivot - 1, start - 1, -1):
                    join(shortest, block, blocks, block, shortest, block + 1 if block + 1 < pivot else after)
            join(shortest, start, shortest, start, shortest, after)
