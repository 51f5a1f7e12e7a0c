"""Picking and replacing centres where each group has its own number of them."""

import numpy as np

from dbclust.algorithms.centers.lloyd import Fit
from dbclust.algorithms.centers.nearest import nearest_labels
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import Centers, bounds_of, per_row, places_in_group, sizes_of
from dbclust.algorithms.primitives.sorting import value_order


def keep_centers(centers: Centers, keep: Flags) -> Centers:
    return Centers(centers.values.compress(keep, axis=0), bounds_of(keep)[centers.bounds])


def of_groups(centers: Centers, groups: Flags) -> Centers:
    values = centers.values.compress(per_row(groups, centers.bounds), axis=0)
    return Centers(values, bounds_of(sizes_of(centers.bounds)[groups]))


def replace_groups(centers: Centers, groups: Flags, others: Centers) -> Centers:
    """`others` holds the new centres of the flagged groups alone."""
    if groups.all():
        return others
    sizes = sizes_of(centers.bounds)
    sizes[groups] = sizes_of(others.bounds)
    values, is_new = np.empty((sizes.sum(), centers.values.shape[1])), groups.repeat(sizes)
    values[is_new], values[~is_new] = others.values, of_groups(centers, ~groups).values
    return Centers(values, bounds_of(sizes))


def at_least(centers: Centers, counts: Ints | int) -> Centers:
    """Pad each group to its count by repeating centres. The repeats get no rows, so Lloyd moves them to far rows."""
    sizes = sizes_of(centers.bounds)
    bounds = bounds_of(np.maximum(sizes, counts))
    places = places_in_group(bounds) % per_row(sizes, bounds)
    return Centers(centers.values[per_row(centers.bounds[:-1], bounds) + places], bounds)


def heavy_enough(weights: Floats, bounds: Ints, min_size: float, fewest: Ints | int) -> Flags:
    """The clusters that weigh `min_size`, and the `fewest` heaviest of each group, but none without weight."""
    keep = weights >= min_size
    if not keep.all():
        leading = places_in_group(bounds) < per_row(np.broadcast_to(fewest, len(bounds) - 1), bounds)
        keep[value_order(-weights[:, None], bounds)[leading]] = True
    return keep & (weights > 0)


def places_of(points: Points, center_bounds: Ints, labels: Labels) -> Labels | Ints:
    """For each row, where its centre is among those of all groups."""
    return labels if len(center_bounds) == 2 else per_row(center_bounds[:-1], points.bounds) + labels


def nearest_fit(points: Points, centers: Centers) -> Fit:
    labels = nearest_labels(points, centers)
    weights = np.bincount(places_of(points, centers.bounds, labels), points.weights, len(centers.values))
    return Fit(centers, labels, weights.astype(np.float64))


def without_empty(points: Points, fit: Fit) -> Fit:
    """Drop the centres that a group has too few distinct rows to fill."""
    return fit if fit.weights.all() else nearest_fit(points, keep_centers(fit.centers, fit.weights > 0))
