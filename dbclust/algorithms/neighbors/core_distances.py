"""Core distances from lists of nearest neighbours, whichever search found them."""

import numpy as np

from dbclust.algorithms.neighbors.interface import Neighbors
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats


@kernel
def core_distances_among(found: Neighbors, weights: Floats, min_weight: float) -> Floats:
    """The least distance within which the listed neighbours weigh `min_weight`; infinite if they weigh less."""
    reduced = np.empty(len(found.positions))
    for i in range(len(reduced)):
        reduced[i], weight = np.inf, 0.0
        for rank in range(found.positions.shape[1]):
            weight += weights[found.positions[i, rank]]
            if weight >= min_weight:
                reduced[i] = found.reduced[i, rank]
                break
    return reduced
