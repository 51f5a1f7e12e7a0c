"""The two phases of a level: nodes move between communities, and each community is then rebuilt in connected parts.

Modularity is the sum over communities of (strength inside - penalty * volume²) / total volume, where the penalty is
resolution / total volume. So a node gains its links to a community, less penalty * its volume * the community's.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.leiden.graph import Graph, Partition, fetch_ahead, parts_per_task
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Labels

_VISITS = 1 << 16  # between two looks for Ctrl-C
_LEAST_GAIN = 1e-10  # of a node's volume, so that rounding cannot move it to and fro for ever


class _Moves(NamedTuple):
    labels: Labels
    volumes: Floats  # by community
    sizes: Labels
    unused: Labels  # a stack of the empty communities
    queue: Labels  # a ring
    is_queued: Flags
    links: Floats  # from the visited node to each community
    linked: Labels  # the communities with such a link


def move_nodes(graph: Graph, start: Labels, order: Labels, penalty: float) -> Labels:
    """Each node in turn joins the community that gains most. Only the neighbours of a moved node get another turn."""
    count = len(start)
    sizes = np.bincount(start, minlength=count).astype(np.int32)
    empty = np.flatnonzero(sizes == 0)
    unused = np.empty(count, np.int32)
    unused[: len(empty)] = empty
    volumes = np.bincount(start, graph.volumes, count).astype(np.float64, copy=False)
    scratch = np.ones(count, np.bool_), np.zeros(count), np.empty(count + 1, np.int32)
    moves = _Moves(start.copy(), volumes, sizes, unused, order.copy(), *scratch)
    least_gain = _LEAST_GAIN * max(1.0, penalty * graph.volumes.sum())
    head, waiting, spare = 0, count, len(empty)
    while waiting:
        runtime.checkpoint()
        head, waiting, spare = _visit(graph, moves, penalty, least_gain, head, waiting, spare)
    return moves.labels


@kernel(_nrt=False)
def _visit(
    graph: Graph, moves: _Moves, penalty: float, least_gain: float, head: int, waiting: int, spare: int
) -> tuple[int, int, int]:
    labels, volumes, links, count = moves.labels, moves.volumes, moves.links, len(moves.labels)
    for _ in range(_VISITS):
        if not waiting:
            break
        fetch_ahead(graph, moves.queue, head)
        node = moves.queue[head]
        head, waiting = head + 1 if head + 1 < count else 0, waiting - 1
        moves.is_queued[node] = False
        first, last = np.uint64(graph.offsets[node]), np.uint64(graph.offsets[node + 1])
        linked = 0
        for edge in range(first, last):
            community = np.uint32(labels[np.uint32(graph.targets[edge])])
            moves.linked[np.uint64(linked)] = community
            linked += int(links[community] == 0)
            links[community] += graph.strengths[edge]

        own, volume = np.int64(labels[node]), graph.volumes[node]
        volumes[own] = volumes[own] - volume if moves.sizes[own] > 1 else 0.0
        cost = penalty * volume
        best, most = own, links[own] - cost * volumes[own] + least_gain * volume
        if most < 0:
            best, most = np.int64(moves.unused[spare - 1]), 0.0
        for place in range(linked):
            community = np.uint32(moves.linked[place])
            gain, links[community] = links[community] - cost * volumes[community], 0.0
            if gain > most:
                best, most = np.int64(community), gain
        volumes[best] += volume
        if best == own:
            continue

        spare -= int(moves.sizes[best] == 0)
        labels[node] = best
        moves.sizes[best] += 1
        moves.sizes[own] -= 1
        if moves.sizes[own] == 0:
            moves.unused[spare] = own
            spare += 1
        for edge in range(first, last):
            other = np.uint32(graph.targets[edge])
            if (labels[other] != best) & (not moves.is_queued[other]):
                tail = head + waiting
                moves.queue[tail - count if tail >= count else tail] = other
                moves.is_queued[other] = True
                waiting += 1
    return head, waiting, spare


class _Parts(NamedTuple):
    """A part is named by the node that it began as."""

    labels: Labels
    volumes: Floats
    outward: Floats  # its links to the rest of its community
    is_single: Flags
    links: Floats  # from the visited node to each part
    linked: Labels  # the parts with such a link, from the community's first place on


def refine(graph: Graph, communities: Partition, penalty: float) -> Labels:
    """Within each community, nodes that are still alone join the well-connected part that gains most."""
    count = len(graph.volumes)
    alone = np.arange(count, dtype=np.int32), graph.volumes.copy(), np.empty(count), np.ones(count, np.bool_)
    parts = _Parts(*alone, np.zeros(count), np.empty(count, np.int32))
    chunk = parts_per_task(graph, communities)
    runtime.run_chunks(_refine, communities.size, graph, communities, penalty, parts, chunk=chunk)
    return parts.labels


@kernel(_nrt=False)
def _refine(
    start: int, stop: int, graph: Graph, communities: Partition, penalty: float, parts: _Parts
) -> None:
    volumes, outward, links = parts.volumes, parts.outward, parts.links
    for community in range(start, stop):
        begin, total = communities.bounds[community], 0.0
        members = communities.members[begin : communities.bounds[community + 1]]
        for member, node in enumerate(members):
            fetch_ahead(graph, communities.members, begin + member)
            inside = 0.0
            for edge in range(np.uint64(graph.offsets[node]), np.uint64(graph.offsets[node + 1])):
                is_inside = communities.labels[np.uint32(graph.targets[edge])] == community
                inside += graph.strengths[edge] * is_inside
            outward[node], total = inside, total + volumes[node]

        for node in members:
            volume = volumes[node]
            if not parts.is_single[node] or outward[node] < penalty * volume * (total - volume):
                continue
            end = begin
            for edge in range(np.uint64(graph.offsets[node]), np.uint64(graph.offsets[node + 1])):
                other = np.uint32(graph.targets[edge])
                if communities.labels[other] == community:
                    part = np.uint32(parts.labels[other])
                    parts.linked[np.uint64(end)] = part
                    end += int(links[part] == 0)
                    links[part] += graph.strengths[edge]
            best, most, joining = np.int64(-1), -np.inf, 0.0
            for place in range(begin, end):
                part = np.uint32(parts.linked[place])
                gain = links[part] - penalty * volume * volumes[part]
                if gain > most and outward[part] >= penalty * volumes[part] * (total - volumes[part]):
                    best, most, joining = np.int64(part), gain, links[part]
                links[part] = 0.0
            if most >= 0:
                parts.labels[node], parts.is_single[best] = best, False
                volumes[best] += volume
                outward[best] += outward[node] - 2 * joining
