"""ISODATA: k-means that discards small clusters, splits wide ones and merges close ones.

The steps are those of Tou and Gonzalez, "Pattern Recognition Principles" (1974). They run on a sample, and
Lloyd's rounds on all rows follow.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.groups import Centers, onto_sphere
from dbclust.algorithms.centers.kmeans import MAX_ITER, TOL, first_centers, without_empty
from dbclust.algorithms.centers.lloyd import Fit, lloyd
from dbclust.algorithms.centers.nearest import nearest_labels, with_distances
from dbclust.algorithms.centers.sampling import representatives
from dbclust.algorithms.jit import kernel
from dbclust.algorithms.metrics import reduced_radius
from dbclust.algorithms.points import Clustering, Floats, Labels, Points

_SPLIT_FACTOR = 0.5

# In units of a cluster's spread. The halves of a split end up just too far apart to merge again.
_DEFAULT_MAX_STD = 2.0
_DEFAULT_MIN_DISTANCE = 3.0


class _Clusters(NamedTuple):
    """stds: (clusters, d). distances: each cluster's mean distance from its centre."""

    centers: Floats
    sizes: Floats
    stds: Floats
    distances: Floats


def sample_size(k: int) -> int:
    return max(16_384, 128 * k)


def isodata(points: Points, *options: Any, **named: Any) -> Clustering:
    """One group, with rows in any order."""
    fit = fit_isodata(points, *options, **named)
    return with_distances(points, fit.centers, fit.labels)


def fit_isodata(
    points: Points,
    k: int,
    min_size: float = 0.0,
    max_std: float | None = None,
    min_distance: float | None = None,
    max_merges: int = 2,
    max_iter: int = 30,
    init: str | Floats = "k-means++",
    seed: int = 0,
) -> Fit:
    sample = representatives(points, sample_size(k), k, seed)
    centers = explore(sample, k, min_size, max_std, min_distance, max_merges, max_iter, init, seed)
    while True:
        fit = without_empty(points, lloyd(points, Centers.of(centers), max_iter, TOL))
        centers = large_enough(fit.centers.values, fit.weights, min_size, fewest_clusters(sample, k))
        if len(centers) == len(fit.weights):
            return fit


def fewest_clusters(sample: Points, k: int) -> int:
    return len(sample.values) if len(sample.values) < k else (k + 1) // 2


def large_enough(centers: Floats, sizes: Floats, min_size: float, fewest: int) -> Floats:
    """Step 3: without the clusters under `min_size`, but for the `fewest` largest."""
    keep = sizes >= min_size
    keep[np.argsort(-sizes, kind="stable")[:fewest]] = True
    return centers[keep & (sizes > 0)]


def explore(
    sample: Points,
    k: int,
    min_size: float,
    max_std: float | None,
    min_distance: float | None,
    max_merges: int,
    max_iter: int,
    init: str | Floats,
    seed: int,
) -> Floats:
    """The centres that the steps end with: from k/2 to 2k of them."""
    if len(sample.values) < k:
        return sample.values
    metric, fewest = sample.metric, fewest_clusters(sample, k)
    widest, closest = _default_limits(sample, k, seed) if None in (max_std, min_distance) else (0.0, 0.0)
    widest = widest if max_std is None else math.sqrt(reduced_radius(metric, max_std))
    closest = closest if min_distance is None else math.sqrt(reduced_radius(metric, min_distance))
    centers = (
        first_centers(sample, k, init, 1, MAX_ITER, TOL, seed).values if isinstance(init, str) else init[0]
    )
    unchanged = 0
    with runtime.stage("splitting and merging", max_iter) as report:
        for iteration in range(1, max_iter + 1):
            before, clusters = centers, _measure(sample, centers, min_size, fewest)
            centers, count = clusters.centers, len(clusters.centers)
            if iteration == max_iter:
                break
            if count <= k / 2 or (iteration % 2 == 1 and count < 2 * k):
                centers = _split(clusters, k, min_size, widest)
            if len(centers) == count:
                centers = _merge(clusters, closest, min(max_merges, count - fewest))
            centers = centers if len(centers) == count else onto_sphere(metric, centers)
            unchanged = unchanged + 1 if np.array_equal(before, centers) else 0
            if unchanged == 2:
                break
            report(1)
    # Repeated centres start out empty, so Lloyd's rounds move them to the farthest rows.
    return np.resize(centers, (max(len(centers), fewest), centers.shape[1]))


