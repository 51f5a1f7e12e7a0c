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
from dbclust.algorithms.jit import kernel
from dbclust.algorithms.literals import ZERO
from dbclust.algorithms.ordered.runs import COST, MEAN, START, WEIGHT, Sequence, clear, join
from dbclust.algorithms.points import Floats, Ints

_FEW_ENDS = 8
_CHUNK_FIELDS = 1 << 19


class Layer(NamedTuple):
    """For the ends from `first` on: the least error of so many runs, and where the last of them starts."""

    first: int
    costs: Floats
    starts: NDArray[np.int32]


def layers(sequence: Sequence, windows: list[range]) -> Iterator[Layer]:
    """The layers for 1, 2, ... runs, where run m may end anywhere in `windows[m - 1]`."""
    previous = Layer(0, np.zeros(1), np.zeros(1, np.int32))
    most_ends = max(64, _CHUNK_FIELDS // sequence.blocks.shape[1])
    with runtime.stage("placing cuts", len(windows)) as advance:
        for window in windows:
            layer = Layer(window.start, np.empty(len(window)), np.empty(len(window), np.int32))
            # Every chunk begins with a pass over all earlier starts, so there are few of them.
            chunk = min(max(1024, len(window) // 8 + 1), most_ends)
            runtime.run_chunks(_solve, len(window), sequence, previous, layer, chunk=chunk)
            advance(1)
            yield layer
            previous = layer


def best_cuts(sequence: Sequence, windows: list[range], counts: range) -> list[Ints]:
    """For each of `counts`, where the runs after the first start in the best partition into so many."""
    runtime.require_memory(
        4 * sum(map(len, windows)) + 4 * sequence.blocks.nbytes,
        f"cutting {len(sequence.blocks):,} values of order_by into {len(windows):,} runs",
        "lower k, or round order_by so that more rows tie",
    )
    choices = [(layer.first, layer.starts) for layer in layers(sequence, windows)]
    partitions = []
    for count in counts:
        cuts = [len(sequence.blocks)]
        for first, starts in reversed(choices[1:count]):
            cuts.append(int(starts[cuts[-1] - first]))
        partitions.append(np.array(cuts[:0:-1], np.int64))
    return partitions


@kernel
def _solve(start: int, stop: int, sequence: Sequence, previous: Layer, layer: Layer) -> None:
    """Fill this chunk of the layer.

    A candidate is a run up to `end`, with the cost of the runs before it added to its own. Those for the ends
    from `end` to `stop` are `runs[low:high]`; below them lie the candidates of the halves that wait.
    """
    end, stop = layer.first + start, layer.first + stop
    width = sequence.blocks.shape[1]
    runs = np.empty((min(len(previous.costs), max(0, end - previous.first) + 1) + 64, width))
    spare = np.empty((1, width))
    waiting = np.empty((64, 4), np.int64)
    depth = low = ZERO
    high = _extend(sequence, previous, runs, spare, low, low, previous.first, end)
    while True:
        high = _prune(sequence.blocks, runs, spare, low, high, end, stop)
        entering = min(len(previous.costs), sequence.eligible[stop - 1] - sequence.eligible[end])
        if 2 * high - low + entering > len(runs):
            larger = np.empty((2 * (2 * high - low + entering), width))
            for candidate in range(high):
                _copy(larger, candidate, runs, candidate)
            runs = larger
        if stop - end > _FEW_ENDS:
            waiting[depth, 0], waiting[depth, 1], waiting[depth, 2], waiting[depth, 3] = low, high, end, stop
            for candidate in range(low, high):
                _copy(runs, candidate + high - low, runs, candidate)
            depth, low, high, stop = depth + 1, high, 2 * high - low, (end + stop) // 2
            continue
        for place in range(end, stop):
            if place > end:
                high = _extend(sequence, previous, runs, spare, low, high, place - 1, place)
            best = _cheapest(runs, low, high)
            layer.costs[place - layer.first] = runs[best, COST] if high > low else np.inf
            layer.starts[place - layer.first] = int(runs[best, START]) if high > low else 0
        if depth == 0:
            return
        depth, middle = depth - 1, stop
        low, high, end, stop = waiting[depth, 0], waiting[depth, 1], waiting[depth, 2], waiting[depth, 3]
        high = _extend(sequence, previous, runs, spare, low, high, end, middle)
        end = middle


@kernel
def _extend(
    sequence: Sequence, previous: Layer, runs: Floats, tail: Floats, low: int, high: int, end: int, to: int
) -> int:
    """Lengthen the candidates from `end` to `to`, add those that become eligible, and return the new `high`."""
    blocks, eligible, shortest = sequence
    first, costs, _ = previous
    top = high
    clear(tail, ZERO)
    for block in range(to - 1, end - 1, -1):
        for start in range(max(eligible[block], first), min(eligible[block + 1], first + len(costs))):
            if costs[start - first] < np.inf:
                join(runs, top, shortest, start, tail, ZERO)
                runs[top, COST] += costs[start - first]
                top += 1
        join(tail, ZERO, blocks, block, tail, ZERO)
    for candidate in range(low, high):
        join(runs, candidate, runs, candidate, tail, ZERO)
    return top


@kernel
def _prune(blocks: Floats, runs: Floats, drift: Floats, low: int, high: int, end: int, stop: int) -> int:
    """Drop the candidates that cannot beat today's best at any end before `stop`; return the new `high`.

    Measure the coming blocks from the best candidate's mean, and let ρ be the furthest that their weighted sum
    drifts. The best then gains at most their squares. A candidate of weight w, whose mean is δ away, gains at
    least those squares less 2δρ + ρ²/w, so that is all it can catch up.
    """
    if high - low < 2:
        return high
    best = _cheapest(runs, low, high)
    _swap(runs, low, best)
    clear(drift, ZERO)
    furthest = 0.0
    for block in range(end, stop - 1):
        squared = 0.0
        for field in range(MEAN, runs.shape[1]):
            drift[0, field] += blocks[block, WEIGHT] * (blocks[block, field] - runs[low, field])
            squared += drift[0, field] * drift[0, field]
        furthest = max(furthest, squared)
    reach = 2 * math.sqrt(furthest)
    kept = low + 1
    for candidate in range(low + 1, high):
        apart = 0.0
        for field in range(MEAN, runs.shape[1]):
            difference = runs[candidate, field] - runs[low, field]
            apart += difference * difference
            runs[kept, field] = runs[candidate, field]
        weight, cost = runs[candidate, WEIGHT], runs[candidate, COST]
        runs[kept, WEIGHT], runs[kept, COST], runs[kept, START] = weight, cost, runs[candidate, START]
        kept += cost - runs[low, COST] < reach * math.sqrt(apart) + furthest / weight
    return kept


@kernel(forceinline=True)
def _cheapest(runs: Floats, low: int, high: int) -> int:
    best, least = low, np.inf
    for candidate in range(low, high):
        if runs[candidate, COST] < least:
            best, least = candidate, runs[candidate, COST]
    return best


@kernel(forceinline=True)
def _copy(into: Floats, at: int, runs: Floats, run: int) -> None:
    for field in range(runs.shape[1]):
        into[at, field] = runs[run, field]


@kernel(forceinline=True)
def _swap(runs: Floats, i: int, j: int) -> None:
    for field in range(runs.shape[1]):
        runs[i, field], runs[j, field] = runs[j, field], runs[i, field]
