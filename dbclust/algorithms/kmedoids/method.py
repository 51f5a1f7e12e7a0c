"""k-medoids: k of the rows as centres, with a small total distance to them, under any metric."""

import numpy as np

from dbclust.algorithms.centers import nearest
from dbclust.algorithms.centers.sampling import representatives
from dbclust.algorithms.centers.seeding import plus_plus
from dbclust.algorithms.kmeans.method import rows_or_centers
from dbclust.algorithms.kmedoids.refinement import refine
from dbclust.algorithms.kmedoids.swaps import swap_until_best
from dbclust.algorithms.primitives.points import Clustering, Floats, Points
from dbclust.algorithms.primitives.segments import Centers, select_groups, sizes_of

MEDOID, MEMBER = range(2)

_MOST_STARTS = 8
_PAIRS_FOR_STARTS = 50_000_000


def sample_size(k: int) -> int:
    """Up to this many distinct rows, no swap at all can improve the result."""
    return max(16_384, 8 * k)


def kmedoids(points: Points, k: int, max_iter: int = 100, seed: int = 0) -> Clustering:
    """Takes all groups at once, with rows in any order. A pass of swaps is O(n²d), in O(n) memory."""
    return label_rows(points, fit_kmedoids(points, k, max_iter, seed))


def fit_kmedoids(points: Points, k: int, max_iter: int = 100, seed: int = 0) -> Centers:
    sample = representatives(points, sample_size(k), k, seed)
    medoids = sample_medoids(sample, k, max_iter, seed)
    for group in np.flatnonzero(sizes_of(sample.bounds) == sample_size(k)).tolist():
        medoids.group(group)[:] = refine(points.group(group), medoids.group(group))
    return medoids


def sample_medoids(sample: Points, k: int, max_iter: int, seed: int) -> Centers:
    return rows_or_centers(sample, k, lambda groups: _best_of_starts(groups, k, max_iter, seed))


def _best_of_starts(sample: Points, k: int, max_iter: int, seed: int) -> Floats:
    """Swaps end in a local optimum, so a group gets more starts the cheaper they are."""
    pairs = _PAIRS_FOR_STARTS // max(1, sample.values.shape[1] // 64)
    starts = np.clip(pairs // sizes_of(sample.bounds) ** 2, 1, _MOST_STARTS)
    best, least = np.empty((len(starts), k, sample.values.shape[1])), np.full(len(starts), np.inf)
    for attempt in range(starts.max()):
        trying = select_groups(sample, starts > attempt)
        medoids = plus_plus(trying, k, np.random.default_rng((seed, attempt)))
        totals, groups = swap_until_best(trying, medoids, max_iter), np.flatnonzero(starts > attempt)
        better = totals < least[groups]
        best[groups[better]], least[groups[better]] = medoids[better], totals[better]
    return best


def label_rows(points: Points, medoids: Centers) -> Clustering:
    """Every row with weight that equals its medoid has that role."""
    found = nearest.label_rows(points, medoids)
    roles = np.full(len(found.labels), MEMBER, np.int8)
    roles[(found.columns["distance"] == 0) & (points.weights > 0)] = MEDOID
    return Clustering(found.labels, {**found.columns, "role": roles})
