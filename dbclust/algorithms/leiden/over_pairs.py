"""Communities of a graph of given pairs, whose values are strengths."""

import numpy as np

from dbclust.algorithms.hierarchy.over_pairs import with_weightless
from dbclust.algorithms.leiden.graph import Graph
from dbclust.algorithms.leiden.method import by_group
from dbclust.algorithms.neighbors.pair_graph import PairGraph
from dbclust.algorithms.primitives.points import Clustering, Floats, Labels, Points
from dbclust.algorithms.primitives.segments import group_starts, per_row, sizes_of

_WEAKEST = 1e-100  # beside the strongest, so that no product of strengths is 0


def leiden_over_graph(points: Points, graph: PairGraph, k: int | None, resolution: float) -> Clustering:
    """The graph holds the strengths negated. A group has more than `k` clusters where it has more components.

    A pair counts once for each two copies of its rows.
    """

    def label(weighted: Points, own: PairGraph) -> Labels:
        strengths = _near_one(-own.values)
        if (weighted.weights != 1).any():
            weights = _near_one(weighted.weights.copy())
            strengths = _near_one(strengths * (per_row(weights, own.starts) * weights[own.neighbors]))
        volumes, linked = np.zeros(len(weighted.weights)), np.flatnonzero(sizes_of(own.starts))
        volumes[linked] = np.add.reduceat(strengths, own.starts[linked])
        whole = Graph(own.starts, own.neighbors.astype(np.int32), strengths, volumes)
        labels = by_group(whole, weighted.bounds, k, resolution, lambda group, components, k: components)
        # Any point of a cluster may stand for it, and a label from 0 up is not yet one.
        clusters, members = labels + group_starts(weighted.bounds), np.empty(len(labels), np.int32)
        members[clusters] = np.arange(len(labels))
        return members.take(clusters)

    return with_weightless(points, graph, label)


def _near_one(values: Floats) -> Floats:
    """Scaled in place by a power of two, which changes no comparison."""
    np.ldexp(values, -np.frexp(values.max(initial=0))[1], out=values)
    return np.maximum(values, _WEAKEST, out=values)
