"""AGNES and DIANA: build each group's hierarchy of distinct points, and cut it."""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import EARTH_RADIUS, HAVERSINE, is_squared, true_distances
from dbclust.algorithms.hierarchy.diana import divisive_edges, small_divisive_edges
from dbclust.algorithms.hierarchy.distance_rows import SMALL
from dbclust.algorithms.hierarchy.pair_linkage import pair_edges, small_pair_edges
from dbclust.algorithms.hierarchy.single import single_edges
from dbclust.algorithms.hierarchy.ward import ward_edges
from dbclust.algorithms.neighbors.queries import nearest_rows
from dbclust.algorithms.neighbors.search import nearest_search
from dbclust.algorithms.primitives.merge_tree import Edges, components
from dbclust.algorithms.primitives.points import Clustering, Floats, Ints, Points
from dbclust.algorithms.primitives.segments import group_starts, subset
from dbclust.algorithms.primitives.sorting import value_order

_SHARES_MEMORY = 2_000  # groups up to this size run side by side


def agnes(points: Points, k: int | None, linkage: str | None, cut: float | None) -> Clustering:
    """In each group, `k` clusters, or those that merges up to the height `cut` make."""
    weighted, stand_in = with_weight(points)
    linkage = linkage or default_linkage(points.metric, k)
    edges, bounds = linkage_edges(weighted, linkage, k, cut), edge_bounds(weighted)
    if cut is not None:
        is_made = edges.heights <= cut
    else:
        assert k is not None
        is_made = np.repeat(bounds[1:], np.diff(bounds)) - np.arange(bounds[-1]) >= k
    labels = components(edges.take(np.flatnonzero(is_made)), len(weighted.values))
    labels -= group_starts(weighted.bounds)
    return Clustering(labels if stand_in is None else labels[stand_in])


def default_linkage(metric: int, k: int | None) -> str:
    """Single linkage suits a cut at a known gap. Asked for k clusters, it would peel off k - 1 strays."""
    return "single" if k is None else "ward" if is_squared(metric) else "average"


def diana(points: Points, k: int | None, cut: float | None) -> Clustering:
    """In each group, `k` clusters, or the largest ones whose diameter is at most `cut`."""
    return agnes(points, k, "diana", cut)


def with_weight(points: Points) -> tuple[Points, Ints | None]:
    """The points that shape the tree, and for every point the nearest of those. None if all have weight."""
    has_weight = points.weights > 0
    if has_weight.all():
        return points, None
    (weighted, _), (weightless, rows) = subset(points, has_weight), subset(points, ~has_weight)
    stand_in = np.cumsum(has_weight) - 1
    stand_in[rows] = nearest_rows(nearest_search(weighted), weightless)[0]
    return weighted, stand_in


def edge_bounds(points: Points) -> Ints:
    """Where each group's edges begin: it has one fewer than points."""
    return points.bounds - np.arange(len(points.bounds))


def linkage_edges(points: Points, linkage: str, k: int | None = None, cut: float | None = None) -> Edges:
    """Each group's edges from the lowest up.

    With `k` or `cut`, shape and order below that level may be lost. So may all edges above `cut`.
    """
    if linkage == "single":
        return single_edges(points, k, cut)
    sizes, bounds = np.diff(points.bounds), edge_bounds(points)
    edges = Edges.empty(bounds[-1])

    def fill(places: Ints | slice, found: Edges, rows: Ints) -> None:
        edges.first[places], edges.second[places] = rows[found.first], rows[found.second]
        edges.heights[places] = found.heights

    def fill_group(group: int) -> None:
        own = points.group(group)
        if linkage == "diana":
            found = divisive_edges(own, k or len(own.values), -np.inf if cut is None else cut)
        else:
            found = ward_edges(own) if linkage == "ward" else pair_edges(own, linkage)
        fill(slice(*bounds[group : group + 2]), found, np.arange(*points.bounds[group : group + 2]))

    largest_first = np.argsort(-sizes, kind="stable")  # so that a refusal comes at once
    for group in largest_first[: (sizes > _SHARES_MEMORY).sum()]:
        fill_group(group)
    runtime.run_each(fill_group, np.flatnonzero((sizes > SMALL) & (sizes <= _SHARES_MEMORY)).tolist())
    if sizes.min() <= SMALL:
        small, rows = subset(points, np.repeat(sizes <= SMALL, sizes))
        small = small._replace(bounds=np.unique(small.bounds))
        found = small_divisive_edges(small) if linkage == "diana" else small_pair_edges(small, linkage)
        fill(np.flatnonzero(np.repeat(sizes <= SMALL, sizes - 1)), found, rows)
    if linkage == "diana":
        return edges
    # A stable sort keeps every merge after those that made its two clusters.
    edges = edges.take(value_order(edges.heights[:, None], bounds))
    return edges._replace(heights=_true_heights(edges.heights, linkage, points.metric))


def _true_heights(heights: Floats, linkage: str, metric: int) -> Floats:
    if linkage == "ward" and metric == HAVERSINE:
        return EARTH_RADIUS * np.sqrt(
            heights
        )  # no arc: the means lie inside the sphere, and weights stretch it
    return heights if linkage == "average" else true_distances(metric, heights)
