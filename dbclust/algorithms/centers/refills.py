"""Where the centres of empty clusters go: to the distinct rows that are farthest from their own centres."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.metrics import EUCLIDEAN, reduced_distance
from dbclust.algorithms.primitives.comparison import compare_rows
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.sorting import distinct_points


class FarRows(NamedTuple):
    """By falling reduced distance, and then by value."""

    values: Floats
    distances: Floats

    @classmethod
    def none(cls, width: int) -> "FarRows":
        return cls(np.empty((0, width)), np.empty(0))


def far_rows(values: Floats, weights: Floats, labels: Labels, centers: Floats, most: int) -> FarRows:
    distances, chosen = np.empty(len(values)), np.empty(most, np.int64)
    chosen = chosen[: choose_farthest(values, weights, labels, centers, distances, chosen)]
    return FarRows(values[chosen], distances[chosen])


def merge_far_rows(parts: Sequence[FarRows], most: int) -> FarRows:
    values, distances = map(np.concatenate, zip(*parts, strict=True))
    if not len(values):
        return parts[0]
    chosen = distinct_points(Points.of(np.column_stack([-distances, values]))).first_row[:most]
    return FarRows(values[chosen], distances[chosen])


@kernel(_nrt=False)
def choose_farthest(
    values: Floats, weights: Floats, labels: Labels, centers: Floats, distances: Floats, chosen: Ints
) -> int:
    """Fill `chosen` with the far rows, and return how many there were. `distances` is room for all rows'."""
    for row in range(len(values)):
        reduced = reduced_distance(plain_int(EUCLIDEAN), values, row, centers, plain_int(labels[row]))
        distances[row] = reduced if weights[row] > 0 else 0.0
    for place in range(len(chosen)):
        best = plain_int(-1)
        for row in range(len(values)):
            if (
                distances[row] > 0
                and (best < 0 or _precedes(values, distances, row, best))
                and (place == 0 or _precedes(values, distances, chosen[place - 1], row))
            ):
                best = row
        if best < 0:
            return place
        chosen[place] = best
    return len(chosen)


@inner_kernel
def _precedes(values: Floats, distances: Floats, row: int, other: int) -> bool:
    if distances[row] != distances[other]:
        return bool(distances[row] > distances[other])
    return compare_rows(values, row, other) < 0
