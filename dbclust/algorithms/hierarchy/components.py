"""Connected components: single linkage over given pairs, with no cut."""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.neighbors.interface import Pairs
from dbclust.algorithms.neighbors.union_find import singletons, unite
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.merge_tree import Edges, components
from dbclust.algorithms.primitives.points import Clustering, Ints, Labels, Points
from dbclust.algorithms.primitives.simd.lane_math import prefetch

_AHEAD = 16  # pairs, whose ends are fetched early


def connected_components(points: Points, pairs: Pairs) -> Clustering:
    """By union-find, straight from the list. A point without weight links nothing, and joins its nearest."""
    count = len(points.weights)
    if points.weights.all():
        return Clustering(_components(pairs, points.bounds))
    # Other calls need not load these kernels.
    from dbclust.algorithms.hierarchy.over_pairs import with_weightless
    from dbclust.algorithms.neighbors.pair_graph import graph_of

    return with_weightless(
        points, graph_of(pairs, count), lambda own, graph: components(Edges(*graph.pairs()), len(own.weights))
    )


def _components(pairs: Pairs, bounds: Ints) -> Labels:
    """Numbered from 0 in each group."""
    parent, labels = singletons(np.ones(bounds[-1], np.bool_)), np.empty(bounds[-1], np.int32)
    runtime.run_chunks(_unite_pairs, len(pairs.points), pairs.points, pairs.neighbors, parent, chunk=1 << 18)
    _number(parent, bounds, labels)
    return labels


@kernel(_nrt=False)
def _unite_pairs(start: int, stop: int, first: Ints, second: Ints, parent: Ints) -> None:
    for pair in range(start, stop):
        ahead = min(pair + _AHEAD, stop - 1)
        prefetch(parent, (first[ahead],))
        prefetch(parent, (second[ahead],))
        unite(parent, first[pair], second[pair])


@kernel(_nrt=False)
def _number(parent: Ints, bounds: Ints, labels: Labels) -> None:
    """A parent comes before its child, so it has its label already."""
    for group in range(len(bounds) - 1):
        count = 0
        for row in range(bounds[group], bounds[group + 1]):
            labels[row] = count
            labels[row] = labels[parent[row]]
            count += parent[row] == row
