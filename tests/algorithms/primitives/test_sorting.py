"""Distinct rows and cluster numbers on tables large enough for hashing and for threads."""

import numpy as np
import pytest

from dbclust import runtime
from dbclust.algorithms.primitives.copies import merge_copies
from dbclust.algorithms.primitives.numbering import measure_clusters
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.sorting import distinct_points, value_order


@pytest.mark.parametrize("width", [1, 3])
def test_distinct_rows_of_a_table_of_copies(width):
    random = np.random.default_rng(width)
    points = Points.of(random.integers(-6, 7, (300_000, width)), random.integers(0, 3, 300_000))
    assert merge_copies(points)
    values, first_row, of_row = np.unique(points.values, axis=0, return_index=True, return_inverse=True)
    found = distinct_points(points)
    assert np.array_equal(found.points.values, values)
    assert np.array_equal(found.points.weights, np.bincount(of_row, points.weights))
    assert np.array_equal(found.first_row, first_row)
    assert np.array_equal(found.of_row, of_row)


@pytest.mark.parametrize("threads", [1, 3])
def test_each_clusters_weight_and_smallest_member(threads):
    random = np.random.default_rng(0)
    count, clusters = 800_000, 20_000
    labels = random.integers(-1, clusters, count).astype(np.int32)
    values, weights = random.integers(0, 5, (count, 2)) * 1.0, 2.0 * (random.random(count) < 0.1)
    bounds, starts = np.array([0, count // 2, count]), np.array([0, clusters, 2 * clusters])
    with runtime.running(runtime.Job(threads=threads)):
        sizes, smallest = measure_clusters(labels, values, weights, bounds, starts)
    rows = np.flatnonzero(labels >= 0)
    own = labels[rows] + clusters * (rows >= count // 2)
    order = np.lexsort((*values[rows].T[::-1], weights[rows] == 0, own))
    assert np.array_equal(sizes, np.bincount(own, weights[rows]))
    assert np.array_equal(smallest, rows[order][np.unique(own[order], return_index=True)[1]])


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("bounds", [[0, 200_000], [0, 5, 70_000, 200_000]])
def test_value_order_across_chunks(threads, bounds):
    values = np.random.default_rng(0).standard_t(1, (200_000, 2)).round(1)
    with runtime.running(runtime.Job(threads=threads)):
        order = value_order(values, np.array(bounds))
    assert np.array_equal(
        order, np.lexsort((*values.T[::-1], np.arange(len(bounds) - 1).repeat(np.diff(bounds))))
    )
