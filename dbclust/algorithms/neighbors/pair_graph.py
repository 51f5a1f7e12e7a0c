"""Known pairs of rows as a sparse graph. Two rows without an edge are infinitely far apart."""

import math
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.neighbors.interface import Pairs
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints
from dbclust.algorithms.primitives.segments import per_row, sizes_of

CHUNK = 1 << 14  # rows


class PairGraph(NamedTuple):
    """Compressed sparse rows: row i's edges are `starts[i]:starts[i + 1]`, by rising neighbour.

    Each edge is there in both directions, once. None leads from a row to itself, or to another group.
    """

    starts: Ints
    neighbors: Ints
    values: Floats  # reduced distances, unless a docstring says otherwise

    def pairs(self) -> Pairs:
        """In both directions."""
        return Pairs(per_row(np.arange(len(self.starts) - 1), self.starts), self.neighbors, self.values)


def graph_of(pairs: Pairs, count: int) -> PairGraph:
    """From pairs of `count` rows, in any order and either way round. Of repeated pairs the least value counts.

    Two counting sorts: O(rows + pairs).
    """
    starts = np.zeros(count + 1, np.int64)
    _count_edges(pairs, starts)
    unsorted, graph = (
        PairGraph(starts, np.empty(starts[-1], np.int64), np.empty(starts[-1])) for _ in range(2)
    )
    _scatter(pairs, starts.copy(), unsorted)
    runtime.checkpoint()
    size = _transpose_without_repeats(unsorted, starts.copy(), graph)
    return PairGraph(starts, graph.neighbors[:size], graph.values[:size])


@kernel(_nrt=False)
def _count_edges(pairs: Pairs, starts: Ints) -> None:
    for pair in range(len(pairs.points)):
        if pairs.points[pair] != pairs.neighbors[pair]:
            starts[np.uint64(pairs.points[pair] + 1)] += 1
            starts[np.uint64(pairs.neighbors[pair] + 1)] += 1
    for row in range(1, len(starts)):
        starts[row] += starts[row - 1]


@kernel(_nrt=False)
def _scatter(pairs: Pairs, ends: Ints, graph: PairGraph) -> None:
    for pair in range(len(pairs.points)):
        one, other = pairs.points[pair], pairs.neighbors[pair]
        if one != other:
            graph.neighbors[ends[one]], graph.values[ends[one]] = other, pairs.reduced[pair]
            graph.neighbors[ends[other]], graph.values[ends[other]] = one, pairs.reduced[pair]
            ends[one] += 1
            ends[other] += 1


@kernel(_nrt=False)
def _transpose_without_repeats(unsorted: PairGraph, ends: Ints, graph: PairGraph) -> int:
    """A symmetric graph is its own transpose, which comes out sorted. Returns how many edges are left."""
    starts, count = graph.starts, len(ends) - 1
    for row in range(count):
        for edge in range(starts[row], starts[row + 1]):
            other = unsorted.neighbors[edge]
            graph.neighbors[ends[other]], graph.values[ends[other]] = row, unsorted.values[edge]
            ends[other] += 1
    size = 0
    for row in range(count):
        first, starts[row] = starts[row], size
        for edge in range(first, ends[row]):
            if size > starts[row] and graph.neighbors[size - 1] == graph.neighbors[edge]:
                graph.values[size - 1] = min(graph.values[size - 1], graph.values[edge])
            else:
                graph.neighbors[size], graph.values[size] = graph.neighbors[edge], graph.values[edge]
                size += 1
    starts[count] = size
    return size


def subgraph(graph: PairGraph, kept: Flags) -> PairGraph:
    """Among the kept rows, which are numbered as `segments.subset` numbers them."""
    if kept.all():
        return graph
    edges = np.flatnonzero(kept.repeat(sizes_of(graph.starts)) & kept[graph.neighbors])
    starts = np.searchsorted(edges, graph.starts[np.append(kept, True)])
    return PairGraph(starts, (np.cumsum(kept) - 1)[graph.neighbors[edges]], graph.values[edges])


def nearest_flagged(graph: PairGraph, flagged: Flags, limit: float = math.inf) -> tuple[Ints, Floats]:
    """Each row's nearest flagged neighbour up to `limit`, the earliest of equals, and its distance; or -1 and inf."""
    nearest, distances = np.full(len(flagged), -1), np.full(len(flagged), np.inf)
    runtime.run_chunks(_find_nearest, len(flagged), graph, flagged, limit, nearest, distances, chunk=CHUNK)
    return nearest, distances


@kernel(_nrt=False)
def _find_nearest(
    start: int, stop: int, graph: PairGraph, flagged: Flags, limit: float, nearest: Ints, distances: Floats
) -> None:
    for row in range(start, stop):
        for edge in range(graph.starts[row], graph.starts[row + 1]):
            distance = graph.values[edge]
            if distance <= limit and distance < distances[row] and flagged[graph.neighbors[edge]]:
                nearest[row], distances[row] = graph.neighbors[edge], distance
