"""k-means on rows with many features: the search, and the steps that it shares with Lloyd's rounds."""

from unittest import mock

import numpy as np
import pytest

from dbclust import runtime
from dbclust.algorithms.centers import elkan, lloyd
from dbclust.algorithms.distances import metrics
from dbclust.algorithms.kmeans.method import fit_kmeans
from dbclust.algorithms.kmeans.partition import improve, partition_of, price_merges
from dbclust.algorithms.kmeans.wide_search import suits_wide_search
from dbclust.algorithms.neighbors import shortlists
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.segments import Centers, join_groups
from dbclust.runtime.jobs import Job
from tests.algorithms.center_definitions import SHAPES, blobs, plain_lloyd, reduced_matrix, unit


def planted(seed, rows=3000, width=48, k=60, apart=3.0):
    random = np.random.default_rng(seed)
    sizes = random.lognormal(size=k)
    labels = np.r_[np.arange(k), random.choice(k, rows - k, p=sizes / sizes.sum())]
    return apart * random.normal(size=(k, width))[labels] + random.normal(size=(rows, width)), labels


def error_of(points, labels):
    total = 0.0
    for cluster in np.unique(labels):
        values, weights = points.values[labels == cluster], points.weights[labels == cluster]
        center = np.average(values, axis=0, weights=weights)
        center /= np.linalg.norm(center) if points.metric == metrics.COSINE else 1
        total += weights @ np.square(values - center).sum(axis=1)
    return total


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("length", [1, 8])
def test_shortlists_hold_the_nearest_centres(shape, length, monkeypatch):
    monkeypatch.setattr(shortlists, "_CENTERS_A_PRODUCT", 50)
    values = SHAPES[shape](blobs(1100, 35))
    centers = values[::9].copy()
    lists, squares = shortlists.Ranker(values).nearest(centers, length), reduced_matrix(values, centers)
    np.testing.assert_allclose(lists.squares, np.sort(squares)[:, :length], rtol=1e-12)
    np.testing.assert_allclose(lists.squares, np.take_along_axis(squares, lists.centers, 1), rtol=1e-12)
    assert np.diff(np.sort(lists.centers)).all()


@pytest.mark.parametrize("metric", [metrics.EUCLIDEAN, metrics.COSINE])
def test_moves_and_merges_change_the_error_by_what_they_say(metric):
    random = np.random.default_rng(0)
    points = Points.of(unit(planted(0, 300, k=5)[0]), random.integers(1, 9, 300) / 4, metric)
    labels = random.integers(0, 12, 300)
    partition = partition_of(points, labels, points.values[:12])
    gain = improve(points, partition, np.tile(np.arange(12), (300, 1)))
    error = error_of(points, partition.labels)
    assert 0 < gain == pytest.approx(error_of(points, labels) - error)
    cost = np.empty(1)
    price_merges(metric, partition, np.array([3]), np.array([7]), cost)
    assert error + cost[0] == pytest.approx(
        error_of(points, np.where(partition.labels == 7, 3, partition.labels))
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("metric", [metrics.EUCLIDEAN, metrics.COSINE])
def test_planted_clusters_of_uneven_size_are_found(seed, metric):
    values, labels = planted(seed)
    points = Points.of(unit(values) if metric == metrics.COSINE else values, metric=metric)
    assert suits_wide_search(points, 60).all()
    assert error_of(points, fit_kmeans(points, 60).labels) <= 1.002 * error_of(points, labels)


@pytest.mark.parametrize("shape", SHAPES)
def test_centres_ignore_row_order_threads_other_groups_and_the_last_bits_of_products(shape):
    random = np.random.default_rng(1)
    values = SHAPES[shape](planted(1, 1500, apart=0.5)[0])
    expected = fit_kmeans(Points.of(values), 110).centers.values
    product = shortlists.lower_bounds

    def looser(left, right):
        bounds = product(left, right)
        return bounds - np.abs(bounds) * random.random(bounds.shape, np.float32) / 50

    groups = join_groups([Points.of(values[:200]), Points.of(random.permutation(values))])
    with runtime.running(Job(threads=1)), mock.patch.object(shortlists, "lower_bounds", looser):
        assert fit_kmeans(groups, 110).centers.group(1).tolist() == expected.tolist()


def test_nearly_as_many_centres_as_rows():
    fit = fit_kmeans(Points.of(planted(2, 500)[0]), 499)
    assert sorted(fit.weights) == [1] * 498 + [2]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("rows", "width", "k"), [(1300, 40, 170), (500, 131, 37)])
def test_the_rounds_for_large_tables_are_plain_lloyds(shape, rows, width, k, monkeypatch):
    """Those that compare only the moved centres, and Elkan's without a copy of the rows."""
    monkeypatch.setattr(elkan, "_FEW_SINGLES", 0)
    values = SHAPES[shape](blobs(rows, width))
    start = values[np.sort(np.unique(values, axis=0, return_index=True)[1])[:k]]
    fit = lloyd.lloyd(Points.of(values), Centers.of(start), 8, 0.0)
    assert fit.labels.tolist() == plain_lloyd(values, start, 8)[1].tolist()
