"""What each cluster is like: where it lies, how far it reaches, and how it differs from the other rows."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.moments import group_ranges, means_and_deviations
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.segments import select_groups
from dbclust.algorithms.scores.members import distances_to, means, totals


class Overall(NamedTuple):
    """Of some features that have their gaps in the same rows: by group, the weight that has them, and their moments."""

    features: Ints
    weights: Floats
    means: Floats
    deviations: Floats


class Profiles(NamedTuple):
    """(clusters, features), each from the values that there are, and NaN where there is none.

    contrasts: the cluster's mean less that of the group's other rows, in standard deviations.
    """

    means: Floats
    low: Floats
    high: Floats
    contrasts: Floats


class ClusterRadii(NamedTuple):
    """By cluster, in the points' own space, and NaN for one with no point."""

    centers: Floats
    radii: Floats
    mean_distances: Floats


def overall_moments(points: Points, features: Ints) -> Overall:
    present = _present(points, features)
    weights = totals(present.weights, points.bounds)
    middles, deviations = np.full((2, len(weights), len(features)), np.nan)
    if (has_any := weights > 0).any():
        middles[has_any], deviations[has_any] = means_and_deviations(select_groups(present, has_any))
    return Overall(features, weights, middles, deviations)


def _present(points: Points, features: Ints) -> Points:
    """Those features, with no weight for the rows that lack any of them."""
    values = (
        points.values if len(features) == points.values.shape[1] else points.values.take(features, axis=1)
    )
    if np.isfinite(values).all():
        return points._replace(values=values)
    is_whole = np.asarray(np.isfinite(values).all(axis=1))
    return points._replace(values=np.where(is_whole[:, None], values, 0.0), weights=points.weights * is_whole)


def profile_clusters(members: Points, groups: Ints, overall: list[Overall]) -> Profiles:
    """`members` has each cluster as a group, and `groups` has the group that each cluster lies in."""
    found = np.full((len(Profiles._fields), len(groups), members.values.shape[1]), np.nan)
    for features, weights, middles, deviations in overall:
        present = _present(members, features)
        sizes, centers = totals(present.weights, members.bounds), means(*present[:2], members.bounds)
        with np.errstate(divide="ignore", invalid="ignore"):
            units = deviations[groups] * (1 - sizes / weights[groups])[:, None]
            contrasts = np.where(units > 0, (centers - middles[groups]) / units, 0.0)
        found[:, :, features] = np.where(
            sizes[:, None] > 0, [centers, *group_ranges(present), contrasts], np.nan
        )
    return Profiles(*found)


def reach_of(members: Points) -> ClusterRadii:
    """`members` has each cluster as a group, which may be empty."""
    has_any = np.diff(members.bounds) > 0
    centers = np.full((len(has_any), members.values.shape[1]), np.nan)
    radii, mean_distances = np.full((2, len(has_any)), np.nan)
    if has_any.any():
        members = select_groups(members, has_any)
        centers[has_any] = means(members.values, members.weights, members.bounds, members.metric)
        distances = distances_to(centers[has_any], members)
        radii[has_any] = np.maximum.reduceat(distances, members.bounds[:-1])
        mean_distances[has_any] = means(distances[:, None], members.weights, members.bounds)[:, 0]
    return ClusterRadii(centers, radii, mean_distances)
