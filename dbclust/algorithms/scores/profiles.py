"""What each cluster is like: where it lies, how far it reaches, and how it differs from the other rows."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.metrics import HAVERSINE
from dbclust.algorithms.distances.sphere import to_degrees
from dbclust.algorithms.primitives.moments import group_ranges, means_and_deviations
from dbclust.algorithms.primitives.points import Floats, Points
from dbclust.algorithms.scores.members import Membership, distances_to, means, owners, totals


class Profiles(NamedTuple):
    """One entry a cluster. Centres and bounds are in the user's units, and distances in the points' own.

    contrasts: for each feature, the cluster's mean less that of the group's other rows, in standard deviations.
    """

    sizes: Floats
    shares: Floats
    centers: Floats
    radii: Floats
    mean_distances: Floats
    low: Floats
    high: Floats
    contrasts: Floats


def profile_clusters(points: Points, raw: Floats, clustered: Membership) -> Profiles:
    """`raw` holds the points in the user's units."""
    members, groups = clustered.gather(points), owners(clustered.bounds)
    weights, starts = members.weights, members.bounds
    sizes = totals(weights, starts)
    shares = sizes / totals(sizes, clustered.bounds)[groups]
    centers = means(members.values, weights, starts, points.metric)
    distances = distances_to(centers, members)

    unscaled = points._replace(values=raw)
    raw_members = members if raw is points.values else clustered.gather(unscaled)
    raw_means = centers if raw is points.values else means(raw_members.values, weights, starts)
    middles, deviations = means_and_deviations(unscaled)
    deviations[deviations == 0] = np.inf
    contrasts = (
        (raw_means - middles[groups]) / deviations[groups] / np.where(shares < 1, 1 - shares, np.inf)[:, None]
    )
    return Profiles(
        sizes,
        shares,
        to_degrees(centers) if points.metric == HAVERSINE else raw_means,
        np.maximum.reduceat(distances, starts[:-1]),
        means(distances[:, None], weights, starts)[:, 0],
        *group_ranges(raw_members),
        contrasts,
    )
