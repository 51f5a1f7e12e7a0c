"""Minimum spanning forests of a graph of known pairs, which need not hold a group together."""

import math
from typing import cast

import numpy as np

from dbclust.algorithms.neighbors.by_graph import GraphSearch
from dbclust.algorithms.neighbors.interface import NearestSearch
from dbclust.algorithms.neighbors.pair_graph import PairGraph
from dbclust.algorithms.primitives.merge_tree import Edges, components
from dbclust.algorithms.primitives.points import Ints, Points
from dbclust.algorithms.primitives.segments import group_starts
from dbclust.algorithms.spanning.rounds import Neighborhoods


def graph_neighborhoods(
    points: Points, graph: PairGraph, min_pts: int, limit: float = math.inf, listed: int = 1
) -> Neighborhoods:
    """What `reachability_forest` starts from. A point whose neighbours weigh under `min_pts` gets no edge there.

    The rounds need no lists, since a point's edges are at hand. `listed` is for the caller.
    """
    search = GraphSearch(points, graph)
    core = search.core_distances(min_pts, limit) if min_pts else np.zeros(len(search.rows))
    return Neighborhoods(cast(NearestSearch, search), search.k_nearest(listed, limit), core, False, limit)


def joined_at(forest: Edges, bounds: Ints, height: float) -> Edges:
    """One tree for each group: further edges of that height join the group's trees."""
    rows, firsts = np.arange(bounds[-1]), group_starts(bounds)
    roots = np.flatnonzero((components(forest, len(rows)) == rows) & (rows != firsts))
    joining = Edges(firsts[roots], roots, np.full(len(roots), height))
    return Edges._make(map(np.concatenate, zip(forest, joining, strict=True)))
