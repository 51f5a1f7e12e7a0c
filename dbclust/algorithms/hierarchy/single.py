"""Single linkage, which is the minimum spanning tree.

A cut needs only its top. Below any height the clusters are the points that chains of shorter steps link, and
a radius search finds those at a small part of the cost of the least edges.
"""

import bisect

import numpy as np

from dbclust.algorithms.distances.metrics import true_distances
from dbclust.algorithms.distances.panels import MARGIN
from dbclust.algorithms.neighbors.interface import NearestSearch, Reach
from dbclust.algorithms.neighbors.search import batches, nearest_search, radius_search
from dbclust.algorithms.primitives.merge_tree import Edges, by_height, components
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.spanning.rounds import edges_between, spanning_tree

_LEAST_ROWS = 10_000  # fewer do not repay compiling a second search
_LEAST_LIMIT = 1e-290  # that an index can divide by
_LEAST_LINKED = 0.8
_ASKED_A_CLUSTER = 8


def single_edges(points: Points, k: int | None, cut: float | None) -> Edges:
    """As `linkage_edges` gives them. What a cut leaves whole may be joined at height 0, and the rest left out."""
    count, edges = len(points.values), None
    if cut is not None and count >= _LEAST_ROWS:
        limit = _reduced_height(points.metric, cut)
        edges = _links_within(points, limit) if limit >= _LEAST_LIMIT else None
    elif k is not None and len(points.bounds) == 2 and count >= max(_LEAST_ROWS, 8 * _ASKED_A_CLUSTER * k):
        edges = _from_the_top(points, k)
    return edges or _in_order(points, spanning_tree(points))


def _from_the_top(points: Points, k: int) -> Edges | None:
    """None if short steps link too little, as on a lattice: the whole tree then has a quicker start."""
    (count, width), search = points.values.shape, nearest_search(points)
    if (limit := _below_clusters(search, k, width)) < _LEAST_LIMIT:
        return None
    links = _links_within(points, limit)
    if len(links.heights) < _LEAST_LINKED * count:
        return None
    top = _in_order(points, edges_between(search, components(links, count), limit))
    return Edges._make(map(np.concatenate, zip(links, top, strict=True)))


def _in_order(points: Points, edges: Edges) -> Edges:
    edges = by_height(edges._replace(heights=true_distances(points.metric, edges.heights)))
    if len(points.bounds) == 2:
        return edges
    groups = np.repeat(np.arange(len(points.bounds) - 1), np.diff(points.bounds))
    return edges.take(np.argsort(groups[edges.first], kind="stable"))


def _reduced_height(metric: int, height: float) -> float:
    """The greatest reduced distance of an edge no higher. `reduced_radius` has slack that a dendrogram lacks."""

    def height_of(bits: int) -> float:
        return float(true_distances(metric, np.array([bits]).view(np.float64))[0])

    floats = range(np.float64(np.inf).view(np.int64))  # their bits, which rise as they do
    return float(np.int64(bisect.bisect_right(floats, height, key=height_of) - 1).view(np.float64))


def _below_clusters(search: NearestSearch, k: int, width: int) -> float:
    """A reduced distance within which `k` points have no neighbour, a little short so that no edge ties with it."""
    nearest = search.isolation(max(_ASKED_A_CLUSTER * k, len(search.rows) // (4 * width)))
    return float(np.partition(nearest, -k)[-k]) * (1 - MARGIN)


def _links_within(points: Points, limit: float) -> Edges:
    """A forest at height 0 that joins the points which steps of at most `limit` link."""
    parents = np.empty(len(points.values), np.int64)
    for rows, batch in batches(points):
        search = radius_search(batch, Reach(limit))
        parent = search.connect(np.ones(len(search.rows), np.bool_))
        parents[rows][search.rows] = search.rows.take(parent[: len(search.rows)]) + rows.start
    children = np.flatnonzero(parents != np.arange(len(parents)))
    return Edges(parents.take(children), children, np.zeros(len(children)))
