"""Plain questions about neighbours, asked and answered by row, for all groups at once. Distances are true ones."""

import math
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.metrics import reduced_radius, true_distances
from dbclust.algorithms.neighbors.nearest import k_nearest, nearest_rows
from dbclust.algorithms.neighbors.nearest_by_products import is_wide, wide_groups, wide_k_nearest
from dbclust.algorithms.neighbors.tree import build_tree
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.sorting import distinct_points, value_order


class NearestRows(NamedTuple):
    """Of equally near rows the least by values comes first, and of equal rows the earliest.

    Where there is none, the row is -1 and the distance infinite.
    """

    rows: Ints
    distances: Floats


def k_nearest_others(points: Points, k: int) -> NearestRows:
    """(n, k) arrays: each row's nearest other rows in its group, nearest first. Weights play no part.

    m equal rows cost m² steps, so give it `distinct_points` where there may be many.
    """
    count, order = len(points.values), value_order(points.values, points.bounds)
    tree = build_tree(
        points._replace(values=points.values.take(order, axis=0), weights=points.weights[order])
    )
    found = wide_k_nearest(tree, wide_groups(tree), k + 1) if is_wide(points) else k_nearest(tree, k + 1)
    is_other = found.positions != np.arange(count)[:, None]
    is_other[is_other.all(axis=1), k] = False  # earlier copies have pushed the point off its own list
    rows = order[tree.rows]
    nearest = NearestRows(np.empty((count, k), np.int64), np.empty((count, k)))
    nearest.rows[rows] = np.append(rows, -1)[found.positions[is_other]].reshape(count, k)
    nearest.distances[rows] = true_distances(points.metric, found.reduced[is_other]).reshape(count, k)
    return nearest


def nearest_among(points: Points, queries: Points, radius: float = math.inf) -> NearestRows:
    """For each query, the nearest of the `points` in the group of the same number, up to `radius` away.

    A group may be empty on either side. Weights play no part.
    """
    distinct = distinct_points(points._replace(bounds=np.unique(points.bounds)))
    bounds = np.searchsorted(np.sort(distinct.first_row), points.bounds)
    tree = build_tree(distinct.points._replace(bounds=bounds))
    rows, reduced = nearest_rows(tree, queries, reduced_radius(points.metric, radius))
    return NearestRows(np.append(distinct.first_row, -1)[rows], true_distances(points.metric, reduced))
