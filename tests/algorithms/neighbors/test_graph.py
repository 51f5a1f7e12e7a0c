"""The approximate neighbour graph, and the methods that can take their neighbours from it."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from dbclust import runtime
from dbclust.algorithms.dbscan.method import run as dbscan
from dbclust.algorithms.distances.metrics import MANHATTAN
from dbclust.algorithms.hdbscan.method import hdbscan
from dbclust.algorithms.neighbors.approximate import inverted_file
from dbclust.algorithms.neighbors.approximate.quantised import central_frame, quantise
from dbclust.algorithms.neighbors.graph import LEAST_ROWS, NearestByGraph, approximate_graph
from dbclust.algorithms.outliers.method import outlier_scores
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.segments import join_groups
from dbclust.algorithms.primitives.sorting import distinct_points

ASKED = np.arange(0, LEAST_ROWS, 25)


def topics(count=LEAST_ROWS + 1, width=49, clumps=20, spread=0.4, seed=0):
    """Like embeddings, clumps of few dimensions that lie askew among many."""
    rng = np.random.default_rng(seed)
    inner = rng.normal(size=(clumps, 12))[rng.integers(clumps, size=count)] + rng.normal(
        0, spread, (count, 12)
    )
    values = inner @ np.linalg.qr(rng.normal(size=(width, 12)))[0].T + rng.normal(
        0, spread / 10, (count, width)
    )
    return distinct_points(Points.of(values)).points


def recall(points, found):
    squares = cdist(points.values[ASKED], points.values, "sqeuclidean")
    assert np.allclose(found.reduced[ASKED], np.take_along_axis(squares, found.positions[ASKED], 1), 1e-12, 0)
    assert (np.diff(found.reduced) >= 0).all() and (np.diff(np.sort(found.positions)) > 0).all()
    return (found.reduced[ASKED] <= np.sort(squares)[:, [found.reduced.shape[1] - 1]] * (1 + 1e-12)).mean()


@pytest.mark.parametrize("width", [1, 16, 33])
def test_a_single_cell_gives_the_distances_between_the_quantised_points(width):
    values = np.random.default_rng(0).standard_cauchy((70, width))
    points = quantise(values, *central_frame(values))
    rounded = points.digits * points.scales[:, None].astype(float)
    origin, unit = central_frame(values)
    assert (
        np.square(rounded[:, :width] - (values - origin) / unit).sum(axis=1) <= 3 * points.rounding()
    ).all()
    found = inverted_file.InvertedFile(points).nearest(points, 70)
    expected = np.take_along_axis(cdist(rounded, rounded, "sqeuclidean"), found.rows.astype(int), 1)
    assert (np.sort(found.rows) == np.arange(70)).all()
    assert (
        abs(found.squares - expected) <= 1e-6 * (points.squares[:, None] + points.squares[found.rows])
    ).all()


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-100, 0), (1e100, 0), (1, 1e7)])
def test_nearly_all_neighbours_are_found_at_their_true_distances(scale, shift):
    points = topics()
    points = points._replace(values=points.values * scale + shift)
    assert approximate_graph(points, 1, 1) is not None
    assert recall(points, NearestByGraph(points).k_nearest(16)) > 0.98


def test_centres_that_need_an_index_of_their_own(monkeypatch):
    monkeypatch.setattr(inverted_file, "_CELL_SIZE", 16)
    monkeypatch.setattr(inverted_file, "_MOST_IN_ONE_CELL", 100)
    points = topics()
    assert recall(points, NearestByGraph(points).k_nearest(6)) > 0.9


def test_a_far_outlier_does_not_blur_the_rest():
    points = topics()
    points.values[-1] = 1e30
    assert recall(points, NearestByGraph(points).k_nearest(16)) > 0.98


def test_clumps_too_small_for_the_digits_and_other_metrics_are_searched_exactly():
    points = topics(width=16, spread=1e-5)
    assert approximate_graph(points, 15, 1) is None
    assert recall(points, NearestByGraph(points).k_nearest(16)) == 1
    assert approximate_graph(topics()._replace(metric=MANHATTAN), 15, 1) is None


def test_threads_and_other_groups_change_nothing():
    small, large = topics(300, seed=1), topics()
    with runtime.running(runtime.Job(threads=1)):
        alone = [NearestByGraph(points).k_nearest(8).positions for points in (small, large)]
    with runtime.running(runtime.Job(threads=4)):
        together = NearestByGraph(join_groups([small, large, small])).k_nearest(8).positions
    assert np.array_equal(together, np.vstack([alone[0], alone[1] + 300, alone[0] + 300 + len(large.values)]))


def test_pairs_within_a_radius_are_true_and_nearly_all():
    points, limit = topics(), 1.0
    rows, others, reduced = approximate_graph(points, 32, 1, limit).pairs()
    assert np.allclose(reduced, np.square(points.values[rows] - points.values[others]).sum(axis=1))
    true_pairs = (cdist(points.values[ASKED], points.values, "sqeuclidean") <= limit).sum() - len(ASKED)
    assert reduced.max() <= limit and np.isin(rows, ASKED).sum() >= 0.99 * true_pairs > 100


def test_dbscan_joins_clumps_that_fill_their_own_lists_and_not_through_a_border_row():
    points, rng = topics(), np.random.default_rng(0)
    places = np.repeat([0, 0.9, 1.8, 10, 10.5, 11.45, 12.4, 12.9], [50, 50, 50, 50, 1, 1, 1, 50])
    clumps = 20 + rng.normal(0, 0.002, (len(places), 49)) + np.outer(places, np.eye(49)[0])
    points = Points.of(np.vstack([clumps, points.values]))
    found, exact = (dbscan(points, 1.0, 5, search=search) for search in ("approximate", "exact"))
    assert len(set(found.labels[:150])) == 1 and len(set(found.labels[: len(places)])) == 3
    assert adjusted_rand_score(found.labels, exact.labels) > 0.99
    assert (found.columns["role"] >= exact.columns["role"]).all()  # a missed pair never makes a row core


@pytest.mark.parametrize("options", [{}, {"min_cluster_size": 30}])
@pytest.mark.parametrize(("clumps", "spread"), [(20, 0.4), (2, 0.05)])
def test_hdbscan_agrees_with_its_exact_self(clumps, spread, options):
    points = join_groups([topics(200, 16), topics(8_000, 16, clumps, spread)])
    points.weights[::50] = 0
    found, exact = (hdbscan(points, **options, search=search).labels for search in ("approximate", "exact"))
    assert np.array_equal(found[:200], exact[:200])
    members = 200 + np.flatnonzero(exact[200:] >= 0)
    assert len(set(found[200:])) == len(set(exact[200:])) > 1
    assert adjusted_rand_score(found[members], exact[members]) > 0.98


def test_outlier_scores_agree_with_their_exact_selves():
    points = topics(5_200, 16)
    points.weights[::50] = 0
    found, exact = (
        outlier_scores(points, method="distance", search=search).columns["outlier_score"]
        for search in ("approximate", "exact")
    )
    assert (found >= exact).all() and np.mean(found == exact) > 0.9
