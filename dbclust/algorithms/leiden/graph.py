"""An undirected graph in compressed sparse rows, and the smaller graph that a partition of it makes."""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import bounds_of
from dbclust.algorithms.primitives.simd.lane_math import prefetch

_LEAST_TASK_EDGES = 1 << 17
_AHEAD = 4
_MOST_TASKS = 16  # each clears a table as long as the new graph


class Graph(NamedTuple):
    """Node i's edges are `offsets[i]:offsets[i + 1]`. Each is listed at both of its ends, and may be repeated.

    strengths: all above 0.
    volumes: each node's total strength. It includes loops, which are not listed.
    """

    offsets: Ints
    targets: Labels
    strengths: Floats
    volumes: Floats

    def part(self, start: int, stop: int) -> "Graph":
        """Nodes from which no edge leads to any other."""
        if stop - start == len(self.volumes):
            return self
        edges = slice(self.offsets[start], self.offsets[stop])
        offsets, targets = self.offsets[start : stop + 1] - edges.start, self.targets[edges] - np.int32(start)
        return Graph(offsets, targets, self.strengths[edges], self.volumes[start:stop])


@inner_kernel
def fetch_ahead(graph: Graph, nodes: Labels, place: int) -> None:
    """Start loading the edges of the nodes that follow `nodes[place]`. Waiting for them would take most of the time."""
    if place + 2 * _AHEAD < len(nodes):
        later, sooner = np.uint32(nodes[place + 2 * _AHEAD]), np.uint32(nodes[place + _AHEAD])
        prefetch(graph.offsets, later)
        prefetch(graph.volumes, later)
        first = graph.offsets[sooner]
        for edge in range(first, min(graph.offsets[sooner + 1], first + 32), 8):
            prefetch(graph.targets, edge)
            prefetch(graph.strengths, edge)


def undirected_graph(count: int, left: Labels, right: Labels, strengths: Floats) -> Graph:
    """From each edge once. A node's edges keep this order, on which the communities depend."""
    offsets = bounds_of(np.bincount(left, minlength=count) + np.bincount(right, minlength=count))
    graph = Graph(offsets, np.empty(2 * len(left), np.int32), np.empty(2 * len(left)), np.zeros(count))
    tasks = min(runtime.current_job().threads, 1 + len(left) // _LEAST_TASK_EDGES)
    free = offsets[:-1].copy()
    runtime.run_chunks(_list_edges, count, left, right, strengths, free, graph, chunk=-(-count // tasks))
    return graph


@kernel(_nrt=False)
def _list_edges(
    start: int, stop: int, left: Labels, right: Labels, strengths: Floats, free: Ints, graph: Graph
) -> None:
    for edge in range(len(left)):
        for node, other in ((left[edge], right[edge]), (right[edge], left[edge])):
            if start <= node < stop:
                graph.targets[free[node]], graph.strengths[free[node]] = other, strengths[edge]
                graph.volumes[node] += strengths[edge]
                free[node] += 1


class Partition(NamedTuple):
    """Part p is `members[bounds[p]:bounds[p + 1]]`."""

    labels: Labels
    members: Labels
    bounds: Ints

    @property
    def size(self) -> int:
        return len(self.bounds) - 1


def partition_of(labels: Labels, order: Labels) -> Partition:
    """Numbers the parts from 0, and lists their members, as they come in `order`. Labels are under the node count."""
    found = Partition(np.empty_like(labels), np.empty_like(labels), np.zeros(len(labels) + 2, np.int64))
    count = _gather_members(labels, order, np.full(len(labels), -1, np.int32), found)
    return found._replace(bounds=found.bounds[: count + 1])


@kernel(_nrt=False)
def _gather_members(labels: Labels, order: Labels, numbers: Labels, found: Partition) -> int:
    count = 0
    for node in order:
        if numbers[labels[node]] < 0:
            numbers[labels[node]] = count
            count += 1
        found.labels[node] = numbers[labels[node]]
        found.bounds[found.labels[node] + 2] += 1
    for part in range(count):
        found.bounds[part + 2] += found.bounds[part + 1]
    for node in order:
        found.members[found.bounds[found.labels[node] + 1]] = node
        found.bounds[found.labels[node] + 1] += 1
    return count


def parts_per_task(graph: Graph, partition: Partition) -> int:
    return -(-partition.size // min(_MOST_TASKS, 1 + len(graph.targets) // _LEAST_TASK_EDGES))


def aggregate(graph: Graph, partition: Partition) -> Graph:
    """A node for each part, and one edge for all those between two parts."""
    degrees, volumes = np.empty(partition.size, np.int64), np.zeros(partition.size)

    def merge(first: int, last: int) -> tuple[Labels, Floats]:
        members = partition.members[partition.bounds[first] : partition.bounds[last]]
        room = int((graph.offsets[1:].take(members) - graph.offsets.take(members)).sum()) + 1
        targets, strengths = np.empty(room, np.int32), np.empty(room)
        merged = Graph(degrees, targets, strengths, volumes)
        used = _merge_edges(first, last, graph, partition, np.zeros(partition.size), merged)
        return targets[:used], strengths[:used]

    pieces = runtime.run_chunks(merge, partition.size, chunk=parts_per_task(graph, partition))
    targets, strengths = map(np.concatenate, zip(*pieces, strict=True))
    return Graph(bounds_of(degrees), targets, strengths, volumes)


@kernel(_nrt=False)
def _merge_edges(first: int, last: int, graph: Graph, partition: Partition, links: Floats, out: Graph) -> int:
    """`out.offsets` gets each part's count of edges. Returns their total."""
    used = 0
    for part in range(first, last):
        begin = used
        links[part] = 1.0  # so that it is never listed
        for member in range(partition.bounds[part], partition.bounds[part + 1]):
            fetch_ahead(graph, partition.members, member)
            node = partition.members[member]
            out.volumes[part] += graph.volumes[node]
            for edge in range(np.uint64(graph.offsets[node]), np.uint64(graph.offsets[node + 1])):
                other = np.uint32(partition.labels[np.uint32(graph.targets[edge])])
                out.targets[np.uint64(used)] = other
                used += int(links[other] == 0)
                links[other] += graph.strengths[edge]
        for place in range(np.uint64(begin), np.uint64(used)):
            other = np.uint32(out.targets[place])
            out.strengths[place], links[other] = links[other], 0.0
        links[part], out.offsets[part] = 0.0, used - begin
    return used
