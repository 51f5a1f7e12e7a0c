"""Cluster numbers that depend on the rows alone: from the largest down, ties by the smallest member."""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.comparison import compare_rows
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import NOISE, Floats, Ints, Labels
from dbclust.algorithms.primitives.sorting import value_order

_CHUNK = 1 << 18


def number_by_size(labels: Labels, values: Floats, weights: Floats, bounds: Ints) -> Labels:
    """Size is weight, and members are compared by `values`. Numbers restart in each group."""
    starts: Ints = np.r_[0, np.cumsum(np.maximum.reduceat(labels, bounds[:-1]).astype(np.int64) + 1)]
    numbers = _by_size_alone(labels, weights, starts[1]) if len(bounds) == 2 else None
    if numbers is None:
        sizes, smallest = measure_clusters(labels, values, weights, bounds, starts)
        used = np.flatnonzero(smallest >= 0)
        members = values.take(smallest[used], axis=0)
        numbers = np.empty(starts[-1], np.int32)
        numbers[used] = rank_clusters(sizes[used], members, np.searchsorted(used, starts))
    numbered = np.empty_like(labels)
    chunk = max(_CHUNK, 16 * len(bounds))  # each chunk passes over all the bounds
    runtime.run_chunks(_renumber, len(labels), labels, bounds, starts, numbers, numbered, chunk=chunk)
    return numbered


def _by_size_alone(labels: Labels, weights: Floats, count: int) -> Labels | None:
    """The numbers of one group's clusters, if no two are of one size. Then no value needs reading."""
    if count * count > 16 * len(labels):  # a tie is all but certain
        return None
    sizes = np.sum(runtime.run_chunks(_weigh, len(labels), labels, weights, count, chunk=_CHUNK), axis=0)[1:]
    order = np.argsort(-sizes)
    return np.argsort(order).astype(np.int32) if np.diff(sizes[order], append=0).all() else None


@kernel
def _weigh(start: int, stop: int, labels: Labels, weights: Floats, count: int) -> Floats:
    """The weight of the noise, and then of each cluster."""
    sizes = np.zeros(count + 1)
    for row in range(np.uint64(start), np.uint64(stop)):
        sizes[np.uint64(labels[row] - NOISE)] += weights[row]
    return sizes


def measure_clusters(
    labels: Labels, values: Floats, weights: Floats, bounds: Ints, starts: Ints
) -> tuple[Floats, Ints]:
    """Each cluster's weight, and its smallest member's row or -1. Group g's clusters are from `starts[g]` on."""
    count = len(labels)

    def measure(start: int, stop: int) -> tuple[Floats, Ints]:
        sizes, smallest = np.zeros(starts[-1]), np.full(starts[-1], -1)
        _measure(start, stop, labels, values, weights, bounds, starts, sizes, smallest, np.empty(starts[-1]))
        return sizes, smallest

    chunk = max(_CHUNK, -(-count // runtime.current_job().threads), 8 * int(starts[-1]))  # each has a table
    (sizes, smallest), *others = runtime.run_chunks(measure, count, chunk=chunk)
    for other in others:
        _combine(values, sizes, smallest, *other)
    return sizes, smallest


def rank_clusters(sizes: Floats, smallest_members: Floats, bounds: Ints) -> Labels:
    """Each cluster's number within its group of clusters."""
    numbers = np.empty(len(sizes), np.int32)
    order = value_order(smallest_members, bounds)  # two sorts, as one would meet long runs of equal sizes
    order = order[value_order(-sizes[order, None], bounds)]
    numbers[order] = np.arange(len(sizes)) - bounds[:-1].repeat(np.diff(bounds))
    return numbers


@kernel(_nrt=False)
def _measure(
    start: int, stop: int, labels: Labels, values: Floats, weights: Floats, bounds: Ints, starts: Ints,
    sizes: Floats, smallest: Ints, leading: Floats,
) -> None:  # fmt: skip
    """`leading` holds each smallest member's first value, which saves fetching its row."""
    for group in range(len(bounds) - 1):
        for row in range(max(start, bounds[group]), min(stop, bounds[group + 1])):
            place = np.uint64(row)
            if labels[place] == NOISE:
                continue
            cluster = np.uint64(starts[group] + labels[place])
            may_lead = sizes[cluster] == 0 or values[place, 0] <= leading[cluster]
            if may_lead and _replaces(values, row, weights[place], smallest[cluster], sizes[cluster]):
                smallest[cluster], leading[cluster] = row, values[place, 0]
            sizes[cluster] += weights[place]


@kernel(_nrt=False)
def _combine(values: Floats, sizes: Floats, smallest: Ints, more_sizes: Floats, more_smallest: Ints) -> None:
    for cluster in range(len(sizes)):
        row = more_smallest[cluster]
        if row >= 0 and _replaces(values, row, more_sizes[cluster], smallest[cluster], sizes[cluster]):
            smallest[cluster] = row
        sizes[cluster] += more_sizes[cluster]


@inner_kernel
def _replaces(values: Floats, row: int, weight: float, smallest: int, size: float) -> bool:
    """A row without weight stands in only until one with weight comes."""
    if smallest < 0 or (weight > 0) != (size > 0):
        return smallest < 0 or weight > 0
    return compare_rows(values, row, smallest) < 0


@kernel(_nrt=False)
def _renumber(
    start: int, stop: int, labels: Labels, bounds: Ints, starts: Ints, numbers: Labels, numbered: Labels
) -> None:
    for group in range(len(bounds) - 1):
        for row in range(max(start, bounds[group]), min(stop, bounds[group + 1])):
            numbered[row] = NOISE if labels[row] == NOISE else numbers[starts[group] + labels[row]]
