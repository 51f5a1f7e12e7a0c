"""A few coordinates for each wide row, which are never farther apart than the rows are.

They are its coordinates along the directions in which a sample spreads most. A projection only shortens distances,
so sketches rule pairs out, and no result depends on the directions.
"""

import math
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.panels import MARGIN
from dbclust.algorithms.primitives.points import Floats, Ints

_SAMPLE = 1024
_MOST_DIRECTIONS = 128
_STEP = 8
_POWER_ROUNDS = 2

# What a pair costs, in multiplications of a matrix product: to read its bound, and to measure one feature.
_READING = 8
_MEASURING = 25
_MOST_COST = 0.5  # as a share of a product of whole rows


class Sketcher(NamedTuple):
    """directions: orthonormal columns. reach: the most that two neighbours' sketches lie apart, rounding included.

    share: that of all pairs that were neighbours in a sample.
    """

    origin: Floats
    directions: Floats
    reach: float
    share: float

    def sketch(self, values: Floats, rows: Ints, length: int | None = None) -> Floats:
        offsets = values.take(rows, axis=0)
        offsets -= self.origin
        with np.errstate(all="ignore"):  # see `blas.product`
            return offsets @ self.directions[:, :length]


def fit_sketcher(values: Floats, limit: float) -> Sketcher | None:
    """With as many directions as cost least, or None if sketches would rule out too few pairs."""
    count, width = values.shape
    random = np.random.default_rng(0)
    sample = values[random.choice(count, min(count, 2 * _SAMPLE), replace=False)]
    origin = np.median(sample[:64], axis=0)
    fitted, tried = np.array_split(sample - origin, 2)
    with np.errstate(all="ignore"):
        directions = _principal_directions(fitted, min(_MOST_DIRECTIONS, width // 2), random)
        farthest = 2 * math.sqrt(width) * max(-values.min(), values.max())
        reach = math.sqrt(limit) * (1 + MARGIN) + farthest * (width + 2) * _MOST_DIRECTIONS * 2.0**-52
        sketches, lengths = tried @ directions, range(_STEP, directions.shape[1] + 1, _STEP)
        shares = np.array([_share_within(sketches[:, :length], reach) for length in lengths])
        costs = np.array(lengths) + _READING + shares * _MEASURING * width
        if costs.min() > _MOST_COST * width:
            return None
        chosen = directions[:, : lengths[costs.argmin()]].copy()
        return Sketcher(origin, chosen, reach, _share_within(tried, reach))


def _principal_directions(offsets: Floats, count: int, random: np.random.Generator) -> Floats:
    """By subspace iteration (Halko, Martinsson and Tropp, 2011). Rows count alike however far out they are."""
    scaled = offsets / np.maximum(np.abs(offsets).max(axis=1, keepdims=True), np.finfo(float).tiny)
    scaled -= scaled.mean(axis=0)
    basis = random.standard_normal((offsets.shape[1], count))
    for _ in range(_POWER_ROUNDS):
        basis = np.linalg.qr(scaled.T @ (scaled @ basis)).Q
    along = scaled @ basis
    directions: Floats = basis @ np.linalg.eigh(along.T @ along).eigenvectors[:, ::-1]
    return directions


def _share_within(rows: Floats, reach: float) -> float:
    """Of the pairs between the two halves of the rows."""
    left, right = np.array_split(rows, 2)
    squares = (-2 * left) @ right.T
    squares += np.square(right).sum(axis=1)
    return float(
        np.count_nonzero(squares <= reach * reach - np.square(left).sum(axis=1)[:, None]) / squares.size
    )
