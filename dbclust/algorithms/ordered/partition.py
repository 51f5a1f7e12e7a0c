"""Ordered clustering: the partition of rows into runs along a key that has the least squared error."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.ordered.natural_breaks import is_sorted, narrow_windows
from dbclust.algorithms.ordered.programme import best_cuts
from dbclust.algorithms.ordered.runs import MEAN, WEIGHT, Sequence, pooled
from dbclust.algorithms.origin import nearest_to_zero
from dbclust.algorithms.points import Clustering, Floats, Ints, Labels, Points
from dbclust.algorithms.sorting import distinct_points

_FEW_CUTS = 32


class _Blocks(NamedTuple):
    """The rows that have weight, pooled by key. The means are measured from `origin`."""

    keys: Floats
    table: Floats
    origin: Floats


def ordered_clusters(points: Points, k: int, order_by: Floats, min_size: float | None = None) -> Clustering:
    """`k` runs, or as many as the keys and `min_size` allow. O(kn) memory."""
    blocks = _blocks(points, order_by)
    cuts = _natural_breaks(blocks.table, k)
    if cuts is None or (min_size and _weights(blocks.table, cuts).min() < min_size):
        sequence = Sequence.of(blocks.table, min_size or 0.0)
        k, count = _most_runs(sequence, k), len(blocks.keys)
        windows = [range(run, count - (k - run) + 1) for run in range(1, k)]
        (cuts,) = best_cuts(sequence, [*windows, range(count, count + 1)], range(k, k + 1))
    return Clustering(_labels(points, order_by, blocks, cuts), numbered=True)


def partitions_up_to(
    points: Points, k_max: int, order_by: Floats, min_size: float | None = None
) -> list[Labels]:
    """The best labels for 1, 2, ... `k_max` runs, from one programme. Fewer, if fewer runs fit."""
    blocks = _blocks(points, order_by)
    sequence = Sequence.of(blocks.table, min_size or 0.0)
    k_max, count = _most_runs(sequence, k_max), len(blocks.keys)
    windows = [*(range(run, count + 1) for run in range(1, k_max)), range(count, count + 1)]
    partitions = best_cuts(sequence, windows, range(1, k_max + 1))
    return [_labels(points, order_by, blocks, cuts) for cuts in partitions]


def _blocks(points: Points, order_by: Floats) -> _Blocks:
    values, weights, keys = points.values, points.weights, order_by
    if not weights.all():
        values, weights, keys = values[weights > 0], weights[weights > 0], keys[weights > 0]
    if values.shape[1] == 1 and weights.min() == weights.max() and np.array_equal(values[:, 0], keys):
        keys = np.sort(keys)  # several times faster than finding the order
        values = keys[:, None]
    else:
        rows = distinct_points(Points.of(np.column_stack((keys, values)), weights)).points
        keys, values, weights = rows.values[:, 0], rows.values[:, 1:], rows.weights
    bounds = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1], [True])))
    origin = nearest_to_zero(values)
    table = pooled(np.subtract(values, origin, order="C"), weights, bounds)
    return _Blocks(keys if len(table) == len(keys) else keys[bounds[:-1]], table, origin)


def _natural_breaks(blocks: Floats, k: int) -> Ints | None:
    if not is_sorted(blocks[:, MEAN:]):
        return None
    windows = narrow_windows(blocks[:, MEAN].copy(), blocks[:, WEIGHT].copy(), k)
    return None if windows is None else best_cuts(Sequence.of(blocks), windows, range(k, k + 1))[0]


def _weights(blocks: Floats, cuts: Ints) -> Floats:
    return np.add.reduceat(blocks[:, WEIGHT], np.concatenate(([0], cuts)))


def _most_runs(sequence: Sequence, k: int) -> int:
    """Take the shortest runs that are heavy enough, from the last one back."""
    count, end = 0, len(sequence.blocks)
    while count < k and sequence.eligible[end] > 0:
        count, end = count + 1, sequence.eligible[end] - 1
    return max(count, 1)


def _labels(points: Points, order_by: Floats, blocks: _Blocks, cuts: Ints) -> Labels:
    first_keys = blocks.keys[cuts]
    if not points.weights.all():
        first_keys = _share_weightless(points, order_by, blocks, cuts)
    if len(cuts) > _FEW_CUTS:
        return np.searchsorted(first_keys, order_by, side="right").astype(np.int32)
    labels = np.zeros(len(order_by), np.int8)
    for key in first_keys:  # vectorised, where a binary search would mispredict
        labels += (order_by >= key).view(np.int8)
    return labels.astype(np.int32)


def _share_weightless(points: Points, order_by: Floats, blocks: _Blocks, cuts: Ints) -> Floats:
    """Each run's first key, once the weightless rows between two runs are divided as suits them best."""
    table, first_keys = blocks.table, blocks.keys[cuts]
    bounds = np.concatenate(([0], cuts, [len(table)]))
    means = pooled(table[:, MEAN:].copy(), table[:, WEIGHT].copy(), bounds)[:, MEAN:]
    weightless = points.weights == 0
    rows = np.column_stack((order_by[weightless], points.values[weightless] - blocks.origin))
    rows = distinct_points(Points.of(rows)).points.values
    lows = np.searchsorted(rows[:, 0], blocks.keys[cuts - 1], side="right")
    highs = np.searchsorted(rows[:, 0], first_keys)
    for cut in np.flatnonzero(lows < highs):
        keys, values = rows[lows[cut] : highs[cut], 0], rows[lows[cut] : highs[cut], 1:]
        extra = ((values - means[cut]) ** 2 - (values - means[cut + 1]) ** 2).sum(axis=1)
        keys, starts = np.unique(keys, return_index=True)
        staying = np.argmin(np.concatenate(([0], np.cumsum(np.add.reduceat(extra, starts)))))
        first_keys[cut] = np.append(keys, first_keys[cut])[staying]
    return first_keys
