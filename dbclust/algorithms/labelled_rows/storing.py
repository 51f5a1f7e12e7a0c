"""What a model keeps of rows that have their final labels."""

import numpy as np

from dbclust.algorithms.distances.means import means_of
from dbclust.algorithms.distances.metrics import true_distances
from dbclust.algorithms.neighbors.search import nearest_search
from dbclust.algorithms.primitives.gathering import take_rows
from dbclust.algorithms.primitives.model_protocol import ByGroup, ModelClusters
from dbclust.algorithms.primitives.points import NOISE, Clustering, Flags, Labels, Points
from dbclust.algorithms.primitives.segments import bounds_of, per_row, places_in_group, subset
from dbclust.algorithms.primitives.sorting import Distinct, distinct_points
from dbclust.algorithms.primitives.sums import sum_by_label


def distinct_rows(points: Points, labels: Labels, is_wanted: Flags) -> tuple[ByGroup, ByGroup]:
    """The wanted points, each once and in the order of their values, and their labels."""
    wanted, kept = subset(points, is_wanted)
    if len(kept):
        kept = kept[distinct_points(wanted._replace(bounds=np.unique(wanted.bounds))).first_row]
    bounds = np.searchsorted(kept, points.bounds)  # a bound finds its place, since the groups are in order
    return ByGroup(take_rows(points.values, kept), bounds), ByGroup(take_rows(labels, kept), bounds)


def clusters_with_means(points: Points, labels: Labels, with_noise: bool) -> ModelClusters:
    """With noise, every group gets a row for it."""
    bounds = bounds_of(np.maximum.reduceat(labels, points.bounds[:-1]) + 1 + with_noise)
    places = (per_row(bounds[:-1], points.bounds) + labels + with_noise).astype(np.int32)
    sums = sum_by_label(points.values, points.weights, places, int(bounds[-1]))
    numbers = (places_in_group(bounds) - with_noise).astype(np.int32)
    return ModelClusters(bounds, numbers, sums.weights, means_of(sums, points.metric))


def counted_copies(points: Points) -> Distinct:
    """The distinct points, each weighing as many as it has copies with weight."""
    return distinct_points(points._replace(weights=np.sign(points.weights)))


def nearest_other(stored: ByGroup, labels: Labels, fitted: Distinct) -> Clustering:
    """For each fitted row, given as `counted_copies`, the label and `distance` of the nearest stored one but itself.

    A row that has a copy is at 0 from that. Where there is no other, it is NOISE at NaN.
    """
    rows, of_row, _ = fitted
    found, distances = np.full(len(of_row), NOISE, np.int32), np.full(len(of_row), np.nan)
    if len(labels):
        search = nearest_search(Points(stored.values, np.ones(len(labels)), rows.metric, stored.bounds))
        positions, reduced = search.k_nearest(2, queries=rows)
        is_itself = (reduced[:, 0] == 0) & (rows.weights == 1)
        position, nearest = (np.where(is_itself, both[:, 1], both[:, 0]) for both in (positions, reduced))
        found = take_rows(np.append(take_rows(labels, search.rows), np.int32(NOISE))[position], of_row)
        distances = take_rows(true_distances(rows.metric, nearest), of_row)
    return Clustering(found, {"distance": np.where(np.isfinite(distances), distances, np.nan)})
