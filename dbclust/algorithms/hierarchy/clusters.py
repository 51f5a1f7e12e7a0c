"""AGNES and DIANA: build a hierarchy of distinct points, and cut it."""

import numpy as np

from dbclust.algorithms.hierarchy.diana import divisive_edges
from dbclust.algorithms.hierarchy.pair_linkage import pair_linkage_edges
from dbclust.algorithms.hierarchy.ward import ward_edges
from dbclust.algorithms.merge_tree import Edges, by_height, components, merges_to_cut
from dbclust.algorithms.metrics import true_distances
from dbclust.algorithms.neighbors.nearest import nearest_rows
from dbclust.algorithms.neighbors.tree import build_tree
from dbclust.algorithms.points import Clustering, Ints, Points
from dbclust.algorithms.sorting import value_order
from dbclust.algorithms.spanning_tree import spanning_tree


def agnes(points: Points, k: int | None, linkage: str, cut: float | None) -> Clustering:
    """`k` clusters, or those that merges up to the height `cut` make."""
    weighted, stand_in = with_weight(points)
    count = len(weighted.values)
    edges = linkage_edges(weighted, linkage, k, cut)
    labels = components(edges.take(slice(merges_to_cut(edges.heights, count, k, cut))), count)
    return Clustering(labels if stand_in is None else labels[stand_in])


def diana(points: Points, k: int | None, cut: float | None) -> Clustering:
    """`k` clusters, or the largest ones whose diameter is at most `cut`."""
    return agnes(points, k, "diana", cut)


def with_weight(points: Points) -> tuple[Points, Ints | None]:
    """The points that shape the tree, and for every point the nearest of those. None if all have weight."""
    has_weight = points.weights > 0
    if has_weight.all():
        return points, None
    weighted = Points.of(points.values[has_weight], points.weights[has_weight], points.metric)
    stand_in = np.cumsum(has_weight) - 1
    weightless = Points.of(points.values[~has_weight], metric=points.metric)
    stand_in[~has_weight] = nearest_rows(build_tree(weighted), weightless)[0]
    return weighted, stand_in


def linkage_edges(points: Points, linkage: str, k: int | None = None, cut: float | None = None) -> Edges:
    """The tree's edges from the lowest up. With `k` or `cut`, its shape below that level may be left out."""
    if linkage == "diana":
        return divisive_edges(points, k or len(points.values), -np.inf if cut is None else cut)
    if linkage == "single":
        edges = by_height(spanning_tree(points))
        return edges._replace(heights=true_distances(points.metric, edges.heights))
    edges = ward_edges(points) if linkage == "ward" else pair_linkage_edges(points, linkage)
    if linkage == "complete":
        edges = edges._replace(heights=true_distances(points.metric, edges.heights))
    return edges.take(value_order(edges.heights[:, None], np.array([0, len(edges.heights)])))
