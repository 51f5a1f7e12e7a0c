"""Connected communities of high modularity. Time and memory are about linear in the edges.

Nothing is drawn at random, and no sum is split among threads, so the same graph gives the same labels.
"""

import math

import numpy as np

from dbclust.algorithms.leiden.graph import Graph, Partition, aggregate, partition_of
from dbclust.algorithms.leiden.phases import move_nodes, refine
from dbclust.algorithms.neighbors.union_find import find, unite
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Labels

_SMALL_GRAPH = 1 << 20  # listed edges, up to which four iterations are cheap. A larger graph gets two
_GOLDEN = (math.sqrt(5) - 1) / 2
_MERGED_SHARE = 8  # a round merges one in this many of the communities that are too many


def communities(graph: Graph, resolution: float = 1.0, k: int | None = None) -> Labels:
    """Labels from 0 up, without gaps. A node without an edge is alone.

    With `k` there are exactly that many, unless the graph has fewer nodes, or more components.
    The resolution is then raised until there are enough, and the most closely linked are merged.
    """
    found = _optimise(graph, resolution)
    if k is None:
        return found.labels
    least_step = 1.2
    while found.size < min(k, len(graph.volumes)):
        resolution *= max(least_step, (k / found.size) ** 2)  # the count grows about as its square root
        found, least_step = _optimise(graph, resolution), least_step**1.5
    return _merge_down(aggregate(graph, found), k)[found.labels]


def _optimise(graph: Graph, resolution: float) -> Partition:
    """Each iteration starts from the last one's answer."""
    nodes = np.arange(len(graph.volumes), dtype=np.int32)
    found = partition_of(nodes, nodes)
    for _ in range(0 if not len(graph.targets) else 4 if len(graph.targets) <= _SMALL_GRAPH else 2):
        before = found.labels
        found = partition_of(_iterate(graph, before, resolution / graph.volumes.sum()), nodes)
        if np.array_equal(found.labels, before):
            break
    return found


def _iterate(graph: Graph, start: Labels, penalty: float) -> Labels:
    """Move, refine and aggregate until nothing merges. Every node of every level is connected, and so is the answer."""
    node_of = np.arange(len(start), dtype=np.int32)
    while True:
        order = _scattered(len(start))
        moved = partition_of(move_nodes(graph, start, order, penalty), order)
        parts = partition_of(refine(graph, moved, penalty), moved.members)
        if parts.size == len(start):
            return node_of
        graph, node_of = aggregate(graph, parts), parts.labels.take(node_of)
        start = moved.labels.take(parts.members.take(parts.bounds[:-1]))


def _scattered(count: int) -> Labels:
    """The paper's random order. In the nodes' own, a community could grow along a chain of sorted rows."""
    stride = round(count * _GOLDEN)
    while math.gcd(stride, count) != 1:
        stride += 1
    return (np.arange(count) * stride % count).astype(np.int32)


def _merge_down(graph: Graph, k: int) -> Labels:
    """Merges first the nodes that a falling resolution would merge first, as Paris does (Bonald and others 2018)."""
    node_of = np.arange(len(graph.volumes), dtype=np.int32)
    while (count := len(graph.volumes)) > k and len(graph.targets):
        partners, closeness, parent = np.arange(count), np.zeros(count), np.arange(count)
        _find_partners(graph, partners, closeness)
        _unite_first(np.argsort(-closeness, kind="stable"), partners, -((k - count) // _MERGED_SHARE), parent)
        merged = partition_of(parent.astype(np.int32), np.arange(count, dtype=np.int32))
        graph, node_of = aggregate(graph, merged), merged.labels.take(node_of)
    return node_of


@kernel(_nrt=False)
def _find_partners(graph: Graph, partners: Ints, closeness: Floats) -> None:
    for node in range(len(partners)):
        for edge in range(graph.offsets[node], graph.offsets[node + 1]):
            other = graph.targets[edge]
            ratio = graph.strengths[edge] / graph.volumes[node] / graph.volumes[other]
            if ratio > closeness[node] or partners[node] == node:
                partners[node], closeness[node] = other, ratio


@kernel(_nrt=False)
def _unite_first(order: Ints, partners: Ints, wanted: int, parent: Ints) -> None:
    for node in order:
        if wanted and find(parent, node) != find(parent, partners[node]):
            unite(parent, node, partners[node])
            wanted -= 1
    for node in range(len(parent)):
        parent[node] = find(parent, node)
