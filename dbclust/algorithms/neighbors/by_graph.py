"""The neighbour search on a graph of known pairs. Each question takes a scan of the edges."""

import math
from collections.abc import Callable

import numpy as np

from dbclust import runtime
from dbclust.algorithms.neighbors.components import tighten
from dbclust.algorithms.neighbors.interface import Components, Neighbors
from dbclust.algorithms.neighbors.pair_graph import CHUNK, PairGraph, nearest_flagged
from dbclust.algorithms.neighbors.union_find import singletons, unite
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import NOISE, Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.sorting import value_order


class GraphSearch:
    """A `RadiusSearch` within the reduced distance `limit`, and the part of a `NearestSearch` that spanning trees ask.

    Positions are rows, and of equally near points the earlier row wins. The points' values are never read.
    """

    def __init__(self, points: Points, graph: PairGraph, limit: float = math.inf) -> None:
        self._graph, self._limit = graph, limit
        self.rows, self.weights, self.bounds = np.arange(len(points.weights)), points.weights, points.bounds

    def find_core(self, row_weights: Floats, min_weight: float) -> tuple[Flags, Flags]:
        """A point without weight is allowed here, and is never core."""
        totals = row_weights.copy()
        runtime.run_chunks(
            _add_neighbors, len(totals), self._graph, self._limit, row_weights, totals, chunk=CHUNK
        )
        core = (totals >= min_weight) & (row_weights > 0)
        return core, ~core & (totals > row_weights)

    def connect(self, core: Flags) -> Ints:
        parent = singletons(core)
        runtime.run_chunks(_connect, len(core), self._graph, self._limit, core, parent, chunk=CHUNK)
        return parent

    def attach(self, parent: Ints, wanted: Flags) -> Ints:
        return nearest_flagged(self._graph, parent[: len(wanted)] != NOISE, self._limit)[0]

    def k_nearest(self, k: int, limit: float = math.inf) -> Neighbors:
        """Each point is first on its own list."""
        starts, order = self._graph.starts, self._nearest_first()
        edges = np.append(order, -1)[np.minimum(starts[:-1, None] + np.arange(k - 1), len(order))]
        reduced = np.append(self._graph.values, np.inf)[edges]
        is_found = (np.arange(k - 1) < np.diff(starts)[:, None]) & (reduced <= limit)
        positions = np.where(is_found, np.append(self._graph.neighbors, -1)[edges], -1)
        return Neighbors(
            np.column_stack((self.rows, positions)),
            np.column_stack((np.zeros(len(positions)), np.where(is_found, reduced, np.inf))),
        )

    def core_distances(self, min_weight: float, limit: float = math.inf) -> Floats:
        core = np.zeros(len(self.rows))
        arguments = (self._graph, self._nearest_first(), self.weights, float(min_weight), core)
        runtime.run_chunks(_find_core_distances, len(core), *arguments, chunk=CHUNK)
        core[core > limit] = np.inf
        return core

    def edge_finder(self, components: Components) -> Callable[[int], None]:
        def find_edges(left: int) -> None:
            runtime.run_chunks(_find_least_edges, len(self.rows), self._graph, components, chunk=CHUNK)

        return find_edges

    def _nearest_first(self) -> Ints:
        return value_order(self._graph.values[:, None], self._graph.starts)


@kernel(_nrt=False)
def _add_neighbors(
    start: int, stop: int, graph: PairGraph, limit: float, weights: Floats, totals: Floats
) -> None:
    for row in range(start, stop):
        for edge in range(graph.starts[row], graph.starts[row + 1]):
            if graph.values[edge] <= limit:
                totals[row] += weights[graph.neighbors[edge]]


@kernel(_nrt=False)
def _connect(start: int, stop: int, graph: PairGraph, limit: float, core: Flags, parent: Ints) -> None:
    for row in range(start, stop):
        for edge in range(graph.starts[row], graph.starts[row + 1]):
            other = graph.neighbors[edge]
            if other < row and graph.values[edge] <= limit and core[row] and core[other]:
                unite(parent, row, other)


@kernel(_nrt=False)
def _find_core_distances(
    start: int, stop: int, graph: PairGraph, order: Ints, weights: Floats, min_weight: float, core: Floats
) -> None:
    for row in range(start, stop):
        weight, place = weights[row], graph.starts[row]
        while weight < min_weight and place < graph.starts[row + 1]:
            weight += weights[graph.neighbors[order[place]]]
            core[row] = graph.values[order[place]]
            place += 1
        if weight < min_weight:
            core[row] = np.inf


@kernel(_nrt=False)
def _find_least_edges(start: int, stop: int, graph: PairGraph, components: Components) -> None:
    core, component = components.core, components.component
    for row in range(start, stop):
        own = component[row]
        if components.partner[row] >= 0 or components.heights[row] > components.upper_bounds[own]:
            continue
        height, length = np.inf, np.inf
        for edge in range(graph.starts[row], graph.starts[row + 1]):
            other, distance = graph.neighbors[edge], graph.values[edge]
            if component[other] != own:
                reach = max(distance, core[row], core[other])
                if reach < height or (reach == height < np.inf and distance < length):
                    components.partner[row], height, length = other, reach, distance
        components.heights[row], components.lengths[row] = height, length
        tighten(components, own, height)
