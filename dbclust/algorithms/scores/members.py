"""Labelled rows laid out cluster by cluster, and what is measured on each cluster alone."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.centers.nearest import with_distances
from dbclust.algorithms.distances.means import means_of
from dbclust.algorithms.distances.metrics import EUCLIDEAN
from dbclust.algorithms.primitives.gathering import order_by_group, take_rows
from dbclust.algorithms.primitives.jit import kernel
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
        values, weights = take_rows(points.values, self.rows), take_rows(points.weights, self.rows)
        return Points(values, weights, points.metric, self.starts)


def membership(labels: Floats, bounds: Ints, counted: Flags) -> Membership:
    """Of the counted rows, in order of label. A group may be left with no cluster."""
    rows = np.flatnonzero(counted)
    bounds, is_all = np.searchsorted(rows, bounds), len(rows) == len(labels)
    order, starts = _by_label(labels if is_all else labels[rows], bounds)
    return Membership(order if is_all else rows[order], starts, np.searchsorted(starts, bounds))


def _by_label(labels: Floats, bounds: Ints) -> tuple[Ints, Ints]:
    """The order, and where in it each cluster begins. Small whole numbers are sooner counted than sorted."""
    low, high = float(labels.min(initial=0)), float(labels.max(initial=0))
    if (high - low + 1) * (len(bounds) - 1) <= len(labels):
        codes, span = labels.astype(np.int64), int(high - low) + 1
        if (codes == labels).all():
            codes += per_row(span * np.arange(len(bounds) - 1) - int(low), bounds)
            return order_by_group(codes, span * (len(bounds) - 1))
    order = value_order(labels[:, None].copy(), bounds)
    is_first = np.ones(len(order) + 1, np.bool_)
    is_first[1:-1] = np.diff(labels[order]) != 0
    is_first[bounds] = True
    return order, np.flatnonzero(is_first)


def owners(bounds: Ints) -> Ints:
    """For each row, the number of its group."""
    groups: Ints = per_row(np.arange(len(bounds) - 1), bounds)
    return groups


def totals(values: Floats, bounds: Ints) -> Floats:
    """Each group's sum, added from its first row to its last; 0 for an empty group."""
    sums = np.zeros(len(bounds) - 1)
    _add_up(np.require(values, np.float64, ["C", "W"]), np.require(bounds, np.int64, "C"), sums)
    return sums


@kernel(_nrt=False)
def _add_up(values: Floats, bounds: Ints, sums: Floats) -> None:
    for group in range(len(sums)):
        total = 0.0
        for row in range(np.uint64(bounds[group]), np.uint64(bounds[group + 1])):
            total += values[row]
        sums[group] = total


def means(values: Floats, weights: Floats, bounds: Ints, metric: int = EUCLIDEAN) -> Floats:
    """(groups, d), the same in any row order. Under cosine and haversine they lie on the sphere."""
    labels = per_row(np.arange(len(bounds) - 1, dtype=np.int32), bounds)
    return means_of(sum_by_label(values, weights, labels, len(bounds) - 1), metric)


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
