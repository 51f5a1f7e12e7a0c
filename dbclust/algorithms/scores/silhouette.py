"""The mean silhouette (Rousseeuw, 1987): how much nearer a row is to its own cluster than to the next.

It takes every pair of rows. In a larger group, a sample of the rows is measured against a sample of each
cluster, so that a small cluster beside a huge one is still somebody's neighbour.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import EUCLIDEAN, HAVERSINE, true_distance
from dbclust.algorithms.neighbors.tree import lane_distances
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.segments import bounds_of, per_row, places_in_group, sizes_of
from dbclust.algorithms.primitives.simd.lane_math import square_root
from dbclust.algorithms.primitives.simd.lanes import WIDTH, choose, lanes_equal, load, spread, store
from dbclust.algorithms.scores.members import owners, totals
from dbclust.algorithms.scores.samples import draw_rows

_FEWEST_ASKING = 1000
_FEWEST_OF_A_CLUSTER = 64


class _Packets(NamedTuple):
    """The rows to measure, eight of one group to a packet, with padding at each group's end."""

    columns: Floats  # (d, packets * WIDTH)
    clusters: Ints  # each lane's
    groups: Ints  # each packet's


def pair_cost(points: Points) -> int:
    """About how many multiplications a distance takes. Wide rows cost more than their width: they leave the cache."""
    width: int = points.values.shape[1]
    return 200 if points.metric == HAVERSINE else 8 + width + width**2 // 128


def rows_to_ask(compared_with: Ints, size: int) -> Ints:
    """Fewer than `size` where each must be compared with more than that many."""
    asking: Ints = np.clip(size**2 // np.maximum(compared_with, 1), min(size, _FEWEST_ASKING), size)
    return asking


def silhouettes(members: Points, bounds: Ints, copies: Floats, size: int, seed: int) -> tuple[Floats, Ints]:
    """Each group's score, and how many rows it is the mean of. Exact up to `size` rows in a group.

    members: distinct rows, with each cluster as a group; `bounds` groups the clusters.
    copies: each group's weight of one copy of a row.
    """
    row_bounds = members.bounds[bounds]
    shares = sizes_of(members.bounds) / per_row(sizes_of(row_bounds), bounds)
    others = draw_rows(
        members, np.maximum(np.ceil(size * shares), _FEWEST_OF_A_CLUSTER).astype(np.int64), seed
    )
    sizes = rows_to_ask(sizes_of(others.bounds[bounds]), size)
    asking = draw_rows(members._replace(bounds=row_bounds), sizes, seed)
    clusters = np.searchsorted(members.bounds, asking.rows, side="right") - 1
    drawn_weights = totals(others.weights, others.bounds)
    packets, lanes = _pack(asking.points(members), clusters)

    found = np.empty((2, len(packets.clusters)))
    work = int(sizes_of(others.bounds[bounds]).max()) * pair_cost(members)
    arguments = (packets, others.points(members), bounds, drawn_weights, found)
    runtime.run_chunks(_measure, len(packets.groups), *arguments, chunk=1 + 10**7 // work, name="silhouette")
    to_own, to_next = found[:, lanes]

    # The mean distance to the cluster's other rows, diluted by the row's own copies, which are at distance 0.
    weight_as_other = np.zeros(len(members.weights))
    weight_as_other[others.rows] = others.weights
    own_weights = members.weights[asking.rows]
    cluster_weights = totals(members.weights, members.bounds)[clusters]
    company = cluster_weights - np.minimum(own_weights, per_row(copies, asking.bounds))
    with np.errstate(all="ignore"):
        within = np.where(to_own > 0, to_own / (drawn_weights[clusters] - weight_as_other[asking.rows]), 0)
        within *= (cluster_weights - own_weights) / company
        # A row alone in its cluster scores 0.
        scores = np.nan_to_num((to_next - within) / np.maximum(to_next, within))
        mean = totals(scores * asking.weights, asking.bounds) / totals(asking.weights, asking.bounds)
    return mean, sizes_of(asking.bounds)


def _pack(asking: Points, clusters: Ints) -> tuple[_Packets, Ints]:
    """The packets, and each row's lane in them."""
    packet_bounds = bounds_of(-(-sizes_of(asking.bounds) // WIDTH))
    lanes = per_row(packet_bounds[:-1] * WIDTH, asking.bounds) + places_in_group(asking.bounds)
    count = packet_bounds[-1] * WIDTH
    packets = _Packets(np.zeros((asking.values.shape[1], count)), np.full(count, -1), owners(packet_bounds))
    packets.columns[:, lanes], packets.clusters[lanes] = asking.values.T, clusters
    return packets, lanes


@kernel
def _measure(
    start: int, stop: int, packets: _Packets, others: Points, bounds: Ints, weights: Floats, found: Floats
) -> None:
    """For each lane: the total distance to its own cluster, and the least mean distance to another."""
    arcs = np.empty(WIDTH)
    for packet in range(start, stop):
        first, group = packet * WIDTH, packets.groups[packet]
        to_own, to_next = spread(0.0), spread(np.inf)
        for cluster in range(bounds[group], bounds[group + 1]):
            total = spread(0.0)
            for row in range(others.bounds[cluster], others.bounds[cluster + 1]):
                # Under cosine this is twice the distance, which the score's ratio cancels.
                distances = lane_distances(others.metric, packets.columns, first, others.values, row)
                if others.metric == EUCLIDEAN:
                    distances = square_root(distances)
                elif others.metric == HAVERSINE:
                    store(arcs, 0, distances)
                    for place in range(WIDTH):
                        arcs[place] = true_distance(others.metric, arcs[place])
                    distances = load(arcs, 0)
                total = total + spread(others.weights[row]) * distances
            is_own = lanes_equal(packets.clusters, first, cluster)
            to_own = choose(is_own, total, to_own)
            to_next = choose(is_own, to_next, min(to_next, total * spread(1 / weights[cluster])))
        store(found, (0, first), to_own)
        store(found, (1, first), to_next)
