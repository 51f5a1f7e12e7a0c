"""For each column, the set of bins that is best to add to a rule as one more condition.

F1 is a ratio, 2 TP / (P + TP + FP). It exceeds f exactly where the sum of (2 - f) TP - f FP over the chosen bins
exceeds f P, so maximising that sum and raising f to the result soon finds the best ratio (Dinkelbach's method).
For a range the sum is a maximum subarray, and for categories each decides alone.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints

# Every column's first bin is for NULL. A category's second is for the values that no rule may name.
NULL_BIN, UNLISTED_BIN = 0, 1

# The F1 that a rule must gain for each value that it names.
VALUE_COST = 0.0005

_MOST_ROUNDS = 8


class Binned(NamedTuple):
    """One cluster against the rest of its group.

    bins: (columns, rows). Column c has `starts[c + 1] - starts[c]` of them.
    least_gains: by column, the weight that naming a value must put right.
    size: the cluster's weight.
    """

    bins: NDArray[np.uint16]
    starts: Ints
    is_ordered: Flags
    least_gains: Floats
    weights: Floats
    is_member: Flags
    size: float


class Choices(NamedTuple):
    """By column, the F1 that its best condition gives and the cost of its wording. `taken` is by bin."""

    scores: Floats
    costs: Floats
    taken: Flags


def best_bins(binned: Binned, rows: Ints) -> Choices:
    """`rows` are those that the rule's other conditions match."""
    columns, bins = len(binned.is_ordered), binned.starts[-1]
    choices = Choices(np.zeros(columns), np.zeros(columns), np.zeros(bins, np.bool_))
    is_member = binned.is_member[rows]
    _choose(binned, rows[is_member], rows[~is_member], np.zeros((2, bins)), np.zeros(bins, np.bool_), choices)
    return choices


@kernel(_nrt=False)
def _choose(binned: Binned, members: Ints, others: Ints, sums: Floats, trial: Flags, best: Choices) -> None:
    for column in range(len(binned.is_ordered)):
        first, last = binned.starts[column], binned.starts[column + 1]
        inside, outside, taken = sums[0, first:last], sums[1, first:last], trial[first:last]
        _fill(inside, binned.bins[column], binned.weights, members)
        _fill(outside, binned.bins[column], binned.weights, others)
        score, denominator = 0.0, binned.size
        for _ in range(_MOST_ROUNDS):
            price = max(VALUE_COST * denominator, binned.least_gains[column])
            if binned.is_ordered[column]:
                named = _take_range(inside, outside, score, taken)
            else:
                named = _take_values(inside, outside, score, price, taken)
            taken[NULL_BIN] = _gain(inside, outside, NULL_BIN, score) > VALUE_COST * denominator
            found, denominator = 0.0, binned.size
            for place in range(len(taken)):
                found += inside[place] * taken[place]
                denominator += (inside[place] + outside[place]) * taken[place]
            reached = 2 * found / denominator
            cost = named * max(VALUE_COST, binned.least_gains[column] / denominator)
            cost += VALUE_COST * taken[NULL_BIN]
            if best.scores[column] == 0 or reached - cost > best.scores[column] - best.costs[column]:
                best.scores[column], best.costs[column] = reached, cost
                for place in range(len(taken)):
                    best.taken[first + place] = taken[place]
            if reached == score:
                break
            score = reached


@inner_kernel
def _fill(histogram: Floats, bins: NDArray[np.uint16], weights: Floats, rows: Ints) -> None:
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        histogram[bins[row]] += weights[row]


@inner_kernel
def _gain(inside: Floats, outside: Floats, place: int, score: float) -> float:
    return float((2 - score) * inside[place] - score * outside[place])


@inner_kernel
def _take_range(inside: Floats, outside: Floats, score: float, taken: Flags) -> int:
    """Kadane's scan. Returns how many bounds the range needs to keep other rows out."""
    most, low, high = 0.0, 0, -1
    running, start = 0.0, NULL_BIN + 1
    for place in range(start, len(taken)):
        if running <= 0:
            running, start = 0.0, place
        running += _gain(inside, outside, place, score)
        if running > most:
            most, low, high = running, start, place
    needs_low = needs_high = False
    for place in range(NULL_BIN + 1, len(taken)):
        taken[place] = low <= place <= high
        needs_low |= place < low and outside[place] > 0
        needs_high |= place > high and outside[place] > 0
    return int(needs_low) + int(needs_high)


@inner_kernel
def _take_values(inside: Floats, outside: Floats, score: float, price: float, taken: Flags) -> int:
    """IN or NOT IN, whichever gains more. Returns how many values it names."""
    by_listing, by_barring = 0.0, _gain(inside, outside, UNLISTED_BIN, score)
    for place in range(UNLISTED_BIN + 1, len(taken)):
        gain = _gain(inside, outside, place, score)
        by_listing += max(gain - price, 0.0)
        by_barring += max(gain, -price)
    is_negated = by_barring > by_listing + 1e-6 * price
    taken[UNLISTED_BIN], named = is_negated, 0
    for place in range(UNLISTED_BIN + 1, len(taken)):
        taken[place] = _gain(inside, outside, place, score) > (-price if is_negated else price)
        named += taken[place] != is_negated
    return named
