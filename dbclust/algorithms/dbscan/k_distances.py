"""The sorted k-distance curve (Ester, Kriegel, Sander and Xu, 1996), and its knee as a radius for DBSCAN."""

import math
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.metrics import true_distances
from dbclust.algorithms.distances.rounding import rounding_steps
from dbclust.algorithms.neighbors.core_distances import core_distances_among
from dbclust.algorithms.neighbors.interface import NearestSearch
from dbclust.algorithms.neighbors.search import nearest_search
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.segments import bounds_of, per_row, sizes_of, subset
from dbclust.algorithms.primitives.sorting import distinct_points, value_order
from dbclust.algorithms.scores.members import totals
from dbclust.algorithms.scores.samples import Drawn, draw_rows

# At the knee, 1% more of the rows cost this many percent of the median distance. The usual chord from the
# curve's first point to its last would let a single far outlier set the slope.
_KNEE_SLOPE = 15.0
# More of the rows than this are left past the knee only if they look like an even background: one whose 90th
# percentile of distance is under so many times its median. That is about 1.3 in a plane and 1.7 on a line.
_SPARSE_SHARE, _EVEN_SPREAD = 0.1, 1.8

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
    return _past_rounding(
        Curve(distances, weights, curve.bounds, knees, sampled), rounding_steps(distinct.points)
    )


def _past_rounding(curve: Curve, steps: Floats) -> Curve:
    """A radius that does not span the step of rounded values would make each a cluster.

    The knee moves to the first distance between one step and two. A curve with none gains one, of no weight.
    """
    least = steps * (1 + 1e-4)
    is_low = (curve.knees >= 0) & (steps > 0) & (curve.distances[curve.knees] < least)
    if not is_low.any():
        return curve
    starts = curve.bounds[:-1]
    places = starts + np.add.reduceat(curve.distances < per_row(least, curve.bounds), starts, dtype=np.int64)
    is_added = is_low & (
        (places == curve.bounds[1:]) | (curve.distances.take(places, mode="clip") > 2 * least)
    )
    shifts = bounds_of(is_added)
    return Curve(
        np.insert(curve.distances, places[is_added], 1.5 * steps[is_added]),
        np.insert(curve.weights, places[is_added], 0),
        curve.bounds + shifts,
        np.where(curve.knees >= 0, np.where(is_low, places, curve.knees) + shifts[:-1], -1),
        curve.sampled,
    )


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
        median = distances[_place_of(weights, first, total / 2)]

        knees[group], reached, best, past = -1, 0.0, -np.inf, 0.0
        for place in range(first, last + 1):
            reached += weights[place]
            gain = _KNEE_SLOPE * median * (reached / total) - distances[place]
            if gain > best:  # never, where the distances are infinite
                knees[group], best, past = place, gain, total - reached

        if past > _SPARSE_SHARE * total:  # as on a map or a track, where density has many scales
            middle = _place_of(weights, knees[group] + 1, past / 2)
            high = _place_of(weights, knees[group] + 1, past * 0.9)
            if distances[high] > _EVEN_SPREAD * distances[middle]:
                knees[group] = _place_of(weights, first, (1 - _SPARSE_SHARE) * total)


@inner_kernel
def _place_of(weights: Floats, first: int, weight: float) -> int:
    """The first place at which the rows from `first` on have this weight."""
    place, reached = first, weights[first]
    while reached < weight:
        place += 1
        reached += weights[place]
    return place
