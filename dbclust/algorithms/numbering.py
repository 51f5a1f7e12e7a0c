"""Cluster numbers that depend on the rows alone: from the largest down, ties by the smallest member."""

import numpy as np

from dbclust.algorithms.jit import kernel
from dbclust.algorithms.points import NOISE, Floats, Ints, Labels
from dbclust.algorithms.sorting import compare_rows, value_order


def number_by_size(labels: Labels, values: Floats, weights: Floats, bounds: Ints) -> Labels:
    """Size is weight, and members are compared by `values`. Numbers restart in each group."""
    starts: Ints = np.r_[0, np.cumsum(np.maximum.reduceat(labels, bounds[:-1]).astype(np.int64) + 1)]
    sizes, smallest = measure_clusters(labels, values, weights, bounds, starts)

    used = np.flatnonzero(smallest >= 0)
    used_bounds = np.searchsorted(used, starts)
    numbers = np.empty(starts[-1], np.int32)
    numbers[used] = rank_clusters(sizes[used], values[smallest[used]], used_bounds)

    numbered = np.empty_like(labels)
    _renumber(labels, bounds, starts, numbers, numbered)
    return numbered


def measure_clusters(
    labels: Labels, values: Floats, weights: Floats, bounds: Ints, starts: Ints
) -> tuple[Floats, Ints]:
    """Each cluster's weight, and its smallest member's row or -1. Group g's clusters are from `starts[g]` on."""
    sizes, smallest = np.zeros(starts[-1]), np.full(starts[-1], -1)
    _measure(labels, values, weights, bounds, starts, sizes, smallest)
    return sizes, smallest


def rank_clusters(sizes: Floats, smallest_members: Floats, bounds: Ints) -> Labels:
    """Each cluster's number within its group of clusters."""
    numbers = np.empty(len(sizes), np.int32)
    order = value_order(np.column_stack([-sizes, smallest_members]), bounds)
    numbers[order] = np.arange(len(sizes)) - bounds[:-1].repeat(np.diff(bounds))
    return numbers


@kernel
def _measure(
    labels: Labels, values: Floats, weights: Floats, bounds: Ints, starts: Ints, sizes: Floats, smallest: Ints
) -> None:
    for group in range(len(bounds) - 1):
        for row in range(bounds[group], bounds[group + 1]):
            if labels[row] == NOISE:
                continue
            cluster = starts[group] + labels[row]
            # A row without weight stands in only until one with weight comes.
            had_weight, has_weight = sizes[cluster] > 0, weights[row] > 0
            if smallest[cluster] < 0 or (has_weight and not had_weight):
                smallest[cluster] = row
            elif has_weight == had_weight:
                other = smallest[cluster]
                if values[row, 0] <= values[other, 0] and compare_rows(values, row, other) < 0:
                    smallest[cluster] = row
            sizes[cluster] += weights[row]


@kernel
def _renumber(labels: Labels, bounds: Ints, starts: Ints, numbers: Labels, numbered: Labels) -> None:
    for group in range(len(bounds) - 1):
        for row in range(bounds[group], bounds[group + 1]):
            numbered[row] = NOISE if labels[row] == NOISE else numbers[starts[group] + labels[row]]
