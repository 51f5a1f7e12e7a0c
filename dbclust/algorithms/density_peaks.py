"""Density peaks (Rodriguez and Laio, 2014): centres are dense, and far from any denser point."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms import jit
from dbclust.algorithms.decision_graph import Marks, find_denser, find_foreign
from dbclust.algorithms.local_density import add_densities, default_radius
from dbclust.algorithms.metrics import reduced_radius, true_distances
from dbclust.algorithms.neighbors.nearest import nearest_rows
from dbclust.algorithms.neighbors.tree import Tree, build_tree
from dbclust.algorithms.points import NOISE, Clustering, Flags, Floats, Ints, Labels, Points
from dbclust.algorithms.sorting import value_order
from dbclust.algorithms.subsets import group_starts, subset, within_groups

CENTER, CORE, HALO = range(3)


class _Queries(NamedTuple):
    tree: Tree
    rows: Ints  # at each position

    @classmethod
    def of(cls, points: Points, rows: Ints) -> "_Queries":
        tree = build_tree(points)
        return cls(tree, rows[tree.rows])

    def run(self, search: Callable[..., None], tree: Tree, *arguments: Any, name: str) -> None:
        """A wide `dc` has every leaf meet every point of its group, so the chunks are sized for that."""
        largest = int((tree.stop[tree.roots] - tree.start[tree.roots]).max())
        chunk = max(1, min(64, 2**28 // (largest * (8 + tree.values.shape[1]))))
        runtime.run_chunks(search, len(self.tree.leaves), tree, *arguments, chunk=chunk, name=name)


class _Graph(NamedTuple):
    """All that does not depend on the centres.

    ranks: each row's place from the densest down; a weightless row has that of the row it follows.
    parents: by rank, the rank of the nearest denser row. rows, bounds: those with weight, and their groups.
    """

    rho: Floats
    delta: Floats
    ranks: Ints
    parents: Ints
    rows: Ints
    bounds: Ints
    own: _Queries
    limits: Floats

    def leading(self, k: int | None) -> Ints:
        rows = self.rows
        return rows[_leading(self.rho[rows], self.delta[rows], self.ranks[rows], self.bounds, k)]

    def clusters_around(self, centers: Ints) -> Ints:
        by_rank = np.full(len(self.ranks), NOISE)
        by_rank[self.ranks[centers]] = centers
        _follow(self.parents, by_rank)
        return by_rank[self.ranks]


def density_peaks(
    points: Points,
    k: int | None = None,
    dc: float | None = None,
    neighbor_share: float | None = None,
    kernel: str = "gaussian",
    min_rho: float | None = None,
    min_delta: float | None = None,
) -> Clustering:
    """`points` are distinct, in any number of groups. O(n) memory; time grows with the neighbours in `dc`."""
    graph = _decision_graph(points, dc, neighbor_share, kernel)
    rho, delta = graph.rho, graph.delta
    if min_rho is None and min_delta is None:
        centers = graph.leading(k)
    else:
        dense = rho > (-1 if min_rho is None else min_rho)
        centers = np.flatnonzero(
            dense & (delta > (-1 if min_delta is None else min_delta)) & (points.weights > 0)
        )
    clusters = graph.clusters_around(centers)
    roles = np.where(_in_halo(graph.own, graph.limits, clusters, rho), np.int8(HALO), np.int8(CORE))
    roles[centers] = CENTER
    return Clustering(within_groups(clusters, points.bounds), {"rho": rho, "delta": delta, "role": roles})


def peak_partitions(
    points: Points, ks: range, dc: float | None, neighbor_share: float | None, kernel: str
) -> Iterator[Labels]:
    """The labels for each k, from one decision graph."""
    graph = _decision_graph(points, dc, neighbor_share, kernel)
    for k in ks:
        yield within_groups(graph.clusters_around(graph.leading(k)), points.bounds)


def _decision_graph(points: Points, dc: float | None, neighbor_share: float | None, kernel: str) -> _Graph:
    count, width = points.values.shape
    runtime.require_memory(
        count * (28 * width + 200),
        f"density_peaks on {count:,} distinct rows",
        "use dbscan or partition_by, or cluster a sample",
    )
    weighted, rows = subset(points, points.weights > 0)
    radii = [dc or default_radius(weighted.group(g), neighbor_share) for g in range(len(points.bounds) - 1)]
    limits = np.array([reduced_radius(points.metric, radius) for radius in radii])
    own = _Queries.of(weighted, rows)
    weightless, extra = subset(points, points.weights == 0)
    asking = [own, _Queries.of(weightless, extra)] if len(extra) else [own]

    gaussian = kernel == "gaussian"
    rho = _densities(points, asking, gaussian, np.array(radii) if gaussian else limits)
    by_density = value_order(-rho[:, None], points.bounds)
    ranks = np.empty(count, np.int64)
    ranks[by_density] = np.arange(count)
    parents, delta = _nearest_denser(asking, ranks)
    if len(extra):  # a weightless row may be denser than the centre beside it, so it follows the nearest row
        ranks[extra] = ranks[rows[nearest_rows(own.tree, weightless)[0]]]
    return _Graph(rho, delta, ranks, parents[by_density], rows, weighted.bounds, own, limits)


def _densities(points: Points, asking: list[_Queries], gaussian: bool, radii: Floats) -> Floats:
    rho = np.empty(len(points.values))
    for queries in asking:
        found = np.maximum(queries.tree.weights - 1, 0)  # a row's copies count, but not the row itself
        arguments = (queries.tree, gaussian, radii, found)
        queries.run(add_densities, asking[0].tree, *arguments, name="measuring density")
        rho[queries.rows] = found
    return rho


def _nearest_denser(asking: list[_Queries], ranks: Ints) -> tuple[Ints, Floats]:
    """By row, the rank of the nearest denser point, and δ."""
    tree = asking[0].tree
    marks = [Marks.on(queries.tree, ranks[queries.rows]) for queries in asking]
    parents, reduced = np.empty(len(ranks), np.int64), np.empty(len(ranks))
    for queries, own in zip(asking, marks, strict=True):
        found = np.empty(len(queries.rows), np.int64), np.empty(len(queries.rows))
        arguments = (queries.tree, marks[0], own.values, *found)
        queries.run(find_denser, tree, *arguments, name="finding denser rows")
        parents[queries.rows], reduced[queries.rows] = found
    return parents, true_distances(tree.metric, reduced)


def _leading(rho: Floats, delta: Floats, ranks: Ints, bounds: Ints, k: int | None) -> Ints:
    """Each group's `k` largest ρ·δ, or those before the steepest drop among its first √n.

    The densest point leads in both ρ and δ, so it is always one of them.
    """
    gamma = rho * delta
    order = value_order(np.column_stack((-gamma, -delta, ranks)), bounds)
    places, sizes = np.arange(len(order)) - group_starts(bounds), np.diff(bounds)
    if k is not None:
        return order[places < k]
    candidates = np.flatnonzero(places < np.repeat(np.ceil(np.sqrt(sizes)), sizes))
    groups = np.searchsorted(bounds, candidates, side="right") - 1
    following = np.minimum(candidates + 1, bounds[groups + 1] - 1)
    with np.errstate(all="ignore"):
        ratios = np.fmax(gamma[order[candidates]] / gamma[order[following]], 1)
    steepest = np.lexsort((-ratios, groups))[places[candidates] == 0]
    return order[places <= np.repeat(places[candidates[steepest]], sizes)]


@jit.kernel
def _follow(parents: Ints, clusters: Ints) -> None:
    """From the densest down, a point that is no centre joins its nearest denser point."""
    for rank in range(len(parents)):
        if clusters[rank] == NOISE and parents[rank] >= 0:
            clusters[rank] = clusters[parents[rank]]


def _in_halo(own: _Queries, limits: Floats, clusters: Ints, rho: Floats) -> Flags:
    """A cluster's border density is the highest mean ρ of a pair within `dc` that it shares with another."""
    labels, densities = clusters[own.rows], rho[own.rows]
    foreign = np.empty(len(labels))
    marks = Marks.on(own.tree, labels), Marks.on(own.tree, densities)
    own.run(find_foreign, own.tree, limits, *marks, foreign, name="finding borders")
    border = np.zeros(len(rho) + 1)
    np.maximum.at(border, labels, (densities + foreign) / 2)
    border[NOISE] = np.inf
    return rho < border[clusters]
