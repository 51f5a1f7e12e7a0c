"""Density peaks (Rodriguez and Laio, 2014): centres are dense, and far from any denser point."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import reduced_radius, true_distances
from dbclust.algorithms.hdbscan.method import hdbscan
from dbclust.algorithms.neighbors.interface import NearestSearch
from dbclust.algorithms.neighbors.queries import nearest_rows
from dbclust.algorithms.neighbors.search import nearest_costs, nearest_search
from dbclust.algorithms.peaks.radius import default_radii
from dbclust.algorithms.primitives import jit
from dbclust.algorithms.primitives.points import NOISE, Clustering, Flags, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import (
    group_starts,
    per_row,
    places_in_group,
    subset,
    within_groups,
)
from dbclust.algorithms.primitives.sorting import value_order

CENTER, CORE, HALO = range(3)
_CLEAR_DROP = 1.5  # the ratio of one ρ·δ to the next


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
    search: NearestSearch
    limits: Floats

    def by_promise(self) -> Ints:
        """Each group's rows from the largest ρ·δ down. The densest leads in both ρ and δ, so it is first."""
        rho, delta, ranks = (column[self.rows] for column in (self.rho, self.delta, self.ranks))
        return self.rows[value_order(np.column_stack((-rho * delta, -delta, ranks)), self.bounds)]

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
    if k is not None:
        centers = graph.by_promise()[places_in_group(graph.bounds) < k]
    elif min_rho is None and min_delta is None:
        centers = _evident_centers(points, graph)
    else:
        dense = rho > (-1 if min_rho is None else min_rho)
        centers = np.flatnonzero(
            dense & (delta > (-1 if min_delta is None else min_delta)) & (points.weights > 0)
        )
    clusters = graph.clusters_around(centers)
    roles = np.where(_in_halo(graph, clusters), np.int8(HALO), np.int8(CORE))
    roles[centers] = CENTER
    return Clustering(within_groups(clusters, points.bounds), {"rho": rho, "delta": delta, "role": roles})


def peak_partitions(
    points: Points, ks: Sequence[int], dc: float | None, neighbor_share: float | None, kernel: str
) -> Iterator[Labels]:
    """The labels for each k, from one decision graph."""
    graph = _decision_graph(points, dc, neighbor_share, kernel)
    order, places = graph.by_promise(), places_in_group(graph.bounds)
    for k in ks:
        yield within_groups(graph.clusters_around(order[places < k]), points.bounds)


def _decision_graph(points: Points, dc: float | None, neighbor_share: float | None, kernel: str) -> _Graph:
    count = len(points.values)
    runtime.require_memory(
        nearest_costs(points).bytes + points.values.nbytes + 200 * count,
        f"density_peaks on {count:,} distinct rows",
        "use dbscan or partition_by, or cluster a sample",
    )
    weighted, rows = subset(points, points.weights > 0)
    radii = np.full(len(points.bounds) - 1, float(dc)) if dc else default_radii(weighted, neighbor_share)
    distinct_radii, of_group = np.unique(radii, return_inverse=True)
    limits = np.array([reduced_radius(points.metric, radius) for radius in distinct_radii.tolist()])[of_group]
    search, gaussian = nearest_search(weighted), kernel == "gaussian"
    placed, kernel_radii = rows[search.rows], radii if gaussian else limits
    weightless, extra = subset(points, points.weights == 0)

    rho = np.maximum(points.weights - 1, 0)  # a row's copies count, but not the row itself
    rho[placed] += search.densities(gaussian, kernel_radii)
    if len(extra):
        rho[extra] += search.densities(gaussian, kernel_radii, weightless)
    by_density = value_order(-rho[:, None], points.bounds)
    ranks, parents, reduced = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    ranks[by_density] = np.arange(count)
    parents[placed], reduced[placed] = search.nearest_of_lower_rank(ranks[placed])
    if len(extra):
        parents[extra], reduced[extra] = search.nearest_of_lower_rank(ranks[placed], weightless, ranks[extra])
        # A weightless row may be denser than the centre beside it, so it follows the nearest row.
        ranks[extra] = ranks[rows[nearest_rows(search, weightless)[0]]]
    delta = true_distances(points.metric, reduced)
    return _Graph(rho, delta, ranks, parents[by_density], rows, weighted.bounds, search, limits)


def _evident_centers(points: Points, graph: _Graph) -> Ints:
    """The densest row of each part that real valleys set apart; and, if there are several, those that lead in ρ·δ.

    The valleys find small and sparse clusters, whose ρ·δ is low. ρ·δ finds round ones that overlap.
    """
    parts = hdbscan(points, selection="leaf").labels
    members = graph.rows[parts[graph.rows] != NOISE]
    members = members[np.argsort(graph.ranks[members])]
    peaks = members[np.unique((parts + group_starts(points.bounds))[members], return_index=True)[1]]
    has_valleys = np.diff(np.searchsorted(np.sort(peaks), points.bounds)) > 1
    order = graph.by_promise()
    leading = np.where(has_valleys, _before_steepest_drop((graph.rho * graph.delta)[order], graph.bounds), 1)
    # Two bumps of the kernel that are nearer than twice its radius are one peak.
    is_apart = graph.delta[order] > per_row(2 * true_distances(points.metric, graph.limits), graph.bounds)
    places = places_in_group(graph.bounds)
    return np.union1d(peaks, order[(places == 0) | (is_apart & (places < per_row(leading, graph.bounds)))])


def _before_steepest_drop(gamma: Floats, bounds: Ints) -> Ints:
    """How many of each group's sorted ρ·δ come before the steepest clear drop among the first √n, or 1.

    The drop after the first says nothing, since the densest row's δ is a convention.
    """
    places, sizes = places_in_group(bounds), np.diff(bounds)
    candidates = np.flatnonzero(places < np.repeat(np.ceil(np.sqrt(sizes)), sizes))
    groups = np.searchsorted(bounds, candidates, side="right") - 1
    following = np.minimum(candidates + 1, bounds[groups + 1] - 1)
    with np.errstate(all="ignore"):
        ratios = np.fmax(gamma[candidates] / gamma[following], _CLEAR_DROP)
    is_first = places[candidates] == 0
    ratios[is_first] = _CLEAR_DROP
    steepest: Ints = candidates[np.lexsort((-ratios, groups))[is_first]]
    return places[steepest] + 1


@jit.kernel
def _follow(parents: Ints, clusters: Ints) -> None:
    """From the densest down, a point that is no centre joins its nearest denser point."""
    for rank in range(len(parents)):
        if clusters[rank] == NOISE and parents[rank] >= 0:
            clusters[rank] = clusters[parents[rank]]


def _in_halo(graph: _Graph, clusters: Ints) -> Flags:
    """A cluster's border density is the highest mean ρ of a pair within `dc` that it shares with another."""
    rows, rho = graph.rows[graph.search.rows], graph.rho
    labels, own_rho = clusters[rows], rho[rows]
    foreign = graph.search.highest_foreign(graph.limits, labels, own_rho)
    border = np.zeros(len(rho) + 1)
    np.maximum.at(border, labels, (own_rho + foreign) / 2)
    border[NOISE] = np.inf
    return rho < border[clusters]
