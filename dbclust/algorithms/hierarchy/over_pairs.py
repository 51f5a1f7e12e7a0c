"""Single and complete linkage where only some pairs' distances are known. No merge is made at an infinite height."""

from collections.abc import Callable

import numpy as np

from dbclust.algorithms.neighbors.pair_graph import PairGraph, nearest_flagged, subgraph
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.merge_tree import Edges, by_height, components
from dbclust.algorithms.primitives.points import Clustering, Flags, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import group_starts, places_in_group, sizes_of, subset
from dbclust.algorithms.primitives.sorting import value_order
from dbclust.algorithms.spanning.over_pairs import graph_neighborhoods
from dbclust.algorithms.spanning.rounds import reachability_forest


def agnes_over_graph(
    points: Points, graph: PairGraph, k: int | None, linkage: str | None, cut: float | None
) -> Clustering:
    """The graph holds true distances. A group has more than `k` clusters where its pairs cannot join it into `k`."""

    def label(weighted: Points, own: PairGraph) -> Labels:
        if linkage == "complete":
            edges = _complete_edges(own)
        else:
            edges = by_height(reachability_forest(graph_neighborhoods(weighted, own, 0)))
        made = (
            np.flatnonzero(edges.heights <= (cut or 0)) if k is None else _down_to(k, edges, weighted.bounds)
        )
        return components(edges.take(made), len(weighted.weights))

    return with_weightless(points, graph, label)


def with_weightless(
    points: Points, graph: PairGraph, label: Callable[[Points, PairGraph], Labels]
) -> Clustering:
    """`label` gives each point with weight a point of its cluster. Any other joins its nearest, or stands alone."""
    has_weight = points.weights > 0
    weighted, rows = subset(points, has_weight)
    members = np.arange(len(has_weight))
    members[rows] = rows[label(weighted, subgraph(graph, has_weight))]
    if len(rows) < len(members):
        nearest = nearest_flagged(graph, has_weight)[0]
        joining = ~has_weight & (nearest >= 0)
        members[joining] = members[nearest[joining]]
    return Clustering((members - group_starts(points.bounds)).astype(np.int32))


def _down_to(k: int, edges: Edges, bounds: Ints) -> Ints:
    """Of edges from the lowest up, those that leave each group at least `k` clusters."""
    groups = np.searchsorted(bounds, edges.first, side="right") - 1
    order = np.argsort(groups, kind="stable")
    places = places_in_group(np.searchsorted(groups[order], np.arange(len(bounds))))
    made: Ints = order[places < sizes_of(bounds)[groups[order]] - k]
    return made


def _complete_edges(graph: PairGraph) -> Edges:
    """The merges from the lowest up. Equal distances go by the earlier row, then by the later. O(m log m) time.

    Pairs are taken from the nearest up, and two clusters merge at the last of the pairs between them.
    """
    pairs = Edges(*graph.pairs())
    pairs = pairs.take(np.flatnonzero(pairs.first < pairs.second))
    pairs = pairs.take(value_order(pairs.heights[:, None], np.array([0, len(pairs.heights)])))
    count, is_merge = len(graph.starts) - 1, np.zeros(len(pairs.heights), np.bool_)
    taken = np.zeros(len(graph.neighbors) + 1, np.int64)
    _merge_cliques(graph, pairs, np.arange(count), np.ones(count, np.int64), taken, is_merge)
    return pairs.take(np.flatnonzero(is_merge))


@kernel(_nrt=False)
def _merge_cliques(
    graph: PairGraph, pairs: Edges, parents: Ints, sizes: Ints, taken: Ints, is_merge: Flags
) -> None:
    """`taken` counts the pairs so far between two clusters, at the edge between their roots.

    Clusters whose roots have no edge can never merge. Their counts go to the last entry, which means nothing.
    """
    for pair in range(len(is_merge)):
        one, other = pairs.first[pair], pairs.second[pair]
        while parents[one] != one:
            one = parents[one]
        while parents[other] != other:
            other = parents[other]
        edge = _edge_between(graph, one, other)
        taken[edge] += 1
        if edge >= 0 and taken[edge] == sizes[one] * sizes[other]:
            root, child = (one, other) if sizes[one] >= sizes[other] else (other, one)
            parents[child], is_merge[pair] = root, True
            sizes[root] += sizes[child]
            for own in range(graph.starts[child], graph.starts[child + 1]):
                third = graph.neighbors[own]
                if parents[third] == third and third != root:
                    taken[_edge_between(graph, root, third)] += taken[_edge_between(graph, child, third)]


@inner_kernel
def _edge_between(graph: PairGraph, one: int, other: int) -> int:
    """The edge from the earlier row to the later, or -1."""
    row, wanted = min(one, other), max(one, other)
    low, high = graph.starts[row], graph.starts[row + 1]
    while low < high:
        middle = (low + high) // 2
        if graph.neighbors[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return int(low) if low < graph.starts[row + 1] and graph.neighbors[low] == wanted else -1
