"""Ordered clustering: the partition of rows into runs along a key that has the least squared error."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.ordered.natural_breaks import is_sorted, narrow_windows
from dbclust.algorithms.ordered.programme import best_cuts, label_short_sequences, short_length
from dbclust.algorithms.ordered.run_statistics import MEAN, WEIGHT, most_runs, pooled, sequence_of
from dbclust.algorithms.primitives.origin import nearest_to_zero
from dbclust.algorithms.primitives.points import Clustering, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import subset
from dbclust.algorithms.primitives.sorting import distinct_points

_FEW_CUTS = 32


class _Pools(NamedTuple):
    """The rows that have weight, pooled by key. The means are measured from `origin`."""

    keys: Floats
    table: Floats
    origin: Floats  # by group
    bounds: Ints  # of the groups
    of_row: Ints  # empty, unless the rows had to be put in order


def ordered_clusters(points: Points, k: int, order_by: Floats, min_size: float | None = None) -> Clustering:
    """In each group `k` runs, or as many as the keys and `min_size` allow. O(kn) memory."""
    labels, sizes = np.empty(len(order_by), np.int32), np.diff(points.bounds)
    is_plain = (sizes <= short_length(points.values.shape[1])) & (
        np.minimum.reduceat(points.weights, points.bounds[:-1]) > 0
    )
    largest_first = np.argsort(-sizes, kind="stable")  # so that a refusal comes at once
    for group in largest_first[~is_plain[largest_first]].tolist():
        own = slice(points.bounds[group], points.bounds[group + 1])
        labels[own] = _label_group(points.group(group), k, order_by[own], float(min_size or 0))
    if is_plain.any():
        plain, rows = subset(points, is_plain.repeat(sizes))
        plain = plain._replace(bounds=np.unique(plain.bounds))
        pools = _pool_by_key(plain, order_by[rows])
        labels[rows] = label_short_sequences(pools.table, pools.bounds, k, float(min_size or 0))[pools.of_row]
    return Clustering(labels, numbered=True)


def _label_group(points: Points, k: int, order_by: Floats, min_size: float) -> Labels:
    pools = _pools(points, order_by)
    cuts = _natural_breaks(pools.table, k)
    if cuts is None or (min_size and _weights(pools.table, cuts).min() < min_size):
        sequence = sequence_of(pools.table, min_size)
        k, count = most_runs(sequence, k), len(pools.keys)
        windows = [range(run, count - (k - run) + 1) for run in range(1, k)]
        (cuts,) = best_cuts(sequence, [*windows, range(count, count + 1)], range(k, k + 1))
    return _labels(points, order_by, pools, cuts)


def partitions_up_to(
    points: Points, k_max: int, order_by: Floats, min_size: float | None = None
) -> list[Labels]:
    """The best labels for 1, 2, ... `k_max` runs, from one programme. Fewer, if fewer runs fit."""
    pools = _pools(points, order_by)
    sequence = sequence_of(pools.table, float(min_size or 0))
    k_max, count = most_runs(sequence, k_max), len(pools.keys)
    windows = [*(range(run, count + 1) for run in range(1, k_max)), range(count, count + 1)]
    partitions = best_cuts(sequence, windows, range(1, k_max + 1))
    return [_labels(points, order_by, pools, cuts) for cuts in partitions]


def _pools(points: Points, order_by: Floats) -> _Pools:
    """Of one group."""
    points, rows = subset(points, points.weights > 0)
    keys = order_by if len(rows) == len(order_by) else order_by[rows]
    values, weights = points.values, points.weights
    if values.shape[1] == 1 and weights.min() == weights.max() and np.array_equal(values[:, 0], keys):
        keys = np.sort(keys)  # several times faster than finding the order
        return _pool_sorted(points._replace(values=keys[:, None]), keys, rows[:0])
    return _pool_by_key(points, keys)


def _pool_by_key(points: Points, keys: Floats) -> _Pools:
    """Rows that tie are summed in value order, and equal ones as one."""
    distinct = distinct_points(points._replace(values=np.column_stack((keys, points.values))))
    keyed = distinct.points.values
    return _pool_sorted(distinct.points._replace(values=keyed[:, 1:]), keyed[:, 0], distinct.of_row)


def _pool_sorted(points: Points, keys: Floats, of_row: Ints) -> _Pools:
    is_edge = np.concatenate(([True], keys[1:] != keys[:-1], [True]))
    is_edge[points.bounds] = True
    edges, origin = np.flatnonzero(is_edge), nearest_to_zero(points)
    shifts = origin if len(origin) == 1 else origin.repeat(np.diff(points.bounds), axis=0)
    table = pooled(np.subtract(points.values, shifts, order="C"), points.weights, edges)
    if len(table) < len(keys):
        keys, of_row = keys[edges[:-1]], (np.cumsum(is_edge) - 1)[of_row]
    return _Pools(keys, table, origin, np.searchsorted(edges, points.bounds), of_row)


def _natural_breaks(pools: Floats, k: int) -> Ints | None:
    if not is_sorted(pools[:, MEAN:]):
        return None
    windows = narrow_windows(pools[:, MEAN].copy(), pools[:, WEIGHT].copy(), k)
    return None if windows is None else best_cuts(sequence_of(pools, 0.0), windows, range(k, k + 1))[0]


def _weights(pools: Floats, cuts: Ints) -> Floats:
    return np.add.reduceat(pools[:, WEIGHT], np.concatenate(([0], cuts)))


def _labels(points: Points, order_by: Floats, pools: _Pools, cuts: Ints) -> Labels:
    first_keys = pools.keys[cuts]
    if not points.weights.all():
        first_keys = _share_weightless(points, order_by, pools, cuts)
    if len(cuts) > _FEW_CUTS:
        return np.searchsorted(first_keys, order_by, side="right").astype(np.int32)
    labels = np.zeros(len(order_by), np.int8)
    for key in first_keys:  # vectorised, where a binary search would mispredict
        labels += (order_by >= key).view(np.int8)
    return labels.astype(np.int32)


def _share_weightless(points: Points, order_by: Floats, pools: _Pools, cuts: Ints) -> Floats:
    """Each run's first key, once the weightless rows between two runs are divided as suits them best."""
    table, first_keys = pools.table, pools.keys[cuts]
    bounds = np.concatenate(([0], cuts, [len(table)]))
    means = pooled(table[:, MEAN:].copy(), table[:, WEIGHT].copy(), bounds)[:, MEAN:]
    weightless = points.weights == 0
    rows = np.column_stack((order_by[weightless], points.values[weightless] - pools.origin))
    rows = distinct_points(Points.of(rows)).points.values
    lows = np.searchsorted(rows[:, 0], pools.keys[cuts - 1], side="right")
    highs = np.searchsorted(rows[:, 0], first_keys)
    for cut in np.flatnonzero(lows < highs):
        keys, values = rows[lows[cut] : highs[cut], 0], rows[lows[cut] : highs[cut], 1:]
        extra = ((values - means[cut]) ** 2 - (values - means[cut + 1]) ** 2).sum(axis=1)
        keys, starts = np.unique(keys, return_index=True)
        staying = np.argmin(np.concatenate(([0], np.cumsum(np.add.reduceat(extra, starts)))))
        first_keys[cut] = np.append(keys, first_keys[cut])[staying]
    return first_keys
