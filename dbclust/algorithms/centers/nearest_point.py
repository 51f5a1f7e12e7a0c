"""Each new row's nearest stored point, by the quickest search that gives the fit's own answer."""

from functools import partial

import numpy as np

from dbclust.algorithms.centers import nearest
from dbclust.algorithms.distances.metrics import is_squared, reduced_radius, true_distance
from dbclust.algorithms.neighbors.lookup import NO_TIMES, NONE, Lookup, Queries
from dbclust.algorithms.neighbors.reach import with_reach
from dbclust.algorithms.primitives.model_protocol import (
    SKIPPED,
    NewRows,
    Predict,
    State,
)
from dbclust.algorithms.primitives.points import NOISE, Clustering, Flags, Floats, Labels, Points
from dbclust.algorithms.primitives.segments import Centers, sizes_of

# Up to this many features, a radius lets a tree pass over enough points to beat matrix products with them all.
_WIDEST_TREE = 96
_LEAST_TO_SCREEN = 256


def stored_points(state: State, width: int) -> tuple[Centers, Labels]:
    """The state's `points` and each one's cluster."""
    (values, bounds), (clusters, cluster_bounds) = state["points"], state["clusters"]
    if values.shape[1:] != (width,) or not np.isfinite(values).all() or (bounds != cluster_bounds).any():
        raise ValueError("the points do not match their clusters")
    return Centers(values.astype(np.float64, copy=False), bounds), clusters.astype(np.int32).reshape(
        len(values)
    )


def nearest_point_search(
    stored: Centers, clusters: Labels, metric: int, radii: Floats | None = None, max_gap: float | None = None
) -> Predict:
    """A row with no point within its group's radius is noise. With a `max_gap`, the points' last column is a time."""
    points = Points(stored.values, np.ones(len(clusters)), metric, stored.bounds)
    if radii is None:
        limits = np.full(len(points.bounds) - 1, np.inf)
    else:
        distinct, places = np.unique(radii, return_inverse=True)
        limits = np.array([reduced_radius(metric, radius) for radius in distinct.tolist()])[places]

    if max_gap is None and _screen_wins(points, has_radius=radii is not None):
        return partial(_by_screen, stored, clusters, metric, true_distance(metric, limits[0]))
    time_unit = 1.0
    if max_gap is not None and radii is not None and len(points.values):
        # A power of two that makes the gap about as long as the radius, so that the tree's cells are compact.
        places_only, times = points._replace(values=points.values[:, :-1]), points.values[:, -1]
        points, reach = with_reach(places_only, radii.max(), times, max_gap or 1.0)
        time_unit = (reach.max_gap or 1.0) / (max_gap or 1.0)
    lookup = Lookup(points, clusters, limits, max_gap and max_gap * time_unit)
    return partial(_in_tree, lookup, np.append(sizes_of(points.bounds) > 0, False), time_unit)


def _screen_wins(points: Points, has_radius: bool) -> bool:
    """Whether single-precision products with all the points beat a tree."""
    count, width = points.values.shape
    if len(points.bounds) > 2 or not is_squared(points.metric) or count * width < _LEAST_TO_SCREEN:
        return False
    return width > _WIDEST_TREE if has_radius else width > 3 and not nearest.needs_tree(count, width)


def _in_tree(lookup: Lookup, has_points: Flags, time_unit: float, rows: NewRows) -> Clustering:
    times = rows.auxiliaries.get("time", NO_TIMES) * time_unit
    groups = np.where(has_points.take(rows.groups), rows.groups, NONE)
    labels, distances = lookup.nearest(Queries(rows.values, times, groups))
    return Clustering(labels, {"distance": distances})


def _by_screen(stored: Centers, clusters: Labels, metric: int, farthest: float, rows: NewRows) -> Clustering:
    searched = np.flatnonzero(rows.groups != SKIPPED)
    labels, distances = np.full(len(rows.groups), NOISE, np.int32), np.full(len(rows.groups), np.nan)
    if len(searched):
        values = rows.values if len(searched) == len(labels) else rows.values.take(searched, axis=0)
        found = nearest.label_rows(Points.of(values, metric=metric), stored)
        labels[searched], distances[searched] = clusters.take(found.labels), found.columns["distance"]
    too_far = distances > farthest
    labels[too_far], distances[too_far] = NOISE, np.nan
    return Clustering(labels, {"distance": distances})
