"""Better medoids among all rows, for medoids that were chosen in a sample.

A round is three passes over the blocks, each with a summary that merges exactly:

1. `pulls`, merged by `merge_sums`, give `targets`: where each cluster's best medoid should lie.
2. `nominate` and `merge_nominees` find the rows nearest to those targets.
3. `costs`, merged by `merge_sums`, let `elect` keep the cheapest of them, or the medoid.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.nearest import nearest_labels, with_distances
from dbclust.algorithms.centers.sampling import random_keys
from dbclust.algorithms.distances.means import means_of, onto_sphere
from dbclust.algorithms.distances.metrics import COSINE, EUCLIDEAN, MANHATTAN
from dbclust.algorithms.distances.panels import panel_distances, to_panels
from dbclust.algorithms.kmedoids.swaps import true_lanes
from dbclust.algorithms.primitives.jit import kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Labels, Points
from dbclust.algorithms.primitives.segments import Centers, rows_per_task
from dbclust.algorithms.primitives.simd.lanes import WIDTH, store
from dbclust.algorithms.primitives.sums import Sums, merge_sums, sum_by_label

ROUNDS = 2

Summary = TypeVar("Summary")


class Nominees(NamedTuple):
    """Eight candidates for each cluster. The first is its medoid; a row's hash decides which other place it
    competes for.
    """

    distances: Floats
    keys: Floats
    values: Floats


def refine(points: Points, medoids: Floats) -> Floats:
    """All rounds, on one group."""
    for _ in range(ROUNDS):
        aims = targets(medoids, merge_sums(_over_chunks(pulls, points, medoids)), points.metric)
        nominees = merge_nominees(_over_chunks(nominate, points, medoids, aims))
        medoids = elect(nominees, merge_sums(_over_chunks(costs, points, medoids, nominees)))
    return medoids


def _over_chunks(
    step: Callable[..., Summary], points: Points, medoids: Floats, *more: object
) -> list[Summary]:
    def run(start: int, stop: int) -> Summary:
        return step(
            Points.of(points.values[start:stop], points.weights[start:stop], points.metric), medoids, *more
        )

    chunk = max(rows_per_task(32 * points.values.shape[1]), 64 * len(medoids))
    return runtime.run_chunks(run, len(points.values), chunk=chunk, name="refining medoids")


def pulls(block: Points, medoids: Floats) -> Sums:
    """The sums for one step of Weiszfeld's method for the geometric median, in which a row counts as 1 / its
    distance.
    """
    labels = nearest_labels(block, Centers.of(medoids))
    terms = np.empty((len(labels), medoids.shape[1] + 1))
    _write_pulls(block, medoids, labels, terms)
    return sum_by_label(terms, block.weights, labels, len(medoids))


@kernel(_nrt=False)
def _write_pulls(block: Points, medoids: Floats, labels: Labels, terms: Floats) -> None:
    width = medoids.shape[1]
    for row in range(len(labels)):
        length = 0.0
        for feature in range(width):
            offset = terms[row, feature] = block.values[row, feature] - medoids[labels[row], feature]
            length += abs(offset) if block.metric == MANHATTAN else offset * offset
        length = length if block.metric == MANHATTAN else np.sqrt(length)
        # The cosine distance is a square, so its best point is the plain mean.
        strength = terms[row, width] = 1.0 if block.metric == COSINE else 1 / length if length else 0.0
        for feature in range(width):
            terms[row, feature] *= strength


def targets(medoids: Floats, sums: Sums, metric: int) -> Floats:
    means = means_of(sums, EUCLIDEAN)
    return onto_sphere(metric, medoids + means[:, :-1] / np.where(means[:, -1:] > 0, means[:, -1:], 1.0))


def nominate(block: Points, medoids: Floats, aims: Floats) -> Nominees:
    labels, keys = nearest_labels(block, Centers.of(medoids)), random_keys(block, 0)
    distances = with_distances(block, Centers.of(aims), labels).columns["distance"]
    places = labels * WIDTH + 1 + (keys * (WIDTH - 1)).astype(np.int64)
    count = len(medoids) * WIDTH
    nominees = Nominees(np.full(count, np.inf), np.full(count, np.inf), medoids.repeat(WIDTH, axis=0))
    has_weight = block.weights > 0
    np.minimum.at(nominees.distances, places, np.where(has_weight, distances, np.inf))
    rows = np.flatnonzero(has_weight & (distances == nominees.distances[places]))
    np.minimum.at(nominees.keys, places[rows], keys[rows])
    rows = rows[keys[rows] == nominees.keys[places[rows]]]
    nominees.values[places[rows]] = block.values[rows]
    return nominees


def merge_nominees(parts: Sequence[Nominees]) -> Nominees:
    distances, keys, values = (np.stack(column) for column in zip(*parts, strict=True))
    winners = np.lexsort((keys, distances), axis=0)[0], np.arange(keys.shape[1])
    return Nominees(distances[winners], keys[winners], values[winners])


def costs(block: Points, medoids: Floats, nominees: Nominees) -> Sums:
    """The total distance from each cluster's rows to each of its nominees."""
    labels = nearest_labels(block, Centers.of(medoids))
    distances = np.empty((len(labels), WIDTH))
    _write_costs(block, to_panels(nominees.values), labels, distances)
    return sum_by_label(distances, block.weights, labels, len(medoids))


@kernel(_nrt=False)
def _write_costs(block: Points, panels: Floats, labels: Labels, distances: Floats) -> None:
    for row in range(len(labels)):
        reduced = panel_distances(block.metric, block.values, row, panels, plain_int(labels[row]))
        store(distances, (row, 0), true_lanes(block.metric, reduced))


def elect(nominees: Nominees, sums: Sums) -> Floats:
    cheapest = means_of(sums, EUCLIDEAN).argmin(axis=1)
    medoids: Floats = nominees.values[np.arange(len(cheapest)) * WIDTH + cheapest]
    return medoids
