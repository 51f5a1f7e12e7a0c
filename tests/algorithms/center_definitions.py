"""The centre-based methods' steps, written plainly, and inputs for them."""

from fractions import Fraction

import numpy as np
import pyarrow.parquet as pq

from dbclust.algorithms.distances import metrics
from dbclust.algorithms.primitives.points import Points

SHAPES = {
    "blobs": lambda values: values,
    "lattice": np.round,
    "offset": lambda values: values + 1e9,
    "tiny": lambda values: values * 1e-100,
    "two scales": lambda values: values + 1e6 * (np.arange(len(values)) % 3)[:, None],
    "outlier": lambda values: np.vstack([np.full(values.shape[1], 1e40), values]),
}


def blobs(rows, width, seed=0, count=6):
    random = np.random.default_rng(seed)
    centers = random.uniform(0, 30, (count, width))
    return centers[random.integers(count, size=rows)] + random.normal(size=(rows, width))


def unit(values):
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def features_of(path):
    table = pq.read_table(path)
    return np.column_stack([table[name] for name in table.column_names if name.startswith("x")]).astype(float)


def reduced_matrix(values, centers, metric=metrics.EUCLIDEAN):
    reduced = np.zeros((len(values), len(centers)))
    for feature in range(values.shape[1]):
        size = np.abs(values[:, feature, None] - centers[None, :, feature])
        if metric == metrics.CHEBYSHEV:
            reduced = np.maximum(reduced, size)
        else:
            reduced += size if metric == metrics.MANHATTAN else size * size
    return reduced


def nearest(values, centers, metric=metrics.EUCLIDEAN):
    by_value = np.lexsort(centers.T[::-1])
    return by_value[reduced_matrix(values, centers[by_value], metric).argmin(axis=1)]


def exact_mean(values, weights):
    total = sum(map(Fraction, weights))
    products = (
        sum(Fraction(x) * Fraction(w) for x, w in zip(column, weights, strict=True)) for column in values.T
    )
    return np.array([float(product / total) for product in products])


def plain_lloyd(values, centers, rounds):
    """An empty cluster's centre moves to the row that is farthest from its own."""
    for _ in range(rounds):
        labels = nearest(values, centers)
        distinct = np.unique(values, axis=0)
        far = iter(distinct[np.argsort(-reduced_matrix(distinct, centers).min(axis=1), kind="stable")])
        members = [values[labels == cluster].astype(np.longdouble) for cluster in range(len(centers))]
        centers = np.array([rows.mean(axis=0) if len(rows) else next(far) for rows in members], float)
    return centers, nearest(values, centers)


def cut(points, count, seed=0):
    order = np.random.default_rng(seed).permutation(len(points.values))
    return [
        Points.of(points.values[rows], points.weights[rows], points.metric)
        for rows in np.array_split(order, count)
    ]


def squared_error(clustering):
    return np.square(clustering.columns["distance"]).sum()