def _default_limits(sample: Points, k: int, seed: int) -> tuple[float, float]:
    """`max_std` and `min_distance`, from the spread of 2k clusters: few of those hold more than one group."""
    count = max(k, min(2 * k, len(sample.values) // 4))
    centers = first_centers(sample, count, "k-means++", 1, MAX_ITER, TOL, seed).values
    clusters = _measure(sample, centers, 0.0, 1)
    spreads = clusters.stds.max(axis=1)
    if not spreads.any():
        return 0.0, 0.0
    spreads, sizes = spreads[spreads > 0], clusters.sizes[spreads > 0]
    typical = np.quantile(spreads, 0.5, weights=sizes, method="inverted_cdf")
    wide = max(typical, np.quantile(spreads, 0.75, method="lower"))
    return float(_DEFAULT_MAX_STD * wide), float(_DEFAULT_MIN_DISTANCE * typical)


def _measure(sample: Points, centers: Floats, min_size: float, fewest: int) -> _Clusters:
    """Steps 2 to 5 and 8: assign, discard, move the centres, and measure around them."""
    while True:
        labels = nearest_labels(sample, Centers.of(centers))
        sizes = np.bincount(labels, sample.weights, len(centers)).astype(float)
        kept = large_enough(centers, sizes, min_size, fewest)
        if len(kept) == len(centers):
            break
        centers = kept
    # Means are summed as offsets from a member, so that large values lose nothing.
    members = sample.values[np.unique(labels, return_index=True)[1]]
    offsets = _moments(sample, labels, members, sizes)[0]
    centers = onto_sphere(sample.metric, members + offsets)
    _, variances, distances = _moments(sample, labels, centers, sizes)
    return _Clusters(centers, sizes, np.sqrt(variances), distances)


def _moments(sample: Points, labels: Labels, centers: Floats, sizes: Floats) -> tuple[Floats, Floats, Floats]:
    """Each cluster's mean offset from its centre, mean squared offset, and mean distance."""
    moments = np.zeros_like(centers), np.zeros_like(centers), np.zeros(len(centers))
    _add_moments(sample.values, sample.weights / sizes[labels], labels, centers, *moments)
    return moments


@kernel(_nrt=False)
def _add_moments(
    values: Floats,
    shares: Floats,
    labels: Labels,
    centers: Floats,
    offsets: Floats,
    squares: Floats,
    distances: Floats,
) -> None:
    for row in range(len(values)):
        cluster, share, square = labels[row], shares[row], 0.0
        for feature in range(values.shape[1]):
            offset = values[row, feature] - centers[cluster, feature]
            offsets[cluster, feature] += share * offset
            squares[cluster, feature] += share * (offset * offset)
            square += offset * offset
        distances[cluster] += share * math.sqrt(square)


def _split(clusters: _Clusters, k: int, min_size: float, max_std: float) -> Floats:
    """Steps 9 and 10, widest first, up to 2k clusters."""
    centers, sizes, stds, distances = clusters
    widest = stds.max(axis=1)
    loose = (distances > np.average(distances, weights=sizes)) & (sizes > 2 * (min_size + 1))
    wanted = np.flatnonzero((widest > max_std) & (loose | (len(centers) <= k / 2)))
    wanted = wanted[np.argsort(-widest[wanted], kind="stable")][: 2 * k - len(centers)]
    steps = np.zeros_like(centers)
    steps[wanted, stds[wanted].argmax(axis=1)] = _SPLIT_FACTOR * widest[wanted]
    return np.concatenate([centers - steps, (centers + steps)[wanted]])


def _merge(clusters: _Clusters, min_distance: float, most: int) -> Floats:
    """Steps 11 to 13: the `most` closest pairs under `min_distance` merge, each cluster at most once."""
    centers, sizes = clusters.centers.copy(), clusters.sizes
    pairs: list[tuple[float, int, int]] = []
    for first in range(len(centers) - 1):
        runtime.checkpoint()
        gaps = np.linalg.norm(centers[first + 1 :] - centers[first], axis=1)
        pairs += [
            (gaps[place], first, first + 1 + place) for place in np.flatnonzero(gaps < min_distance).tolist()
        ]
    merged, keep = set[int](), np.ones(len(centers), np.bool_)
    for _, first, second in sorted(pairs)[: max(most, 0)]:
        if merged.isdisjoint((first, second)):
            centers[first] += (
                (centers[second] - centers[first]) * sizes[second] / (sizes[first] + sizes[second])
            )
            merged |= {first, second}
            keep[second] = False
    return centers[keep]
