import duckdb
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from dbclust import runtime
from dbclust.algorithms.hdbscan.method import hdbscan
from dbclust.algorithms.peaks.method import CENTER, CORE, HALO, density_peaks
from dbclust.algorithms.peaks.radius import default_radii
from dbclust.algorithms.primitives.points import Points
from dbclust.runtime.errors import TooLargeError
from tests.algorithms.density_definitions import (
    awkward_points,
    check_groups_are_apart,
    check_weightless_rows_have_no_pull,
    in_groups,
    partition,
    true_matrix,
    use_small_blocks,
    wide_points,
)
from tests.helpers import blobs, call, distance_matrix, run_on


def densities(distances, weights, dc, kernel):
    terms = np.exp(-((distances / dc) ** 2)) if kernel == "gaussian" else 1.0 * (distances <= dc)
    np.fill_diagonal(terms, 0)
    return terms @ weights + (weights - 1)


def by_definition(distances, rho, dc, choose_centers):
    order = np.argsort(-rho, kind="stable")
    parents, delta = np.full(len(rho), -1), distances.max(axis=1)
    for rank, row in list(enumerate(order))[1:]:
        parents[row] = order[distances[row, order[:rank]].argmin()]
        delta[row] = distances[row, parents[row]]
    centers = choose_centers(order[np.lexsort((-delta[order], -(rho * delta)[order]))], delta)
    labels = np.full(len(rho), -1)
    for row in order:
        labels[row] = row if row in centers else labels[parents[row]]
    shared = np.where((distances <= dc) & (labels[:, None] != labels), (rho[:, None] + rho) / 2, 0)
    border = np.array([shared[labels == label].max() for label in labels])
    roles = np.where((rho < border) | (labels == -1), HALO, CORE)
    roles[centers] = CENTER
    return delta, labels, roles


@pytest.mark.parametrize("kernel", ["gaussian", "cutoff"])
@pytest.mark.parametrize("seed", range(60))
def test_it_equals_the_definition(seed, kernel):
    random = np.random.default_rng(seed)
    points = awkward_points(seed)
    distances = true_matrix(points)
    dc = np.quantile(distances[distances > 0], 0.04, method="lower") if distances.any() else 1.0
    dc *= 1 + 1e-7 * (points.metric >= 3)  # a sphere's ties are lost in rounding
    options = [{"k": 4}, {"min_rho": 3, "min_delta": 1.5 * dc}, {"min_delta": dc}, {}][random.integers(4)]
    found = density_peaks(points, dc=dc, kernel=kernel, **options)
    rho = found.columns["rho"]
    assert rho == pytest.approx(densities(distances, points.weights, dc, kernel), rel=1e-12, abs=1e-300)

    def choose_centers(leading, delta):
        if "min_delta" in options:
            return np.flatnonzero((rho > options.get("min_rho", -1)) & (delta > options["min_delta"]))
        if "k" in options:
            return leading[: options["k"]]
        parts = hdbscan(points, selection="leaf").labels
        peaks = [np.argmax(np.where(parts == part, rho, -1)) for part in set(parts) - {-1}]
        gamma = (rho * delta)[leading][1 : int(np.ceil(np.sqrt(len(rho)))) + 1]
        with np.errstate(all="ignore"):
            ratios = np.nan_to_num(gamma[:-1] / gamma[1:], nan=1, posinf=np.inf)
        stands_out = len(peaks) > 1 and ratios.max(initial=0) > 1.5
        others = leading[1 : ratios.argmax() + 2 if stands_out else 1]
        return np.union1d([*peaks, leading[0]], others[delta[others] > 2 * dc])

    delta, labels, roles = by_definition(distances, rho, dc, choose_centers)
    assert np.array_equal(found.columns["delta"], delta)
    assert partition(found.labels) == partition(labels)
    assert np.array_equal(found.columns["role"], roles)


