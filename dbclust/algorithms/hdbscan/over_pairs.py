"""HDBSCAN where only some pairs' distances are known. Rows that no pairs link part at an infinite height."""

import math

from dbclust.algorithms.distances.metrics import true_distances
from dbclust.algorithms.hdbscan.method import Extraction, Hierarchy, extract_clusters
from dbclust.algorithms.hdbscan.significance import LEAST_ROWS
from dbclust.algorithms.neighbors.pair_graph import PairGraph, nearest_flagged, subgraph
from dbclust.algorithms.neighbors.queries import NearestRows
from dbclust.algorithms.primitives.points import Clustering, Points
from dbclust.algorithms.primitives.segments import subset, within_groups
from dbclust.algorithms.spanning.over_pairs import graph_neighborhoods, joined_at
from dbclust.algorithms.spanning.rounds import reachability_forest


def hdbscan_over_graph(
    points: Points,
    graph: PairGraph,
    min_cluster_size: int | None = None,
    min_pts: int | None = None,
    allow_single_cluster: bool | None = None,
    selection: str = "eom",
    min_radius: float = 0.0,
) -> Clustering:
    """Telling a split from chance takes coordinates. So here a cluster has `min_pts` rows, and 5, by default."""
    min_pts, has_weight = min_pts or min_cluster_size or LEAST_ROWS, points.weights > 0
    weighted = subset(points, has_weight)[0]
    around = graph_neighborhoods(weighted, subgraph(graph, has_weight), min_pts)
    hierarchy = Hierarchy.of(
        around, reachability_forest(around), points.metric, min_pts, with_neighbors=False
    )
    hierarchy = hierarchy._replace(edges=joined_at(hierarchy.edges, weighted.bounds, math.inf))
    rows, reduced = nearest_flagged(graph, has_weight)
    hanging = NearestRows(rows[~has_weight], true_distances(points.metric, reduced[~has_weight]))
    rule = Extraction(min_cluster_size, allow_single_cluster, selection == "leaf", min_radius)
    clusters, strength = extract_clusters(points, hierarchy, rule, hanging=hanging)
    return Clustering(within_groups(clusters, points.bounds), {"strength": strength})
