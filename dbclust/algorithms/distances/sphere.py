"""Unit vectors, on which cosine and haversine are both the length of a chord."""

import math

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.columns import rows_per_chunk
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats


def directions(values: Floats) -> Floats:
    """A zero vector has none, and becomes NaN."""
    units = np.empty_like(values)
    runtime.run_chunks(_normalize, len(values), values, units, chunk=rows_per_chunk(values))
    return units


@kernel
def _normalize(start: int, stop: int, values: Floats, units: Floats) -> None:
    for row in range(start, stop):
        # Dividing by the largest element first keeps the squares in range, and makes exact multiples equal.
        largest = 0.0
        for feature in range(values.shape[1]):
            size = abs(values[row, feature])
            largest = size if size > largest else largest
        for feature in range(values.shape[1]):
            units[row, feature] = values[row, feature] / largest
        squares = 0.0
        for feature in range(values.shape[1]):
            squares += units[row, feature] * units[row, feature]
        length = math.sqrt(squares)
        for feature in range(values.shape[1]):
            units[row, feature] /= length


def from_degrees(coordinates: Floats) -> Floats:
    """(latitude, longitude) rows as points on the unit sphere."""
    units = np.empty((len(coordinates), 3))
    runtime.run_chunks(_place, len(coordinates), coordinates, units, chunk=1 << 15)
    return units


@kernel
def _place(start: int, stop: int, coordinates: Floats, units: Floats) -> None:
    for row in range(start, stop):
        latitude, longitude = coordinates[row, 0], coordinates[row, 1]
        if not -180 <= longitude < 180:  # one place, one vector: 180 is -180, and 350 is -10
            longitude -= 360 * np.floor(longitude / 360 + 0.5)
        ring = 0.0 if abs(latitude) == 90 else math.cos(math.radians(latitude))
        units[row, 0] = ring * math.cos(math.radians(longitude))
        units[row, 1] = ring * math.sin(math.radians(longitude))
        units[row, 2] = math.sin(math.radians(latitude))


def to_degrees(units: Floats) -> Floats:
    x, y, z = units.T
    return np.column_stack([np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))])
