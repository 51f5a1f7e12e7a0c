"""Telling an earlier run's labels from a measurement, where no other added column gives them away.

Labels come last, count from 0, are numbered by size, and follow the features that they were made from.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.points import NOISE, Floats, Ints

_MOST_CLUSTERS = 1_000
_FEWEST_ROWS_A_CLUSTER = 4  # on average: finer labels would account for any feature
_LEAST_SHARE_EXPLAINED = 0.5


class Moments(NamedTuple):
    """Of the other features over the clustered rows, each stretched to run from 0 to 1."""

    sizes: Ints  # (clusters,)
    sums: Floats  # (features, clusters)
    squares: Floats  # (features,)


def cluster_sizes(column: Floats, low: float, high: float) -> Ints | None:
    """How often each number from 0 occurs, or None if the column's range is not that of labels."""
    if low < NOISE or high >= _MOST_CLUSTERS:
        return None
    return np.bincount(column[column >= 0].astype(np.int64), minlength=_MOST_CLUSTERS)


def are_numbered_by_size(sizes: Ints) -> bool:
    return 2 <= len(sizes) <= sizes.sum() / _FEWEST_ROWS_A_CLUSTER and bool((np.diff(sizes) <= 0).all())


def moments(values: Floats, low: Floats, high: Floats) -> Moments:
    """The labels are the last column of `values`. `low` and `high` are those of the whole table."""
    rows = np.flatnonzero(np.isfinite(values).all(axis=1) & (values[:, -1] >= 0))
    labels, count = values[rows, -1].astype(np.int64), max(0, int(high[-1])) + 1
    sums, squares = np.zeros((len(low) - 1, count)), np.zeros(len(low) - 1)
    for feature in np.flatnonzero(high[:-1] / 2 > low[:-1] / 2):
        stretched = (values[rows, feature] / 2 - low[feature] / 2) / (high[feature] / 2 - low[feature] / 2)
        sums[feature], squares[feature] = np.bincount(labels, stretched, count), np.square(stretched).sum()
    return Moments(np.bincount(labels, minlength=count), sums, squares)


def merge_moments(parts: list[Moments]) -> Moments:
    return Moments._make(map(sum, zip(*parts, strict=True)))


def follow_a_feature(found: Moments) -> bool:
    """Whether the differences between the clusters make up most of some feature's variance."""
    of_the_mean = np.square(found.sums.sum(axis=1)) / max(1, found.sizes.sum())
    between = (np.square(found.sums) / np.maximum(found.sizes, 1)).sum(axis=1) - of_the_mean
    total = found.squares - of_the_mean
    # The margin keeps a share of exactly the limit from turning on the order of the sums.
    return bool((between > _LEAST_SHARE_EXPLAINED * total + 1e-9 * found.squares).any())
