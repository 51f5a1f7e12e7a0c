"""How compact and how far apart the clusters are. Noise and rows without weight take no part.

The squared error, Davies and Bouldin (1979) and Caliński and Harabasz (1974) are built on means, so they are
Euclidean: under cosine and haversine, on the unit vectors. The silhouette uses the points' own metric.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import EARTH_RADIUS, EUCLIDEAN, HAVERSINE, reduced_distance
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import NOISE, Floats, Ints, Points
from dbclust.algorithms.primitives.segments import sizes_of
from dbclust.algorithms.primitives.sorting import distinct_points
from dbclust.algorithms.scores.members import copy_weights, distances_to, means, membership, owners, totals
from dbclust.algorithms.scores.samples import draw_rows
from dbclust.algorithms.scores.silhouette import pair_cost, rows_to_ask, silhouettes

_SAMPLE_SIZES = (10_000, 5_000, 2_000, 1_000, 500)
_MOST_WORK = 4e10  # multiplications: a couple of seconds


class Scores(NamedTuple):
    """One entry a group; NaN where a score is undefined. sample_size: NaN where the scores are exact."""

    clusters: Ints
    sse: Floats
    silhouette: Floats
    davies_bouldin: Floats
    calinski_harabasz: Floats
    noise_share: Floats
    sample_size: Floats


def score(points: Points, labels: Floats, sample_size: int | None, seed: int, runs: int = 1) -> Scores:
    """O(n log n + sample_size²) a group. By default, the sample is one that keeps so many `runs` quick."""
    noise_weights = totals(points.weights * (labels == NOISE), points.bounds)
    noise_share = noise_weights / totals(points.weights, points.bounds)
    clustered = membership(labels, points.bounds, (labels != NOISE) & (points.weights > 0))
    bounds, counts = clustered.bounds, sizes_of(clustered.bounds)
    if not len(clustered.rows):
        undefined = np.full(len(counts), np.nan)
        return Scores(counts, undefined, undefined, undefined, undefined, noise_share, undefined)

    members = distinct_points(clustered.gather(points)).points
    row_counts, copies = sizes_of(members.bounds[bounds]), copy_weights(points)
    size = min(sample_size or _affordable_size(members, row_counts, runs), len(members.values))
    silhouette, measured = silhouettes(members, bounds, copies, size, seed)

    weights = totals(members.weights, members.bounds)
    centers = Points(means(members.values, members.weights, members.bounds), weights, EUCLIDEAN, bounds)
    distances = distances_to(centers.values, members._replace(metric=EUCLIDEAN))
    spreads = totals(members.weights * distances, members.bounds) / weights
    sse = totals(members.weights * distances**2, members.bounds[bounds])
    several = counts > 1
    return Scores(
        counts,
        np.where(counts > 0, sse * (EARTH_RADIUS**2 if points.metric == HAVERSINE else 1), np.nan),
        np.where(several, silhouette, np.nan),
        np.where(several, _davies_bouldin(centers, spreads, size, seed), np.nan),
        np.where(several & (sse > 0), _calinski_harabasz(centers, sse, copies), np.nan),
        noise_share,
        np.where(several & (measured < row_counts), measured, np.nan),
    )


def _affordable_size(members: Points, row_counts: Ints, runs: int) -> int:
    for size in _SAMPLE_SIZES:
        if (np.minimum(row_counts, size) ** 2.0).sum() * pair_cost(members) * runs <= _MOST_WORK:
            break
    return size


def _calinski_harabasz(centers: Points, sse: Floats, copies: Floats) -> Floats:
    """The variance between the clusters over that within them."""
    middles = means(centers.values, centers.weights, centers.bounds)
    offsets = centers.values - middles[owners(centers.bounds)]
    between = totals(centers.weights * (offsets**2).sum(axis=1), centers.bounds)
    k, n = sizes_of(centers.bounds), totals(centers.weights, centers.bounds) / copies
    with np.errstate(all="ignore"):
        return np.where(n > k, (between / (k - 1)) / (sse / (n - k)), np.nan)


def _davies_bouldin(centers: Points, spreads: Floats, size: int, seed: int) -> Floats:
    """The mean, over the clusters, of the likeness to the most alike. Past `size` clusters, over a sample."""
    counts = sizes_of(centers.bounds)
    asking = draw_rows(centers._replace(weights=np.ones(len(spreads))), rows_to_ask(counts, size), seed)
    groups, likeness = owners(asking.bounds), np.empty(len(asking.rows))
    chunk = 1 + 10**7 // (int(counts.max()) * pair_cost(centers))
    runtime.run_chunks(_most_alike, len(groups), asking.rows, groups, centers, spreads, likeness, chunk=chunk)
    return totals(likeness, asking.bounds) / np.maximum(sizes_of(asking.bounds), 1)


@kernel(_nrt=False)
def _most_alike(
    start: int, stop: int, clusters: Ints, groups: Ints, centers: Points, spreads: Floats, likeness: Floats
) -> None:
    for place in range(start, stop):
        own, group, most = clusters[place], groups[place], 0.0
        for other in range(centers.bounds[group], centers.bounds[group + 1]):
            squared = reduced_distance(centers.metric, centers.values, own, centers.values, other)
            reach = spreads[own] + spreads[other]
            if squared > 0 and reach * reach > most * squared:
                most = reach * reach / squared
        likeness[place] = np.sqrt(most)
