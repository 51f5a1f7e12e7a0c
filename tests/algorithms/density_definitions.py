"""Plain distances and awkward inputs for the tests of the density methods."""

import numpy as np

from dbclust.algorithms.distances import metrics
from dbclust.algorithms.neighbors import products, search
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.sorting import distinct_points
from tests.helpers import blobs


def reduced_matrix(points):
    reduced = np.zeros((len(points.values),) * 2)
    for column in points.values.T:
        gaps = np.abs(column[:, None] - column)
        if points.metric == metrics.CHEBYSHEV:
            reduced = np.maximum(reduced, gaps)
        else:
            reduced += gaps if points.metric == metrics.MANHATTAN else gaps * gaps
    return reduced


def true_matrix(points):
    reduced = reduced_matrix(points)
    return metrics.true_distances(points.metric, reduced.ravel()).reshape(reduced.shape)


def core_distances(distances, weights, min_pts):
    order = np.argsort(distances, axis=1)
    enough = np.cumsum(weights[order], axis=1) >= min_pts
    return np.where(enough, np.take_along_axis(distances, order, axis=1), np.inf).min(axis=1)


def awkward_points(seed, most=300, weighted=True):
    """Distinct points: blobs, a lattice full of ties or heavy tails, under any metric."""
    random = np.random.default_rng(seed)
    metric = seed % 5
    count = random.integers(1, most if seed % 7 else 8)
    width = 3 if metric == metrics.HAVERSINE else random.choice([1, 2, 2, 3, 8, 40])
    values = [
        random.normal(size=(count, width)) + 8 * random.integers(0, 3, (count, 1)),
        random.integers(1, 14, (count, width)).astype(float),
        random.standard_cauchy((count, width)),
    ][seed % 3]
    if metric >= metrics.COSINE:
        values /= np.linalg.norm(values, axis=1, keepdims=True)
    weights = random.integers(1, 5, count) if weighted and seed % 4 == 0 else None
    return distinct_points(Points.of(values, weights, metric)).points


def wide_points(seed):
    """Distinct points of 48 features: blobs far from zero, bits full of ties, or very heavy tails."""
    random = np.random.default_rng(seed)
    centers = random.integers(0, 2, (8, 48))[random.integers(0, 8, 300)]
    values = [
        centers + 0.1 * random.normal(size=centers.shape) + 1e9,
        centers ^ (random.random(centers.shape) < 0.05),
        random.standard_cauchy(centers.shape) ** 5,
    ][seed % 3]
    return distinct_points(Points.of(values)).points


def use_small_blocks(monkeypatch):
    """Send even a few wide points to the matrix products."""
    monkeypatch.setattr(search, "_NEAREST_PRODUCTS_LEAST_ROWS", 1)
    monkeypatch.setattr(products, "_BLOCK", 40)
    monkeypatch.setattr(products, "_ROWS_A_PIVOT", 30)


def in_groups(groups):
    bounds = np.cumsum([0] + [len(group.values) for group in groups])
    values, weights = (np.concatenate([group[field] for group in groups]) for field in (0, 1))
    return Points(values, weights, groups[0].metric, bounds)


def partition(labels):
    """Labels numbered by first appearance, with noise left as it is."""
    numbers = {-1: -1}
    return [numbers.setdefault(label, len(numbers) - 1) for label in np.asarray(labels).tolist()]


def check_groups_are_apart(method, **options):
    """One call on all groups gives what a call on each does. A tiny weight sends them all another way."""
    groups = [Points.of(blobs(rows, seed=rows).round(2)) for rows in (300, 1, 3, 120, 40)]
    groups[3].weights[:30], groups[3].weights[30] = 0, 1 / 64
    groups = [distinct_points(group).points for group in groups]
    points = in_groups(groups)
    together = method(points, **options)
    for group, start, stop in zip(groups, points.bounds, points.bounds[1:], strict=False):
        alone = method(group, **options)
        assert together.labels[start:stop].max() < stop - start
        assert partition(together.labels[start:stop]) == partition(alone.labels)
        for name, column in alone.columns.items():
            assert np.array_equal(together.columns[name][start:stop], column, equal_nan=True)


def check_weightless_rows_have_no_pull(method, **options):
    points = distinct_points(Points.of(blobs(900), np.arange(900) % 3)).points
    kept = points.weights > 0
    found = method(points, **options)
    without = method(Points.of(points.values[kept], points.weights[kept]), **options)
    assert partition(found.labels[kept]) == partition(without.labels)
    assert {-1} < {-1, *found.labels[~kept]} <= {-1, *found.labels[kept]}
    for name in without.columns.keys() - {"order"}:
        assert np.array_equal(found.columns[name][kept], without.columns[name], equal_nan=True)
