"""The default for `dc`: the distance within which a share of a group's pairs of rows lie."""

import math

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import is_squared, reduced_distance, true_distances
from dbclust.algorithms.distances.panels import quick_square
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.quickselect import select

DEFAULT_SHARE = 0.02
MOST_NEIGHBORS = 500  # distinct ones, under the default share

_FEWEST_PAIRS, _MOST_PAIRS, _PAIRS_WITHIN = 1 << 19, 1 << 23, 4000
_GOLDEN = (math.sqrt(5) - 1) / 2
_SMALL_GROUP = 700  # rows, all of whose pairs are measured
_WIDE = 32  # features, which are then summed in lanes
_WORK_A_CALL = 1 << 22


def default_radii(points: Points, share: float | None) -> Floats:
    """One for each group. Large groups give a sample of their pairs."""
    counts, cost = np.diff(points.bounds), points.values.shape[1] + 6
    shares = np.minimum(DEFAULT_SHARE, MOST_NEIGHBORS / counts) if not share else np.full(len(counts), share)
    wanted = np.clip(_PAIRS_WITHIN / shares, _FEWEST_PAIRS, _MOST_PAIRS)
    partners = np.minimum(counts - 1, np.ceil(wanted / counts).astype(np.int64))
    reduced = np.zeros(len(counts))

    small = np.flatnonzero((counts > 1) & (counts <= _SMALL_GROUP))
    if len(small):
        most = int(counts[small].max()) ** 2
        chunk = max(1, _WORK_A_CALL // (most * cost))
        runtime.run_chunks(_for_small_groups, len(small), points, small, shares, most, reduced, chunk=chunk)
    for group in np.flatnonzero(counts > _SMALL_GROUP).tolist():
        own, pairs = points.group(group), np.empty((counts[group] * partners[group], 2))
        arguments = (own.values, own.weights, own.metric, pairs)
        chunk = max(1, _WORK_A_CALL // (int(partners[group]) * cost))
        runtime.run_chunks(_measure_pairs, len(own.values), *arguments, chunk=chunk, name="choosing dc")
        reduced[group] = _quantile(pairs, own.weights, shares[group])
    return np.where(counts < 2, 1.0, np.maximum(true_distances(points.metric, reduced), 1e-150))


@kernel
def _for_small_groups(
    start: int, stop: int, points: Points, groups: Ints, shares: Floats, most: int, reduced: Floats
) -> None:
    room = np.empty((most, 2))
    for index in range(start, stop):
        group = groups[index]
        low, high = points.bounds[group], points.bounds[group + 1]
        weights, pairs = points.weights[low:high], room[: (high - low) * (high - low - 1)]
        _measure_pairs(plain_int(0), high - low, points.values[low:high], weights, points.metric, pairs)
        reduced[group] = _quantile(pairs, weights, shares[group])


@kernel(_nrt=False)
def _measure_pairs(
    start: int, stop: int, values: Floats, weights: Floats, metric: int, pairs: Floats
) -> None:
    """Pair each point with one from each equal stretch of the others: with all, if there is room."""
    count = len(values)
    partners = len(pairs) // count
    stretch = (count - 1) / partners
    for i in range(start, stop):
        for partner in range(partners):
            pair = np.uint64(i * partners + partner)
            turns = (i * partners + partner) * _GOLDEN
            offset = min(int(partner * stretch + (turns - int(turns)) * stretch), count - 2)
            j = i + 1 + offset
            j -= count if j >= count else 0
            pairs[pair, 0], pairs[pair, 1] = _distance(metric, values, i, j), weights[i] * weights[j]


@inner_kernel
def _distance(metric: int, values: Floats, i: int, j: int) -> float:
    if values.shape[1] >= _WIDE and is_squared(metric):
        return quick_square(values, i, values, j)
    return reduced_distance(metric, values, i, values, j)


@kernel(_nrt=False)
def _quantile(pairs: Floats, weights: Floats, share: float) -> float:
    """Copies are neighbours too, unless they alone would fill the share and leave no radius."""
    total = apart = together = sampled = farthest = 0.0
    for i in range(len(weights)):
        total += weights[i]
    for i in range(len(weights)):
        apart += weights[i] * (total - weights[i])
        together += weights[i] * max(weights[i] - 1, 0.0)
    if share * (apart + together) > together:
        share -= (1 - share) * together / apart
    for pair in range(len(pairs)):
        sampled += pairs[pair, 1]
        farthest = max(farthest, pairs[pair, 0])
    return min(select(pairs, len(pairs), max(share * sampled, 5e-324))[0], farthest)
