"""The OPTICS order (Ankerst, Breunig, Kriegel and Sander, 1999), at a cost that does not grow with `eps`.

Each step takes the unvisited q with the least max(core(p), d(p, q)) over visited p. Few pairs can attain that.
If d(p, q) is under either core distance, one point is among the other's nearest. If not, d(p, q) is their
mutual reachability, and its minimum spanning tree leaves the visited points by an edge that is no higher.
So the walk needs only those neighbours and that tree: O(n · min_pts) pairs. All distances are reduced ones.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.hdbscan.method import Hierarchy
from dbclust.algorithms.neighbors.interface import Neighbors, Pairs
from dbclust.algorithms.neighbors.queries import nearest_rows
from dbclust.algorithms.neighbors.search import nearest_search
from dbclust.algorithms.optics.pair_count import estimate_pairs
from dbclust.algorithms.optics.seed_walk import ReachabilityGraph, walk
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.merge_tree import Edges
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.segments import group_starts, subset
from dbclust.algorithms.spanning.rounds import forest_bytes, list_length, neighborhoods, reachability_forest

_PAIR_BYTES = 50
_PAIRS_A_CALL = 1 << 22


class Ordering(NamedTuple):
    """`order` lists the rows, group after group. The rest is by row; an undefined distance is infinite."""

    order: Ints
    reachability: Floats
    core: Floats
    predecessors: Ints  # the row from which each was reached, or -1
    anchors: Ints  # at a cut, the nearest row that is core there, or -1; without one, empty
    hierarchy: Hierarchy | None


def cluster_ordering(
    points: Points, min_pts: int, limit: float, cut: float | None = None, with_hierarchy: bool = False
) -> Ordering:
    """`points` are distinct. Where nothing is in reach, the walk starts again from the first core row left."""
    count = len(points.values)
    need = forest_bytes(points, min_pts) + points.values.nbytes + 50 * count
    _require_memory(need + _PAIR_BYTES * count * list_length(points, min_pts)[0], count, min_pts)
    weighted, rows = subset(points, points.weights > 0)
    most_pairs = count * min(count, min_pts / weighted.weights.min())
    if need + _PAIR_BYTES * most_pairs > runtime.current_job().memory_budget:
        _require_memory(need + _PAIR_BYTES * estimate_pairs(weighted, min_pts, limit), count, min_pts)
    around = neighborhoods(weighted, min_pts, limit)
    search, core = around.search, around.core
    pairs = [Pairs(*reachability_forest(around))]
    hierarchy = Hierarchy.of(around, Edges(*pairs[0]), points.metric, min_pts) if with_hierarchy else None
    runtime.checkpoint()
    if around.lists_reach_core:
        pairs.append(_listed_pairs(around.listed, core))
    else:
        counts = search.count_inside(core, limit)
        _require_memory(need + _PAIR_BYTES * int(counts.sum()), count, min_pts)
        pairs.append(search.pairs_inside(core, limit, counts))

    # The walk numbers the points by position, so that neighbours lie together in memory.
    rows, weighted_count = rows[search.rows], len(rows)
    del around, search
    if len(rows) < count:
        rows = np.concatenate((rows, np.flatnonzero(points.weights == 0)))
        core = np.concatenate((core, np.full(count - len(core), np.inf)))
    numbers = np.full(count + 1, -1)
    numbers[rows] = np.arange(count)
    core_by_row = core[numbers[:-1]]
    is_core = core_by_row < np.inf
    anchors = rows[:0] if cut is None else _anchors(points, pairs[1], rows, core_by_row, cut)
    if weighted_count < count:
        sources, targets, reduced = _weightless_pairs(points, is_core, limit)
        pairs.append(Pairs(numbers[sources], numbers[targets], reduced))
    runtime.checkpoint()
    starts = numbers[np.argsort(2 * group_starts(points.bounds) + ~is_core, kind="stable")]
    order, reachability, predecessors = walk(_graph_of(pairs, core), starts, rows)
    predecessors = np.append(rows, -1)[predecessors]
    return Ordering(
        rows[order], reachability[numbers[:-1]], core_by_row, predecessors[numbers[:-1]], anchors, hierarchy
    )


def _require_memory(need: int, count: int, min_pts: int) -> None:
    work = f"optics on {count:,} distinct rows with min_pts := {min_pts}"
    runtime.require_memory(need, work, "lower min_pts, use dbscan or partition_by, or order a sample")


def _listed_pairs(listed: Neighbors, core: Floats) -> Pairs:
    """Each point's neighbours inside its core distance, and the first at that distance."""
    kept = np.zeros(listed.positions.shape, np.bool_)
    np.less(listed.reduced[:, :-1], core[:, None], out=kept[:, 1:])
    kept &= listed.positions >= 0
    places = np.flatnonzero(kept)
    return Pairs(
        places // listed.reduced.shape[1], listed.positions.take(places), listed.reduced.take(places)
    )


