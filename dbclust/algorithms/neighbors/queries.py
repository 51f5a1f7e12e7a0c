"""Plain questions about neighbours, asked and answered by row, for all groups at once. Distances are true ones."""

import math
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.metrics import reduced_radius, true_distances
from dbclust.algorithms.neighbors.interface import NearestSearch
from dbclust.algorithms.neighbors.search import nearest_search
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
    search = nearest_search(
        points._replace(values=points.values.take(order, axis=0), weights=points.weights[order])
    )
    found = search.k_nearest(k + 1)
    is_other = found.positions != np.arange(count)[:, None]
    is_other[is_other.all(axis=1), k] = False  # earlier copies have pushed the point off its own list
    rows = order[search.rows]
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
    search = nearest_search(distinct.points._replace(bounds=bounds))
    rows, reduced = nearest_rows(search, queries, reduced_radius(points.metric, radius))
    return NearestRows(np.append(distinct.first_row, -1)[rows], true_distances(points.metric, reduced))


def nearest_rows(search: NearestSearch, queries: Points, limit: float = math.inf) -> tuple[Ints, Floats]:
    """`nearest_among` for a search that is at hand. Its limit and distances are reduced ones."""
    found = search.k_nearest(1, limit, queries)
    return np.append(search.rows, -1)[found.positions[:, 0]], found.reduced[:, 0]
