"""The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000), and the distance to the k-th nearest row
(Ramaswamy, Rastogi and Shim, 2000).

A row's neighbours are its own copies and the k nearest other values, with all their copies. That is the paper's
k-distinct-distance, under which equal rows make no density infinite.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import true_distance
from dbclust.algorithms.neighbors.graph import NearestByGraph
from dbclust.algorithms.neighbors.interface import Neighbors
from dbclust.algorithms.neighbors.search import nearest_costs, nearest_search
from dbclust.algorithms.primitives.gathering import put_rows, take_rows
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Clustering, Floats, Points
from dbclust.algorithms.primitives.segments import sizes_of, subset

_CHUNK = 1 << 14


class _Lists(NamedTuple):
    """Some points' nearest among those with weight, which `weights` describes. Those list themselves too."""

    found: Neighbors
    weights: Floats
    metric: int
    are_members: bool


def outlier_scores(
    points: Points, neighbors: int = 20, method: str | None = None, model: None = None, search: str = "exact"
) -> Clustering:
    """`points` are distinct, in any number of groups. O(n · neighbors) memory. A call with a `model` predicts."""
    count, (weighted, rows) = len(points.values), subset(points, points.weights > 0)
    listed = min(neighbors, int(sizes_of(weighted.bounds).max()))
    runtime.require_memory(
        nearest_costs(weighted).bytes + count * (16 * listed + 80),
        f"outlier_scores on {count:,} distinct rows with neighbors := {neighbors}",
        "lower neighbors, use partition_by, or score against a model",
    )
    finder = NearestByGraph(weighted) if search == "approximate" else nearest_search(weighted)
    scores = np.empty(count)
    members = _Lists(finder.k_nearest(listed + 1), finder.weights, points.metric, True)
    asking = [(take_rows(rows, finder.rows), members)]
    if len(rows) < count:
        weightless, extra = subset(points, points.weights == 0)
        asking.append(
            (extra, members._replace(found=finder.k_nearest(listed, queries=weightless), are_members=False))
        )

    if method == "distance":
        for own, lists in asking:
            put_rows(scores, own, _for_each(_kth_distances, lists, float(neighbors)))
    else:
        radii = _for_each(_kth_distances, members, np.inf)
        reaches = _for_each(_mean_reachabilities, members, radii)
        for own, lists in asking:
            own_reaches = reaches if lists.are_members else _for_each(_mean_reachabilities, lists, radii)
            put_rows(scores, own, _for_each(_factors, lists, own_reaches, reaches))
    return Clustering(np.zeros(count, np.int32), {"outlier_score": scores}, numbered=True)


def _for_each(step: Callable[..., None], lists: _Lists, *arguments: Floats | float) -> Floats:
    results = np.empty(len(lists.found.positions))
    runtime.run_chunks(step, len(results), lists, *arguments, results, chunk=_CHUNK, name="scoring")
    return results


@inner_kernel
def _weight_of(lists: _Lists, point: int, other: int) -> float:
    """A row's copies are its neighbours, but it is not its own."""
    weight = lists.weights[np.uint64(other)]
    return float(max(weight - 1, 0.0) if lists.are_members and other == point else weight)


@kernel(_nrt=False)
def _kth_distances(start: int, stop: int, lists: _Lists, enough: float, distances: Floats) -> None:
    """To the neighbour at which they weigh `enough`, or else to the last."""
    positions, reduced = lists.found
    for point in range(start, stop):
        rank, weight = 0, 0.0
        if enough == np.inf:
            rank = positions.shape[1] - 1
            while positions[point, rank] < 0:
                rank -= 1
        while rank + 1 < positions.shape[1] and positions[point, rank + 1] >= 0:
            weight += _weight_of(lists, point, positions[point, rank])
            if weight >= enough:
                break
            rank += 1
        distances[point] = true_distance(lists.metric, reduced[point, rank])


@kernel(_nrt=False)
def _mean_reachabilities(start: int, stop: int, lists: _Lists, radii: Floats, means: Floats) -> None:
    """The inverse of the local reachability density."""
    positions, reduced = lists.found
    for point in range(start, stop):
        total, weight = 0.0, 0.0
        for rank in range(positions.shape[1]):
            other = positions[point, rank]
            if other >= 0:
                share = _weight_of(lists, point, other)
                total += share * max(
                    radii[np.uint64(other)], true_distance(lists.metric, reduced[point, rank])
                )
                weight += share
        means[point] = total / weight if weight > 0 else 0.0


@kernel(_nrt=False)
def _factors(start: int, stop: int, lists: _Lists, own: Floats, reaches: Floats, factors: Floats) -> None:
    """The mean density of a point's neighbours over its own. It is 1 where they have no spread to compare with."""
    positions = lists.found.positions
    for point in range(start, stop):
        total, weight = 0.0, 0.0
        for rank in range(positions.shape[1]):
            other = positions[point, rank]
            if other >= 0 and reaches[np.uint64(other)] > 0:
                share = _weight_of(lists, point, other)
                total += share * (own[point] / reaches[np.uint64(other)])
                weight += share
        factors[point] = total / weight if weight > 0 else 1.0
