"""DBSCAN where only some pairs' distances are known."""

import numpy as np

from dbclust.algorithms.dbscan.method import label_by_search
from dbclust.algorithms.distances.metrics import reduced_radius
from dbclust.algorithms.neighbors.by_graph import GraphSearch
from dbclust.algorithms.neighbors.pair_graph import PairGraph
from dbclust.algorithms.primitives.points import Clustering, Points


def dbscan_over_graph(points: Points, graph: PairGraph, eps: float, min_pts: int) -> Clustering:
    """A border point that is as near to two core points joins the earlier row."""
    labels, roles = np.empty(len(points.weights), np.int32), np.empty(len(points.weights), np.int8)
    label_by_search(
        points, GraphSearch(points, graph, reduced_radius(points.metric, eps)), min_pts, labels, roles
    )
    return Clustering(labels, {"role": roles})
