"""Connected components: single linkage over given pairs, with no cut."""

import numpy as np

from dbclust.algorithms.neighbors.interface import Pairs
from dbclust.algorithms.primitives.merge_tree import Edges, components
from dbclust.algorithms.primitives.points import Clustering, Points
from dbclust.algorithms.primitives.segments import group_starts


def connected_components(points: Points, pairs: Pairs) -> Clustering:
    """By union-find, straight from the list. A point without weight links nothing, and joins its nearest."""
    if not points.weights.all():
        from dbclust.algorithms.hierarchy.over_pairs import (
            with_weightless,
        )  # others need not load its kernels
        from dbclust.algorithms.neighbors.pair_graph import graph_of

        graph = graph_of(pairs, len(points.weights))
        return with_weightless(
            points, graph, lambda own, among: components(Edges(*among.pairs()), len(own.weights))
        )
    firsts = components(Edges(*pairs), len(points.weights))
    return Clustering(
        firsts if len(points.bounds) == 2 else firsts - group_starts(points.bounds).astype(np.int32)
    )
