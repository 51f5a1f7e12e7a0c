"""Fisher's dynamic programme (1958): the least squared error of m runs that end at each place.

Each layer tries, for every end, every start of the last run. Most starts can be ruled out for a whole stretch
of ends at once, so the ends are halved again and again, and each half inherits only the starts still in the
running. That is exact for any sequence; it takes about n log n steps a layer, and n² at worst.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.ordered.run_statistics import (
    COST,
    MEAN,
    START,
    WEIGHT,
    WIDE,
    PooledSequence,
    clear,
    copy,
    join,
    most_runs,
    sequence_of,
    squared_distance,
)
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints, Labels

_FEW_ENDS = 8
_CHUNK_FIELDS = 1 << 19


class Layer(NamedTuple):
    """For the ends from `first` on: the least error of so many runs, and where the last of them starts."""

    first: int
    costs: Floats
    starts: NDArray[np.int32]


def short_length(features: int) -> int:
    """The most ends for which a layer is a single chunk."""
    return min(1024, _most_ends(features))


def _most_ends(features: int) -> int:
    """The most ends that one chunk takes. More features make each candidate cost more, and prune fewer."""
    return max(64, 6 * _CHUNK_FIELDS // (MEAN + features) ** 2)


def layers(sequence: PooledSequence, windows: list[range]) -> Iterator[Layer]:
    """The layers for 1, 2, ... runs, where run m may end anywhere in `windows[m - 1]`."""
    previous = Layer(0, np.zeros(1), np.zeros(1, np.int32))
    features = sequence.pools.shape[1] - MEAN
    with runtime.stage("placing cuts", len(windows)) as advance:
        for window in windows:
            layer = Layer(window.start, np.empty(len(window)), np.empty(len(window), np.int32))
            # Every chunk begins with a pass over all earlier starts, so there are few of them.
            chunk = max(short_length(features), min(len(window) // 8 + 1, _most_ends(features)))
            runtime.run_chunks(_solve, len(window), sequence, previous, layer, chunk=chunk)
            advance(1)
            yield layer
            previous = layer


def best_cuts(sequence: PooledSequence, windows: list[range], counts: range) -> list[Ints]:
    """For each of `counts`, where the runs after the first start in the best partition into so many."""
    runtime.require_memory(
        4 * sum(map(len, windows)) + 4 * sequence.pools.nbytes,
        f"cutting {len(sequence.pools):,} values of order_by into {len(windows):,} runs",
        "lower k, or round order_by so that more rows tie",
    )
    choices = [(layer.first, layer.starts) for layer in layers(sequence, windows)]
    partitions = []
    for count in counts:
        cuts = [len(sequence.pools)]
        for first, starts in reversed(choices[1:count]):
            cuts.append(int(starts[cuts[-1] - first]))
        partitions.append(np.array(cuts[:0:-1], np.int64))
    return partitions


def label_short_sequences(pools: Floats, bounds: Ints, k: int, min_size: float) -> Labels:
    """Each pool's run in the best partition of its own sequence, where none is over `short_length`."""
    labels, longest = np.empty(len(pools), np.int32), int(np.diff(bounds).max())
    chunk = max(1, _CHUNK_FIELDS // (longest * min(k, longest) * pools.shape[1]))
    arguments = (pools, bounds, k, min_size, labels)
    runtime.run_chunks(_label_sequences, len(bounds) - 1, *arguments, chunk=chunk, name="placing cuts")
    return labels


@kernel
def _label_sequences(
    start: int, stop: int, pools: Floats, bounds: Ints, k: int, min_size: float, labels: Labels
) -> None:
    for group in range(start, stop):
        low, count = bounds[group], bounds[group + 1] - bounds[group]
        sequence = sequence_of(pools[low : low + count], min_size)
        runs = most_runs(sequence, k)
        ends = count - runs + 1
        costs, starts = np.empty((runs + 1, ends)), np.empty((runs + 1, ends), np.int32)
        costs[0, 0] = 0.0
        previous = Layer(plain_int(0), costs[0, :1], starts[0, :1])
        for run in range(1, runs + 1):
            skipped = ends - 1 if run == runs else 0  # the last run has only one end
            layer = Layer(run + skipped, costs[run, skipped:], starts[run, skipped:])
            _solve(plain_int(0), ends - skipped, sequence, previous, layer)
            previous = layer
        end = count
        for run in range(runs, 0, -1):
            first = starts[run, end - run] if run > 1 else 0
            for pool in range(first, end):
                labels[low + pool] = run - 1
            end = first


@kernel
def _solve(start: int, stop: int, sequence: PooledSequence, previous: Layer, layer: Layer) -> None:
    """Fill this chunk of the layer.

    A candidate is a run up to `end`, with the cost of the runs before it added to its own. Those for the ends
    from `end` to `stop` are `runs[low:high]`; below them lie the candidates of the halves that wait.
    """
    end, stop = layer.first + start, layer.first + stop
    width = sequence.pools.shape[1]
    runs = np.empty((min(len(previous.costs), max(0, end - previous.first) + 1) + 64, width))
    spare = np.empty((2, width))
    waiting = np.empty((64, 4), np.int64)
    depth = low = plain_int(0)
    high = _extend(sequence, previous, runs, spare, low, low, previous.first, end)
    while True:
        high = _prune(sequence.pools, runs, spare, low, high, _least(runs, low, high, COST), end, stop)
        if high - low > 4 * (stop - end) + 32:  # a short run's mean is a poor guide to what comes next
            high = _prune(sequence.pools, runs, spare, low, high, _least(runs, low, high, START), end, stop)
        entering = min(len(previous.costs), sequence.eligible[stop - 1] - sequence.eligible[end])
        if 2 * high - low + entering > len(runs):
            larger = np.empty((2 * (2 * high - low + entering), width))
            for candidate in range(high):
                copy(larger, candidate, runs, candidate)
            runs = larger
        if stop - end > _FEW_ENDS:
            waiting[depth, 0], waiting[depth, 1], waiting[depth, 2], waiting[depth, 3] = low, high, end, stop
            for candidate in range(low, high):
                copy(runs, candidate + high - low, runs, candidate)
            depth, low, high, stop = depth + 1, high, 2 * high - low, (end + stop) // 2
            continue
        for place in range(end, stop):
            if place > end:
                high = _extend(sequence, previous, runs, spare, low, high, place - 1, place)
            best = _least(runs, low, high, COST)
            layer.costs[place - layer.first] = runs[best, COST] if high > low else np.inf
            layer.starts[place - layer.first] = int(runs[best, START]) if high > low else 0
        if depth == 0:
            return
        depth, middle = depth - 1, stop
        low, high, end, stop = waiting[depth, 0], waiting[depth, 1], waiting[depth, 2], waiting[depth, 3]
        high = _extend(sequence, previous, runs, spare, low, high, end, middle)
        end = middle


@kernel(_nrt=False)
def _extend(
    sequence: PooledSequence,
    previous: Layer,
    runs: Floats,
    tail: Floats,
    low: int,
    high: int,
    end: int,
    to: int,
) -> int:
    """Lengthen the candidates from `end` to `to`, add those that become eligible, and return the new `high`."""
    pools, eligible, shortest = sequence
    first, costs, _ = previous
    top = high
    clear(tail, plain_int(0))
    for pool in range(to - 1, end - 1, -1):
        for start in range(max(eligible[pool], first), min(eligible[pool + 1], first + len(costs))):
            if costs[start - first] < np.inf:
                join(runs, top, shortest, start, tail, plain_int(0))
                runs[top, COST] += costs[start - first]
                runs[top, START] = start
                top += 1
        join(tail, plain_int(0), pools, pool, tail, plain_int(0))
    for candidate in range(low, high):
        join(runs, candidate, runs, candidate, tail, plain_int(0))
    return top


@kernel(_nrt=False)
def _prune(
    pools: Floats, runs: Floats, spare: Floats, low: int, high: int, guide: int, end: int, stop: int
) -> int:
    """Drop the candidates that are best at no end before `stop`, and return the new `high`.

    Measure from the guide's mean. Let Q be the coming pools' squares, and ρ the furthest that their weighted
    sum drifts. A candidate of weight w, whose mean is δ away, then gains at most Q + wδ², and at least
    Q - 2δρ - ρ²/w. Q is the same for all.
    """
    if high - low < 2:
        return high
    center, drift = plain_int(0), plain_int(1)
    copy(spare, center, runs, guide)
    clear(spare, drift)
    furthest = 0.0
    for pool in range(end, stop - 1):
        squared = 0.0
        for field in range(MEAN, runs.shape[1]):
            spare[drift, field] += pools[pool, WEIGHT] * (pools[pool, field] - spare[center, field])
            squared += spare[drift, field] * spare[drift, field]
        furthest = max(furthest, squared)
    reach = 2 * math.sqrt(furthest)
    _swap(runs, low, guide)
    upper_bound, kept = runs[low, COST], low + 1
    for candidate in range(low + 1, high):
        apart = 0.0
        if runs.shape[1] > WIDE:
            apart = squared_distance(runs[candidate, MEAN:], spare[center, MEAN:])
            if kept < candidate:
                copy(runs, kept, runs, candidate)
        else:
            for field in range(MEAN, runs.shape[1]):
                difference = runs[candidate, field] - spare[center, field]
                apart += difference * difference
                runs[kept, field] = runs[candidate, field]
        weight, cost = runs[candidate, WEIGHT], runs[candidate, COST]
        runs[kept, WEIGHT], runs[kept, COST], runs[kept, START] = weight, cost, runs[candidate, START]
        kept += cost - upper_bound < reach * math.sqrt(apart) + furthest / weight
        upper_bound = min(upper_bound, cost + weight * apart)
    return kept


@inner_kernel
def _least(runs: Floats, low: int, high: int, field: int) -> int:
    best, least = low, np.inf
    for candidate in range(low, high):
        if runs[candidate, field] < least:
            best, least = candidate, runs[candidate, field]
    return best


@inner_kernel
def _swap(runs: Floats, i: int, j: int) -> None:
    for field in range(runs.shape[1]):
        runs[i, field], runs[j, field] = runs[j, field], runs[i, field]
