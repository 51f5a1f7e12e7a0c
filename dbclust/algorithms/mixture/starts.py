"""Partitions for EM to start from: k-means, on a view of the sample in which every feature has a like say."""

import math
from collections.abc import Sequence

import numpy as np

from dbclust.algorithms.kmeans.method import fit_kmeans
from dbclust.algorithms.mixture.floors import MEDIAN, SPREAD
from dbclust.algorithms.mixture.samples import MixtureSample
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Labels, Points
from dbclust.algorithms.primitives.segments import run_groups, sizes_of

_MOST_AXES = 8  # for one text
_MOST_WHITENED = 64
_FARTHEST = 1e6
_WEIGHT_GRID = 2.0**-50


def views_of(sample: MixtureSample, seed: int) -> list[Points]:
    """The features side by side and, unless they are many, with their correlations taken out too."""
    plain = _standardized(sample, seed)
    width = plain.values.shape[1]
    if not 1 < width <= _MOST_WHITENED:
        return [plain]
    whitened = plain._replace(values=plain.values.copy())
    run_groups(_whiten, sizes_of(plain.bounds) * width * width, whitened)
    return [plain, whitened]


def _standardized(sample: MixtureSample, seed: int) -> Points:
    """Standardised numbers, with the median in a gap. A category is a corner of a simplex, or of a cube."""
    points, layout = sample.points, sample.layout
    medians, spreads = (
        sample.facts[:, :, at].repeat(sizes_of(points.bounds), axis=0) for at in (MEDIAN, SPREAD)
    )
    with np.errstate(over="ignore"):
        axes = [
            np.nan_to_num((points.values[:, layout.numbers] - medians) / spreads).clip(-_FARTHEST, _FARTHEST)
        ]
    for feature, count in zip(layout.texts, sizes_of(layout.starts), strict=True):
        if count <= _MOST_AXES:
            corners = np.eye(count)
        else:
            corners = (
                np.random.default_rng((seed, feature)).choice([-1, 1], (count, _MOST_AXES)) / _MOST_AXES**0.5
            )
        codes = np.nan_to_num(points.values[:, feature], nan=count).astype(np.int64)
        axes.append(np.vstack([corners, np.zeros(corners.shape[1])])[codes])
    weights = np.ceil(points.weights / _WEIGHT_GRID) * _WEIGHT_GRID
    return points._replace(values=np.ascontiguousarray(np.hstack(axes)), weights=weights)


@kernel(_nrt=False)
def _whiten(first: int, last: int, points: Points) -> None:
    """Gram-Schmidt on each group's centred columns, in place. One that the others explain becomes 0."""
    values, weights = points.values, points.weights
    for group in range(first, last):
        rows = range(points.bounds[group], points.bounds[group + 1])
        for axis in range(values.shape[1]):
            mean = variance = 0.0
            for row in rows:
                mean += weights[row] * values[row, axis]
            for row in rows:
                values[row, axis] -= mean
                variance += weights[row] * values[row, axis] ** 2
            factor = 1 / math.sqrt(variance) if variance > 1e-9 else 0.0
            for row in rows:
                values[row, axis] *= factor
            for later in range(axis + 1, values.shape[1]):
                slope = 0.0
                for row in rows:
                    slope += weights[row] * values[row, axis] * values[row, later]
                for row in rows:
                    values[row, later] -= slope * values[row, axis]


def partition(views: Sequence[Points], k: int, seed: int, attempt: int) -> Labels:
    """First the best that k-means finds in each view. That would be much the same again, so the rest are rough."""
    points = views[attempt % len(views)]
    if k == 1:
        return np.zeros(len(points.values), np.int32)
    if attempt < len(views):
        return fit_kmeans(points, k, max_iter=10, seed=seed).labels
    return fit_kmeans(points, k, "random", max_iter=2, seed=seed + attempt).labels
