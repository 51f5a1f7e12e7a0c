"""Labelled rows laid out cluster by cluster, and what is measured on each cluster alone."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.centers.nearest import with_distances
from dbclust.algorithms.distances.means import means_of
from dbclust.algorithms.distances.metrics import EUCLIDEAN
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.segments import Centers, per_row
from dbclust.algorithms.primitives.sorting import value_order
from dbclust.algorithms.primitives.sums import sum_by_label


class Membership(NamedTuple):
    """Cluster c holds `rows[starts[c]:starts[c + 1]]`, and group g the clusters `bounds[g]:bounds[g + 1]`."""

    rows: Ints
    starts: Ints
    bounds: Ints

    def gather(self, points: Points) -> Points:
        """The members, with each cluster as a group."""
        values, weights = points.values.take(self.rows, axis=0), points.weights.take(self.rows)
        return Points(values, weights, points.metric, self.starts)


def membership(labels: Floats, bounds: Ints, counted: Flags) -> Membership:
    """Of the counted rows, in order of label. A group may be left with no cluster."""
    rows = np.flatnonzero(counted)
    bounds = np.searchsorted(rows, bounds)
    rows = rows[value_order(labels[rows, None], bounds)]
    is_first = np.ones(len(rows) + 1, np.bool_)
    is_first[1:-1] = np.diff(labels[rows]) != 0
    is_first[bounds] = True
    starts = np.flatnonzero(is_first)
    return Membership(rows, starts, np.searchsorted(starts, bounds))


def owners(bounds: Ints) -> Ints:
    """For each row, the number of its group."""
    groups: Ints = per_row(np.arange(len(bounds) - 1), bounds)
    return groups


def totals(values: Floats, bounds: Ints) -> Floats:
    """Each group's sum, added from its first row to its last; 0 for an empty group."""
    return np.bincount(owners(bounds), values, len(bounds) - 1).astype(np.float64)


def means(values: Floats, weights: Floats, bounds: Ints, metric: int = EUCLIDEAN) -> Floats:
    """(groups, d), the same in any row order. Under cosine and haversine they lie on the sphere."""
    return means_of(sum_by_label(values, weights, owners(bounds).astype(np.int32), len(bounds) - 1), metric)


def distances_to(centers: Floats, points: Points) -> Floats:
    """From each row to its group's one centre."""
    own = Centers(centers, np.arange(len(centers) + 1))
    labels = np.zeros(len(points.values), np.int32)
    distances: Floats = with_distances(points, own, labels).columns["distance"]
    return distances


def copy_weights(points: Points) -> Floats:
    """For each group, the weight of one copy of a row: 1, unless weights are shares that average less."""
    counts = totals((points.weights > 0).astype(np.float64), points.bounds)
    return np.minimum(1.0, totals(points.weights, points.bounds) / counts)
