"""HDBSCAN* (Campello, Moulavi and Sander, 2013): the most stable clusters over all of DBSCAN's radii."""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import true_distances
from dbclust.algorithms.hdbscan.condensed_tree import CondensedTree, condense, most_stable
from dbclust.algorithms.neighbors.interface import NearestSearch
from dbclust.algorithms.neighbors.queries import nearest_rows
from dbclust.algorithms.primitives.merge_tree import by_height, merges_of
from dbclust.algorithms.primitives.points import NOISE, Clustering, Points
from dbclust.algorithms.primitives.segments import subset, within_groups
from dbclust.algorithms.spanning.rounds import forest_bytes, neighborhoods, reachability_forest


def hdbscan(points: Points, min_cluster_size: int = 5, min_pts: int | None = None) -> Clustering:
    """`points` are distinct, in any number of groups. O(n) memory; about O(n log n) time in few dimensions."""
    min_pts = min_pts or min_cluster_size
    count = len(points.values)
    runtime.require_memory(
        forest_bytes(points, min_pts) + 50 * count,
        f"hdbscan on {count:,} distinct rows",
        "use dbscan or partition_by, or cluster a sample",
    )
    weighted, rows = subset(points, points.weights > 0)
    search, condensed = _hierarchy(weighted, min_pts, min_cluster_size)
    runtime.checkpoint()
    chosen = most_stable(condensed)[condensed.last_cluster]

    clusters, exits = np.empty(count, np.int32), np.empty(count)
    placed = rows[search.rows]
    clusters[placed], exits[placed] = chosen, condensed.exits
    if len(rows) < count:
        # A weightless row hangs from the nearest other, and drops off when the height falls below that gap.
        weightless, extra = subset(points, points.weights == 0)
        nearest, reduced = nearest_rows(search, weightless)
        anchors = rows[nearest]
        exits[extra] = np.maximum(exits[anchors], true_distances(points.metric, reduced))
        clusters[extra] = np.where(
            exits[extra] < condensed.births[clusters[anchors]], clusters[anchors], NOISE
        )

    densest = condensed.densest[clusters]
    strength = np.divide(densest, exits, out=np.ones(count), where=exits > densest)
    strength[clusters == NOISE] = 0
    labels = within_groups(clusters, points.bounds)

    # A whole group is never chosen, but copies of one row are a cluster by any measure.
    alone = rows[weighted.bounds[:-1][np.diff(weighted.bounds) == 1]]
    alone = alone[points.weights[alone] >= max(min_cluster_size, min_pts)]
    labels[alone], strength[alone] = 0, 1
    return Clustering(labels, {"strength": strength})


def _hierarchy(points: Points, min_pts: int, min_cluster_size: int) -> tuple[NearestSearch, CondensedTree]:
    """Single linkage under mutual reachability, condensed. Its points are the search's positions."""
    around = neighborhoods(points, min_pts)
    search, core, edges = around.search, around.core, reachability_forest(around)
    del around
    edges = by_height(edges._replace(heights=true_distances(points.metric, edges.heights)))
    runtime.checkpoint()
    merges = merges_of(edges, search.weights)
    runtime.checkpoint()
    return search, condense(
        merges, search.weights, true_distances(points.metric, core), float(min_cluster_size)
    )
