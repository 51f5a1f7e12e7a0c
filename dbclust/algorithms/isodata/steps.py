"""The steps of an ISODATA iteration, numbered as Tou and Gonzalez have them, for many groups at once."""

import math
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.center_sets import heavy_enough, keep_centers, nearest_fit, places_of
from dbclust.algorithms.distances.means import onto_sphere
from dbclust.algorithms.distances.panels import quick_square
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.segments import Centers, bounds_of, places_in_group, sizes_of

_SPLIT_FACTOR = 0.5


class ClusterStatistics(NamedTuple):
    """By group and slot. The slots past a group's own clusters hold zeros.

    stds: by feature too. distances: each cluster's mean distance from its centre.
    """

    centers: Floats
    sizes: Floats
    stds: Floats
    distances: Floats
    metric: int

    def of_groups(self, groups: Flags) -> "ClusterStatistics":
        return ClusterStatistics(
            self.centers[groups], self.sizes[groups], self.stds[groups], self.distances[groups], self.metric
        )

    def listed(self) -> Centers:
        return _listed(self.centers, self.sizes > 0, self.metric)


def _listed(centers: Floats, used: Flags, metric: int) -> Centers:
    return Centers(onto_sphere(metric, centers[used]), bounds_of(used.sum(axis=1)))


def measure(sample: Points, centers: Centers, min_size: float, fewest: int) -> ClusterStatistics:
    """Steps 2 to 5 and 8: assign, discard, move the centres, and measure around them."""
    while True:
        _, labels, sizes = nearest_fit(sample, centers)
        keep = heavy_enough(sizes, centers.bounds, min_size, fewest)
        if keep.all():
            break
        centers = keep_centers(centers, keep)
    places = places_of(sample, centers.bounds, labels).astype(np.int64)
    shares = sample.weights / sizes[places]

    def moments_about(origins: Floats) -> tuple[Floats, Floats, Floats]:
        moments = np.zeros_like(origins), np.zeros_like(origins), np.zeros(len(origins))
        _add_moments(sample.values, shares, places, origins, *moments)
        return moments

    # Means are summed as offsets from a member, so that large values lose nothing.
    first_members = np.full(len(sizes), len(places))
    np.minimum.at(first_members, places, np.arange(len(places)))
    members = sample.values[first_members]
    means = onto_sphere(sample.metric, members + moments_about(members)[0])
    _, variances, distances = moments_about(means)
    counts = sizes_of(centers.bounds)
    used = np.arange(counts.max()) < counts[:, None]

    def in_slots(listed: Floats) -> Floats:
        slots = np.zeros(used.shape + listed.shape[1:])
        slots[used] = listed
        return slots

    return ClusterStatistics(
        in_slots(means), in_slots(sizes), in_slots(np.sqrt(variances)), in_slots(distances), sample.metric
    )


@kernel(_nrt=False)
def _add_moments(
    values: Floats,
    shares: Floats,
    places: Ints,
    centers: Floats,
    offsets: Floats,
    squares: Floats,
    distances: Floats,
) -> None:
    """Each cluster's mean offset from its centre, mean squared offset, and mean distance."""
    for row in range(len(values)):
        cluster, share = places[row], shares[row]
        own, center, offset_sums, square_sums = (
            values[row],
            centers[cluster],
            offsets[cluster],
            squares[cluster],
        )
        for feature in range(len(own)):
            offset = own[feature] - center[feature]
            offset_sums[feature] += share * offset
            square_sums[feature] += share * (offset * offset)
        distances[cluster] += share * math.sqrt(quick_square(values, row, centers, cluster))


def split(clusters: ClusterStatistics, k: int, min_size: float, max_std: Floats) -> Centers:
    """Steps 9 and 10, widest first, up to 2k clusters. `max_std` is by group."""
    centers, sizes, stds, distances, metric = clusters
    widest, counts = stds.max(axis=2), (sizes > 0).sum(axis=1, keepdims=True)
    # A running sum, unlike `sum`, rounds the same however many empty slots follow.
    average = (distances * sizes).cumsum(axis=1)[:, -1:] / sizes.sum(axis=1, keepdims=True)
    loose = (distances > average) & (sizes > 2 * (min_size + 1))
    wanted = (widest > max_std[:, None]) & (loose | (counts <= k / 2))
    wanted &= np.argsort(np.argsort(-widest * wanted, axis=1, kind="stable"), axis=1) < 2 * k - counts
    steps = np.zeros_like(centers)
    steps[*np.nonzero(wanted), stds[wanted].argmax(axis=1)] = _SPLIT_FACTOR * widest[wanted]
    return _listed(np.hstack([centers - steps, centers + steps]), np.hstack([sizes > 0, wanted]), metric)


def merge(clusters: ClusterStatistics, min_distance: Floats, most: Ints) -> Centers:
    """Steps 11 to 13: a group's `most` closest pairs under its `min_distance` merge, each cluster at most once."""
    centers, sizes = clusters.centers.copy(), clusters.sizes
    keep, unmerged, found = sizes > 0, sizes > 0, []
    for first in range(centers.shape[1] - 1):
        runtime.checkpoint()
        offsets = centers[:, first + 1 :] - centers[:, first, None]
        gaps = np.sqrt(np.square(offsets).sum(axis=2))
        group, place = np.nonzero((gaps < min_distance[:, None]) & keep[:, first + 1 :])
        found.append((group, gaps[group, place], np.full(len(group), first), first + 1 + place))
    groups, gaps, firsts, seconds = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((gaps, groups))
    turns = np.empty_like(order)
    turns[order] = places_in_group(bounds_of(np.bincount(groups)))
    for turn in range(min(most.max(), turns.max(initial=-1) + 1)):
        due = (turns == turn) & (turn < most[groups]) & unmerged[groups, firsts] & unmerged[groups, seconds]
        kept, gone = (groups[due], firsts[due]), (groups[due], seconds[due])
        shares = sizes[gone] / (sizes[kept] + sizes[gone])
        centers[kept] += (centers[gone] - centers[kept]) * shares[:, None]
        unmerged[kept] = unmerged[gone] = keep[gone] = False
    return _listed(centers, keep, clusters.metric)
