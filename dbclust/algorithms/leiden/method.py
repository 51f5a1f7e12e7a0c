"""Communities of the nearest-neighbour graph.

Each row links to its nearest others, to the r-th with a strength of its own weight / r. Ranks need no scale of
distance, so dense and sparse clusters are treated alike.
"""

from collections.abc import Callable

import numpy as np

from dbclust import runtime
from dbclust.algorithms.hierarchy.clusters import agnes, with_weight
from dbclust.algorithms.leiden.communities import communities
from dbclust.algorithms.leiden.graph import Graph, undirected_graph
from dbclust.algorithms.neighbors.graph import NearestByGraph, graph_bytes
from dbclust.algorithms.primitives.points import Clustering, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import sizes_of
from dbclust.algorithms.primitives.sorting import distinct_points


def leiden(points: Points, k: int | None = None, neighbors: int = 15, resolution: float = 1.0) -> Clustering:
    """`points` are distinct, in any number of groups. O(n · neighbors) memory, and about O(n log n) time."""
    weighted, stand_in = with_weight(points)
    listed = min(neighbors, int(sizes_of(weighted.bounds).max()))
    runtime.require_memory(
        graph_bytes(weighted, listed) + 30 * listed * len(weighted.values),
        f"leiden on {len(weighted.values):,} distinct rows with neighbors := {neighbors}",
        "lower neighbors, use kmeans or partition_by, or cluster a sample",
    )

    def join(group: int, labels: Labels, k: int) -> Labels:
        return _join_nearest(weighted.group(group), labels, k)

    labels = by_group(neighbor_graph(weighted, listed), weighted.bounds, k, resolution, join)
    return Clustering(labels if stand_in is None else labels[stand_in])


def neighbor_graph(points: Points, neighbors: int) -> Graph:
    others = NearestByGraph(points).k_nearest(neighbors + 1).positions[:, 1:].astype(np.int32)
    rows = np.broadcast_to(np.arange(len(others), dtype=np.int32)[:, None], others.shape)
    strengths, is_found = (
        points.weights[:, None] / np.arange(1, neighbors + 1),
        (others >= 0) & (others != rows),
    )
    return undirected_graph(len(others), rows[is_found], others[is_found], strengths[is_found])


def by_group(
    graph: Graph, bounds: Ints, k: int | None, resolution: float, join: Callable[[int, Labels, int], Labels]
) -> Labels:
    """Each group's communities. `join(group, labels, k)` makes k clusters where a graph has more components."""

    def label(group: int, _: int) -> Labels:
        labels = communities(graph.part(int(bounds[group]), int(bounds[group + 1])), resolution, k)
        return join(group, labels, k) if k is not None and labels.max() >= k else labels

    return np.concatenate(runtime.run_chunks(label, len(bounds) - 1, chunk=1, name="finding communities"))


def _join_nearest(points: Points, labels: Labels, k: int) -> Labels:
    """Ward's linkage of the components' means. Any that have the same mean are moved apart by their numbers."""
    sizes = np.bincount(labels, points.weights)
    means: Floats = np.zeros((len(sizes), points.values.shape[1]))
    np.add.at(means, labels, points.values * (points.weights / sizes[labels])[:, None])
    nudges = np.arange(len(sizes)) * (1e-12 * np.ptp(points.values[:, 0]) + 1e-100)
    distinct = distinct_points(Points.of(np.column_stack((means, nudges)), sizes))
    return agnes(distinct.points, k, "ward", None).labels[distinct.of_row[labels]]
