"""Runs of a sequence as rows of a table, and how two of them join.

A run is its weight, its squared error, its start (if it is a candidate) and its mean. Joining runs works on the
difference of their means (Chan, Golub and LeVeque 1979), whereas prefix sums of squares cancel beside one large
value.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lane_math import sum_of
from dbclust.algorithms.primitives.simd.lanes import WIDTH, load, spread, store

WEIGHT, COST, START, MEAN = range(4)
WIDE = MEAN + 2 * WIDTH  # in runs with more fields, the features go eight at a time


class PooledSequence(NamedTuple):
    """What is partitioned. A run from `start` to `end` holds the pools `start` to `end - 1`.

    pools: (n, MEAN + d), the pieces that no cut divides. Their own error is in every partition, so it is 0.
    eligible: (n + 1,), a run to `end` is heavy enough if it starts before `eligible[end]`.
    shortest: for each start, the shortest run from it that is heavy enough.
    """

    pools: Floats
    eligible: Ints
    shortest: Floats


@kernel
def sequence_of(pools: Floats, min_size: float) -> PooledSequence:
    eligible = np.empty(len(pools) + 1, np.int64)
    eligible[0] = start = 0
    weight = 0.0  # exact, as every sum of weights is
    for end in range(1, len(pools) + 1):
        weight += pools[end - 1, WEIGHT]
        while start < end and weight >= min_size:
            weight -= pools[start, WEIGHT]
            start += 1
        eligible[end] = start
    return PooledSequence(pools, eligible, _shortest_runs(pools, eligible) if min_size else pools)


@kernel
def most_runs(sequence: PooledSequence, k: int) -> int:
    """`k`, or as many as fit: take the shortest runs that are heavy enough, from the last one back."""
    count, end = 0, len(sequence.pools)
    while count < k and sequence.eligible[end] > 0:
        count, end = count + 1, sequence.eligible[end] - 1
    return max(count, 1)


def pooled(values: Floats, weights: Floats, bounds: Ints) -> Floats:
    """A pool for each stretch `bounds[b]:bounds[b + 1]` of the rows."""
    pools = np.empty((len(bounds) - 1, MEAN + values.shape[1]))
    _pool(values, weights, bounds, pools)
    return pools


@kernel
def _pool(values: Floats, weights: Floats, bounds: Ints, pools: Floats) -> None:
    for pool in range(len(pools)):
        first, weight = bounds[pool], 0.0
        for row in range(first, bounds[pool + 1]):
            weight += weights[row]
        pools[pool, WEIGHT], pools[pool, COST] = weight, 0.0
        for feature in range(values.shape[1]):
            pull = 0.0
            for row in range(first + 1, bounds[pool + 1]):
                pull += weights[row] * (values[row, feature] - values[first, feature])
            pools[pool, MEAN + feature] = values[first, feature] + pull / weight


@inner_kernel
def join(into: Floats, at: int, left: Floats, i: int, right: Floats, j: int) -> None:
    """Make `into[at]` the run `left[i]` followed by `right[j]`. It may be either; a row of zeros is empty."""
    weight = left[i, WEIGHT] + right[j, WEIGHT]
    share = left[i, WEIGHT] / weight
    apart = 0.0
    if into.shape[1] > WIDE:
        apart = squared_distance(left[i, MEAN:], right[j, MEAN:])
        _blend(into[at, MEAN:], left[i, MEAN:], right[j, MEAN:], share)
    else:
        for field in range(MEAN, into.shape[1]):
            difference = left[i, field] - right[j, field]
            apart += difference * difference
            into[at, field] = right[j, field] + share * difference
    into[at, COST] = left[i, COST] + right[j, COST] + share * right[j, WEIGHT] * apart
    into[at, WEIGHT] = weight


@kernel(_nrt=False)
def squared_distance(left: Floats, right: Floats) -> float:
    squares, rest = spread(0.0), len(left) - len(left) % WIDTH
    for feature in range(0, rest, WIDTH):
        differences = load(left, feature) - load(right, feature)
        squares = squares + differences * differences
    total: float = sum_of(squares)
    for feature in range(rest, len(left)):
        total += (left[feature] - right[feature]) ** 2
    return total


@kernel(_nrt=False)
def _blend(into: Floats, left: Floats, right: Floats, share: float) -> None:
    """The compiler will not vectorise this itself, as `into` may be either of the others."""
    rest = len(into) - len(into) % WIDTH
    for feature in range(0, rest, WIDTH):
        mean = load(right, feature)
        store(into, feature, mean + spread(share) * (load(left, feature) - mean))
    for feature in range(rest, len(into)):
        into[feature] = right[feature] + share * (left[feature] - right[feature])


@inner_kernel
def copy(into: Floats, at: int, runs: Floats, run: int) -> None:
    for field in range(runs.shape[1]):
        into[at, field] = runs[run, field]


@inner_kernel
def clear(runs: Floats, at: int) -> None:
    for field in range(runs.shape[1]):
        runs[at, field] = 0.0


@kernel
def _shortest_runs(pools: Floats, eligible: Ints) -> Floats:
    """A sliding window that never subtracts: each run is a part up to a pivot and a part after it."""
    after = len(pools)  # a spare row, for the part after the pivot
    shortest, pivot = np.empty((after + 1, pools.shape[1])), 0
    clear(shortest, after)
    for end in range(1, len(pools) + 1):
        join(shortest, after, shortest, after, pools, end - 1)
        for start in range(eligible[end - 1], eligible[end]):
            if start >= pivot:
                pivot = end
                clear(shortest, after)
                for pool in range(pivot - 1, start - 1, -1):
                    join(shortest, pool, pools, pool, shortest, pool + 1 if pool + 1 < pivot else after)
            join(shortest, start, shortest, start, shortest, after)
    return shortest
