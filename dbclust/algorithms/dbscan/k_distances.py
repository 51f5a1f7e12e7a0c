"""The sorted k-distance curve (Ester, Kriegel, Sander and Xu, 1996), and its knee as a radius for DBSCAN."""

import math
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.metrics import true_distances
from dbclust.algorithms.neighbors.core_distances import core_distances_among
from dbclust.algorithms.neighbors.interface import NearestSearch
from dbclust.algorithms.neighbors.search import nearest_search
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.segments import sizes_of, subset
from dbclust.algorithms.primitives.sorting import distinct_points, value_order
from dbclust.algorithms.scores.members import totals
from dbclust.algorithms.scores.samples import Drawn, draw_rows

# At the knee, 1% more of the rows cost this many percent of the median distance. The usual chord from the
# curve's first point to its last would let a single far outlier set the slope.
_KNEE_SLOPE = 15.0

_MOST_WORK = 5e9  # multiplications in a group: a few seconds
_SAMPLE_SIZES = (500, 20_000)
_MOST_NEIGHBORS_LISTED = 1024


class Curve(NamedTuple):
    """Each group's rows by rising distance, which is infinite in a group that weighs under `min_pts`.

    knees: for each group, a place in `distances`, or -1. sampled: for each group.
    """

    distances: Floats
    weights: Floats
    bounds: Ints
    knees: Ints
    sampled: Flags


def suggest_eps(points: Points, min_pts: int) -> Floats:
    """For each group, the distance at the knee. A group that has none has no neighbours to find."""
    curve = k_distance_curve(points, min_pts)
    return np.where(curve.knees >= 0, curve.distances[curve.knees], 0.0)


def k_distance_curve(points: Points, min_pts: int) -> Curve:
    """The least radius at which each row with weight is core. Where that would take long, for a sample of the
    rows, whose neighbours are still sought among all. A row is its own first neighbour, so 1 counts as 2."""
    min_pts = max(min_pts, 2)
    rows = subset(points, points.weights > 0)[0]
    distinct = distinct_points(rows)
    search, asking = nearest_search(distinct.points), _rows_to_measure(distinct.points, min_pts)
    sampled = sizes_of(asking.bounds) < sizes_of(distinct.points.bounds)
    reduced = _core_distances(search, distinct.points, asking, min_pts)

    # A whole group's curve has every copy of a row, and a sampled one's has the drawn rows alone.
    is_whole = ~sampled.repeat(np.diff(rows.bounds))
    weights = np.where(is_whole, rows.weights, 0)
    drawn_rows = distinct.first_row[asking.rows]
    weights[drawn_rows] = np.where(is_whole[drawn_rows], weights[drawn_rows], asking.weights)
    entries = np.column_stack((true_distances(points.metric, reduced)[distinct.of_row], weights))
    curve = subset(rows._replace(values=entries), weights > 0)[0]
    distances, weights = curve.values.take(value_order(curve.values, curve.bounds), axis=0).T.copy()
    knees = np.empty(len(sampled), np.int64)
    _find_knees(distances, weights, curve.bounds, knees)
    return Curve(distances, weights, curve.bounds, knees, sampled)


def _rows_to_measure(points: Points, min_pts: int) -> Drawn:
    counts, width = sizes_of(points.bounds), points.values.shape[1]
    neighbors = np.ceil(min_pts * counts / totals(points.weights, points.bounds))
    looked_at = np.minimum(counts, 2.0 ** min(width, 40) * (neighbors + 16))
    affordable = _MOST_WORK / (looked_at * (width + neighbors / 2))
    is_quick = (counts <= affordable) | (neighbors > _MOST_NEIGHBORS_LISTED)
    return draw_rows(points, np.where(is_quick, counts, affordable.clip(*_SAMPLE_SIZES)).astype(np.int64), 0)


def _core_distances(search: NearestSearch, points: Points, asking: Drawn, min_pts: int) -> Floats:
    """Reduced, by row of `points`, for at least the rows that ask."""
    reduced = np.zeros(len(points.values))
    if len(asking.rows) < len(reduced):
        queries = asking.points(points)
        enough, neighbors = min_pts / points.weights.min(), math.ceil(min_pts / points.weights.mean())
        while neighbors <= _MOST_NEIGHBORS_LISTED:  # light rows may need more than the average
            found = core_distances_among(
                search.k_nearest(neighbors, queries=queries), search.weights, float(min_pts)
            )
            if neighbors >= enough or np.isfinite(found).all():
                reduced[asking.rows] = found
                return reduced
            neighbors = math.ceil(min(enough, 4 * neighbors))
    reduced[search.rows] = search.core_distances(min_pts)
    return reduced


@kernel
def _find_knees(distances: Floats, weights: Floats, bounds: Ints, knees: Ints) -> None:
    """Where a line of the knee's slope touches the curve from below. Rows at distance 0 say nothing of scale."""
    for group in range(len(knees)):
        first, last = bounds[group], bounds[group + 1] - 1
        while first < last and distances[first] == 0:
            first += 1
        total = 0.0
        for place in range(first, last + 1):
            total += weights[place]
        middle, reached = first, weights[first]
        while 2 * reached < total:
            middle += 1
            reached += weights[middle]

        knees[group], reached, best = -1, 0.0, -np.inf
        for place in range(first, last + 1):
            reached += weights[place]
            gain = _KNEE_SLOPE * distances[middle] * (reached / total) - distances[place]
            if gain > best:  # never, where the distances are infinite
                knees[group], best = place, gain