@pytest.mark.parametrize("seed", range(9))
def test_products_give_what_the_tree_does(seed, monkeypatch):
    points = wide_points(seed)
    points.weights[::9] = seed % 2
    points = in_groups([points, wide_points(seed + 3)])
    options = {"k": 30, "kernel": ("gaussian", "cutoff")[seed // 6], "neighbor_share": 0.1}
    on_tree = density_peaks(points, **options)
    use_small_blocks(monkeypatch)
    monkeypatch.delattr("dbclust.algorithms.neighbors.nearest.ranked.highest_foreign")
    found = density_peaks(points, **options)
    assert np.array_equal(found.labels, on_tree.labels)
    assert all(np.array_equal(found.columns[name], column) for name, column in on_tree.columns.items())


@pytest.mark.parametrize("dc", [20_000, 600_000])
def test_haversine_density_is_measured_along_the_arc(con, dc):
    places = blobs(300, spread=0.3) * dc / 60_000 + [30, 100]
    found = run_on(con, "density_peaks", places, dc=dc, metric="haversine")
    expected = densities(distance_matrix(places, "haversine"), np.ones(300), dc, "gaussian")
    assert found["cluster_rho"] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("rows", "tolerance"), [(500, 0.002), (4000, 0.04)])
@pytest.mark.parametrize("share", [None, 0.1])
def test_the_default_dc_gives_the_share_of_neighbours(con, rows, tolerance, share):
    weights = 1 + np.arange(rows) % 3
    options = {"neighbor_share": share} if share else {}
    rho = run_on(con, "density_peaks", blobs(rows), weights, kernel="cutoff", **options)["cluster_rho"]
    assert np.average(rho, weights=weights) / (weights.sum() - 1) == pytest.approx(
        share or 0.02, rel=tolerance
    )


def test_the_default_dc_is_capped_on_a_large_table(con):
    found = run_on(con, "density_peaks", blobs(150_000, count=5, spread=0.02), kernel="cutoff")
    assert np.mean(found["cluster_rho"]) == pytest.approx(500, rel=0.06)
    assert set(found["cluster"]) == set(range(5))


def test_copies_alone_do_not_shrink_dc_to_nothing():
    assert default_radii(Points.of([[0], [1], [5]], [100, 100, 100]), None) == 1


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("spiral", {"k": 3}),
        ("aggregation", {"k": 7}),
        ("s1", {"k": 15}),
        ("flame", {"k": 2, "neighbor_share": 0.03}),
        ("spiral", {}),
        ("s1", {}),
    ],
)
def test_it_finds_the_published_groups(con, shared_data, name, options):
    found = call(con, "density_peaks", str(shared_data / f"{name}.parquet"), exclude="label", **options)
    assert found["cluster_role"].count("center") == len(set(found["label"]))
    assert adjusted_rand_score(found["label"], found["cluster"]) > 0.98


@pytest.mark.parametrize("options", [{}, {"k": 3, "kernel": "cutoff"}, {"min_delta": 0.5}])
def test_groups_are_apart_and_weightless_rows_have_no_pull(options):
    check_groups_are_apart(density_peaks, **options)
    check_weightless_rows_have_no_pull(density_peaks, **options)


def test_a_weightless_row_is_no_centre_however_dense(con):
    found = run_on(con, "density_peaks", [0, 1, 10, 11, 10.5], [5, 5, 1, 1, 0], k=2, dc=1, kernel="cutoff")
    assert found["cluster"] == [0, 0, 1, 1, 1]
    assert found["cluster_rho"] == [9, 9, 1, 1, 2]
    assert found["cluster_role"] == ["center", "core", "center", "core", "core"]


@pytest.mark.parametrize(
    ("values", "options", "labels"),
    [
        ([1, 1, 1, 9, 9], {"k": 3}, [0, 0, 0, 1, 1]),
        ([1, 1, 1, 5, 9], {"k": 3}, [0, 0, 0, 1, 2]),
        ([7, 7, 7], {}, [0, 0, 0]),
        ([5], {"k": 2}, [0]),
        ([0, 1, 2], {"min_rho": 100}, [-1, -1, -1]),
        ([1.7e9 + x for x in (0, 0.25, 10, 10.25, 20, 20.25)], {"k": 3}, [0, 0, 1, 1, 2, 2]),
        ([0, 1, np.nan, 10, 11], {"k": 2}, [0, 0, None, 1, 1]),
    ],
)
def test_small_cases(con, values, options, labels):
    assert run_on(con, "density_peaks", values, **options)["cluster"] == labels


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 2, "min_rho": 1}, "two ways to choose the centres"),
        ({"k": 2, "min_delta": 1}, "two ways to choose the centres"),
        ({"dc": 1, "neighbor_share": 0.1}, "two ways to set the radius"),
        ({"neighbor_share": 2}, "neighbor_share must be a finite number above 0 and below 1"),
        ({"kernel": "box"}, "'gaussian' or 'cutoff'"),
    ],
)
def test_options_that_do_not_fit_are_refused(con, options, message):
    with pytest.raises(duckdb.Error, match=message):
        run_on(con, "density_peaks", [0, 1], **options)


def test_work_past_the_budget_is_refused():
    with runtime.running(runtime.Job(memory_budget=10_000)), pytest.raises(TooLargeError, match="use dbscan"):
        density_peaks(Points.of(blobs(1000)))
