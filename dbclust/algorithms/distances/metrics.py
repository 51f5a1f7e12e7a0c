"""The five metrics.

Kernels compare *reduced* distances, which order pairs as the true ones do and cost less: the sum of squared
differences for euclidean and, on unit vectors, for cosine and haversine too; the distance itself otherwise.
The sum runs over the features from first to last. A faster sum may prune, but only this one decides.
"""

import math

import numpy as np
from numba.extending import register_jitable

from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats

EUCLIDEAN, MANHATTAN, CHEBYSHEV, COSINE, HAVERSINE = range(5)
CODES = {
    "euclidean": EUCLIDEAN,
    "manhattan": MANHATTAN,
    "chebyshev": CHEBYSHEV,
    "cosine": COSINE,
    "haversine": HAVERSINE,
}

EARTH_RADIUS = 6_371_008.8

# A unit vector is rounded, so a chord may come out this much too long: 6 nm on the Earth.
_CHORD_ROUNDING = 1e-15


def on_sphere(metric: int) -> bool:
    """Whether the points are unit vectors."""
    return (metric == COSINE) | (metric == HAVERSINE)


def is_squared(metric: int) -> bool:
    """Whether reduced distances are sums of squares."""
    return (metric == EUCLIDEAN) | (metric == COSINE) | (metric == HAVERSINE)


# Kernels may call these, and a call from Python compiles nothing.
register_jitable(on_sphere)
register_jitable(is_squared)


@kernel(inline="always")
def accumulate(metric: int, reduced: float, difference: float) -> float:
    """A reduced distance after one more feature's difference."""
    if metric == MANHATTAN:
        return reduced + abs(difference)
    if metric == CHEBYSHEV:
        return max(reduced, abs(difference))
    return reduced + difference * difference


@kernel
def reduced_distance(metric: int, left: Floats, i: int, right: Floats, j: int) -> float:
    """Between `left[i]` and `right[j]`."""
    reduced = 0.0
    for feature in range(left.shape[1]):
        reduced = accumulate(metric, reduced, left[i, feature] - right[j, feature])
    return reduced


@kernel
def true_distance(metric: int, reduced: float) -> float:
    """In the user's units. Infinity and NaN stay as they are."""
    if metric == EUCLIDEAN:
        return math.sqrt(reduced)
    if metric == COSINE:
        return reduced / 2
    if metric == HAVERSINE and reduced < np.inf:
        return 2 * EARTH_RADIUS * math.asin(min(1.0, math.sqrt(reduced) / 2))
    return reduced


@kernel
def true_distances(metric: int, reduced: Floats) -> Floats:
    distances = np.empty(len(reduced))
    for i in range(len(reduced)):
        distances[i] = true_distance(metric, reduced[i])
    return distances


def reduced_radius(metric: int, radius: float) -> float:
    """The limit for which `reduced <= limit` means `distance <= radius`, ties included."""
    if not is_squared(metric):
        return radius
    if math.isinf(radius * radius):
        return math.inf
    if metric == EUCLIDEAN:
        limit = radius * radius
        while math.sqrt(above := math.nextafter(limit, math.inf)) <= radius:
            limit = above
        return limit
    if metric == COSINE:
        chord = math.sqrt(2 * radius)
    else:
        assert metric == HAVERSINE
        chord = 2 * math.sin(min(radius / EARTH_RADIUS, math.pi) / 2)
    return (chord + _CHORD_ROUNDING) ** 2