def _weightless_pairs(points: Points, is_core: Flags, limit: float) -> Pairs:
    """Between rows. A weightless row is reached from its nearest core row, and reaches none."""
    cores, core_rows = subset(points, is_core)
    weightless, rows = subset(points, points.weights == 0)
    nearest, reduced = nearest_rows(nearest_search(cores), weightless, limit)
    found = nearest >= 0
    return Pairs(core_rows[nearest[found]], rows[found], reduced[found])


def _anchors(points: Points, pairs: Pairs, rows: Ints, core: Floats, cut: float) -> Ints:
    """A row that is not core at the cut has all its neighbours there among its pairs, so none is searched for."""
    is_core = (core <= cut) & (core < np.inf)
    near = np.flatnonzero(~is_core[rows][pairs.points])
    near = near[(pairs.reduced[near] <= cut) & is_core[rows[pairs.neighbors[near]]]]
    borders, cores, reduced = rows[pairs.points[near]], rows[pairs.neighbors[near]], pairs.reduced[near]
    least, anchors = np.full(len(rows), np.inf), np.where(is_core, np.arange(len(rows)), -1)
    np.minimum.at(least, borders, reduced)
    anchors[borders] = len(rows)
    np.minimum.at(anchors, borders, np.where(reduced == least[borders], cores, len(rows)))
    if not points.weights.all():
        cores, borders, _ = _weightless_pairs(points, is_core, cut)
        anchors[borders] = cores
    return anchors


def _graph_of(pairs: list[Pairs], core: Floats) -> ReachabilityGraph:
    graph = ReachabilityGraph(np.zeros(len(core) + 1, np.int64), np.empty(0, np.int64), np.empty(0))
    for filling in (False, True):
        if filling:
            ends = np.cumsum(graph.bounds)
            graph = ReachabilityGraph(ends, np.empty(ends[-1], np.int64), np.empty(ends[-1]))
        for some in pairs:
            for start in range(0, len(some.points), _PAIRS_A_CALL):
                runtime.checkpoint()
                _add_arcs(start, min(start + _PAIRS_A_CALL, len(some.points)), some, core, graph, filling)
    return graph


@kernel(_nrt=False)
def _add_arcs(
    start: int, stop: int, pairs: Pairs, core: Floats, graph: ReachabilityGraph, filling: bool
) -> None:
    """Count each point's arcs into `bounds`, or fill them in backwards from their ends there."""
    for pair in range(start, stop):
        p, q, distance = pairs.points[pair], pairs.neighbors[pair], pairs.reduced[pair]
        # Inside its own core distance, q has listed p itself.
        for source, target, needed in ((p, q, core[p] < np.inf), (q, p, core[q] <= distance)):
            if not filling:
                graph.bounds[source] += needed
            elif needed:
                arc = graph.bounds[source] = graph.bounds[source] - 1
                graph.targets[arc], graph.reachability[arc] = target, max(distance, core[source])
