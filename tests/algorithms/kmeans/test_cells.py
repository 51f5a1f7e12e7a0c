"""The cells on which k-means searches for its start."""

import numpy as np
import pytest

from dbclust.algorithms.kmeans import method
from dbclust.algorithms.kmeans.cells import cell_means
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.segments import join_groups
from dbclust.algorithms.primitives.sorting import distinct_points
from tests.algorithms.center_definitions import SHAPES, blobs


def halved_by_definition(values, weights, count):
    def mean(rows):
        return np.average(values[rows], axis=0, weights=weights[rows])

    def squares(rows):
        return weights[rows] @ np.square(values[rows] - mean(rows)) * (len(rows) > 1)

    cells = [np.arange(len(values))]
    while len(cells) < count:
        cells.sort(key=lambda rows: -squares(rows).sum())
        for place in range(min(-(-len(cells) // 2), count - len(cells))):
            rows, side = cells[place], squares(cells[place]).argmax()
            is_low = values[rows, side] < mean(rows)[side]
            cells[place] = rows[is_low]
            cells.append(rows[~is_low])
    return distinct_points(Points.of([*map(mean, cells)], [weights[rows].sum() for rows in cells])).points


@pytest.mark.parametrize("width", [1, 5])
def test_cells_are_those_of_the_definition(width):
    random = np.random.default_rng(width)
    points = distinct_points(Points.of(random.normal(size=(900, width)), random.integers(1, 5, 900))).points
    found, wanted = cell_means(points, 50), halved_by_definition(points.values, points.weights, 50)
    np.testing.assert_allclose(found.values, wanted.values, atol=1e-12)
    assert np.array_equal(found.weights, wanted.weights)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_search_on_cells_is_about_as_good_as_one_on_rows(shape, monkeypatch):
    points = Points.of(SHAPES[shape](blobs(5000, 3)))

    def error():
        fit = method.fit_kmeans(points, 7)
        return np.square(points.values - fit.centers.values[fit.labels]).sum()

    on_cells = error()
    monkeypatch.setattr(method, "_MOST_WIDTH_FOR_CELLS", 0)
    assert on_cells <= 1.02 * error()


def test_remote_rows_get_centres_of_their_own():
    values = np.r_[blobs(6000, 4), 1e4 * np.eye(4), -1e7 * np.eye(4)]
    labels = method.fit_kmeans(Points.of(values), 12).labels
    assert (np.bincount(labels)[labels[-8:]] == 1).all()


def test_a_group_is_clustered_as_it_is_alone():
    groups = [Points.of(blobs(rows, 2)) for rows in (300, 2500, 4, 4000)]
    together = method.fit_kmeans(join_groups(groups), 5).labels
    assert np.array_equal(together, np.concatenate([method.fit_kmeans(own, 5).labels for own in groups]))
