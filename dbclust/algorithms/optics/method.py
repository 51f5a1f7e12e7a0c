"""OPTICS: the cluster order of the source rows, and clusters from it at a cut, by steepness or by depth."""

import math

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import reduced_radius, true_distances
from dbclust.algorithms.hdbscan.method import Extraction, extract_clusters
from dbclust.algorithms.optics.reachability import Ordering, cluster_ordering
from dbclust.algorithms.optics.steep_areas import Plot, steep_clusters
from dbclust.algorithms.primitives.points import NOISE, Clustering, Flags, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import group_starts, within_groups
from dbclust.algorithms.primitives.sorting import distinct_points, value_order


def optics(
    points: Points,
    eps: float | None = None,
    min_pts: int = 5,
    cut: float | None = None,
    xi: float | None = None,
    min_cluster_size: int | None = None,
) -> Clustering:
    """`points` are the rows as they come, in any number of groups."""
    distinct, of_row, _ = distinct_points(points)
    limit = math.inf if eps is None else reduced_radius(points.metric, eps)
    radius = None if xi is not None else eps if cut is None else cut
    level = None if radius is None else reduced_radius(points.metric, radius)
    reduced = cluster_ordering(distinct, min_pts, limit, level, with_hierarchy=xi is None and radius is None)
    found = reduced._replace(
        reachability=true_distances(points.metric, reduced.reachability),
        core=true_distances(points.metric, reduced.core),
    )
    runtime.checkpoint()
    if level is not None:
        clusters = _cut(reduced, level)
    elif xi is not None:
        clusters = _steep_clusters(found, distinct.weights, xi, min_pts, min_cluster_size or min_pts)
    else:  # the valleys at every level are the branches of HDBSCAN's hierarchy
        assert found.hierarchy is not None
        least_size = max(min_cluster_size or min_pts, 2)
        clusters = extract_clusters(distinct, found.hierarchy, Extraction(), least_size)[0]
    if radius is not None and min_cluster_size is not None:
        clusters[np.bincount(clusters + 1, distinct.weights)[clusters + 1] < min_cluster_size] = NOISE
    labels = within_groups(clusters, distinct.bounds)

    runtime.checkpoint()
    places = np.empty(len(found.order), np.int64)
    places[found.order] = np.arange(len(places))
    places, reachability, core = places[of_row], found.reachability[of_row], found.core[of_row]
    if len(found.order) < len(of_row):
        places, is_copy = _spread_copies(places, points.weights)
        np.minimum(reachability, core, out=reachability, where=is_copy)
    for distances in (reachability, core):
        distances[np.isinf(distances)] = np.nan
    places -= group_starts(points.bounds)
    return Clustering(labels[of_row], {"order": places, "reachability": reachability, "core_distance": core})


def _cut(found: Ordering, level: float) -> Labels:
    """DBSCAN's clusters. The order alone would miss border rows that it visits before their cluster."""
    heights = found.reachability[found.order]
    valleys = np.full(len(heights) + 1, NOISE, np.int32)
    valleys[found.order] = np.cumsum((heights > level) | np.isinf(heights))
    return valleys[found.anchors]


def _steep_clusters(found: Ordering, weights: Floats, xi: float, min_pts: int, min_size: int) -> Labels:
    """A point is one bar of the plot, and its copies, which follow it at once, are a second."""
    rows = found.order[weights[found.order] > 0]
    has_copies = weights[rows] > 1
    bars = np.arange(len(rows)) + np.cumsum(has_copies) - has_copies
    count = len(rows) + int(has_copies.sum())
    bar_of_row = np.full(len(weights) + 1, -1)
    bar_of_row[rows] = bars
    heights, sizes, predecessors = np.full(count + 1, np.inf), np.zeros(count + 1), np.empty(count, np.int64)
    heights[bars], sizes[bars + 1] = found.reachability[rows], np.minimum(weights[rows], 1)
    predecessors[bars] = bar_of_row[found.predecessors[rows]]

    copied, seconds = rows[has_copies], bars[has_copies] + 1
    closer = found.core[copied] < found.reachability[copied]
    heights[seconds] = np.where(closer, found.core[copied], found.reachability[copied])
    sizes[seconds + 1] = weights[copied] - 1
    predecessors[seconds] = np.where(closer, seconds - 1, predecessors[seconds - 1])

    runtime.checkpoint()
    plot = Plot(heights, np.cumsum(sizes), predecessors)
    of_bar = steep_clusters(plot, xi, float(min_pts), float(min_size))
    clusters = np.full(len(weights), NOISE, np.int32)
    clusters[rows] = of_bar[bars]
    clusters[copied] = np.where(of_bar[seconds] == NOISE, of_bar[seconds - 1], of_bar[seconds])

    # A weightless row joins its predecessor if it is as reachable as a member past the first.
    extra = np.flatnonzero((weights == 0) & (found.predecessors >= 0))
    if len(extra):
        rims = np.zeros(count + 1)
        inner = np.flatnonzero(of_bar[1:] == of_bar[:-1]) + 1
        np.maximum.at(rims, of_bar[inner], heights[inner])
        joined = clusters[found.predecessors[extra]]
        clusters[extra] = np.where(found.reachability[extra] <= rims[joined], joined, NOISE)
    return clusters


def _spread_copies(places: Ints, weights: Floats) -> tuple[Ints, Flags]:
    """Give equal rows successive places, heaviest first, and flag all but the first of them."""
    order = value_order(np.column_stack((places, -weights)), np.array([0, len(places)]))
    spread, is_copy = np.empty_like(places), np.zeros(len(places), np.bool_)
    spread[order] = np.arange(len(places))
    is_copy[order[1:]] = np.diff(places[order]) == 0
    return spread, is_copy
