"""A cluster's centre under a metric: its mean, which under cosine and haversine is put back on the unit sphere."""

import math

import numpy as np

from dbclust.algorithms.distances.metrics import on_sphere
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats
from dbclust.algorithms.primitives.sums import Sums, mean_of_feature


def means_of(sums: Sums, metric: int, otherwise: Floats | None = None) -> Floats:
    means = np.zeros(sums.digits.shape[::2]) if otherwise is None else otherwise.copy()
    write_means(sums, metric, means)
    return means


@kernel(_nrt=False)
def write_means(sums: Sums, metric: int, means: Floats) -> None:
    """A cluster with no weight, or on the sphere with no direction, keeps what `means` holds."""
    for cluster in range(len(means)):
        if sums.weights[cluster] == 0:
            continue
        length = 1.0
        # On the sphere, a first pass over the features finds the length.
        for is_final in range(0 if on_sphere(metric) else 1, 2):
            squares = 0.0
            for feature in range(means.shape[1] if length > 0 else 0):
                mean = mean_of_feature(sums, cluster, feature)
                squares += mean * mean
                if is_final:
                    means[cluster, feature] = mean / length
            # The mean of equal unit vectors must stay equal to them.
            length = 1.0 if abs(squares - 1) < 1e-14 else math.sqrt(squares)


def onto_sphere(metric: int, centers: Floats) -> Floats:
    """Unit vectors under cosine and haversine. One with no direction gets that of the first axis."""
    if not on_sphere(metric):
        return centers
    lengths = np.linalg.norm(centers, axis=1, keepdims=True)
    units: Floats = centers / np.where((lengths > 0) & (np.abs(lengths - 1) > 1e-14), lengths, 1.0)
    units[lengths[:, 0] == 0, 0] = 1.0
    return units
