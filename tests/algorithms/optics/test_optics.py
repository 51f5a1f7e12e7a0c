import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.cluster import cluster_optics_xi
from sklearn.metrics import adjusted_rand_score

from dbclust import runtime
from dbclust.algorithms.neighbors.search import nearest_search
from dbclust.algorithms.optics.method import optics
from dbclust.algorithms.optics.pair_count import estimate_pairs
from dbclust.algorithms.optics.reachability import cluster_ordering
from dbclust.algorithms.primitives.points import Points
from dbclust.runtime.errors import TooLargeError
from tests.algorithms.density_definitions import (
    awkward_points,
    check_groups_are_apart,
    check_weightless_rows_have_no_pull,
    core_distances,
    partition,
    true_matrix,
)
from tests.helpers import METRICS, blobs, call, distance_matrix, run_on


def undefined_as_infinite(column):
    return np.nan_to_num(np.array(column, float), nan=np.inf)


def replay(distances, weights, eps, min_pts, places, reachability, core):
    """Each step must take a least reachable row, and report its reachability."""
    expected_core = core_distances(distances, weights, min_pts)
    expected_core[expected_core > eps] = np.inf
    assert np.array_equal(undefined_as_infinite(core), expected_core)
    assert sorted(places) == list(range(len(distances)))
    reported = undefined_as_infinite(reachability)
    reach, waiting = np.full(len(distances), np.inf), np.ones(len(distances), bool)
    for row in np.argsort(places):
        assert reported[row] == reach[row] == reach[waiting].min()
        waiting[row] = False
        offered = np.where(distances[row] <= eps, np.maximum(distances[row], expected_core[row]), np.inf)
        reach = np.minimum(reach, offered)


@pytest.mark.parametrize("seed", range(120))
def test_each_step_takes_a_least_reachable_row(seed):
    random = np.random.default_rng(seed)
    points = awkward_points(seed)
    if seed % 8 == 4:
        copies = random.permutation(np.repeat(np.arange(len(points.values)), points.weights.astype(int)))
        points = Points.of(points.values[copies], metric=points.metric)
    distances = true_matrix(points)
    min_pts, eps = int(random.choice([1, 2, 3, 5, 12, 70])), None
    if random.random() < 0.6 and distances.any():
        eps = np.quantile(distances[distances > 0], random.choice([0.02, 0.1, 0.5]), method="lower")
        eps *= 1 + 1e-7 * (points.metric >= 3)  # a sphere's ties are lost in rounding
    found = optics(points, eps, min_pts, xi=0.05).columns
    replay(distances, points.weights, eps or np.inf, min_pts, *found.values())


@pytest.mark.parametrize(
    ("name", "eps", "min_pts"),
    [
        ("aggregation", 1.2012, 5),
        ("spiral", 1.87, 5),
        ("flame", 1.1011, 5),
        ("s1", 23000.0, 10),
        ("lsun", 0.295, 5),
        ("hepta", 0.745, 5),
        ("atom", 12.0, 5),
        ("chameleon_t4_8k", 8.35, 10),
        ("iris", 0.616, 5),
        ("wine", 38.1, 5),
        *((name, None, 5) for name in ("lsun", "hepta", "atom", "wine")),
    ],
)
def test_core_distances_equal_rs(con, shared_data, name, eps, min_pts):
    options = {"exclude": "label", "scale": "none", "min_pts": min_pts} | ({"eps": eps} if eps else {})
    found = call(con, "optics", str(shared_data / f"{name}.parquet"), **options)
    expected = pq.read_table(shared_data / "expected" / f"optics_{name}{'' if eps else '_inf'}.parquet")
    core = found["cluster_core_distance"]
    assert undefined_as_infinite(core) == pytest.approx(
        expected.sort_by("id").column(2).to_numpy(), rel=1e-12
    )
    if len(core) < 1000:
        distances = distance_matrix(np.column_stack([found[x] for x in found if x.startswith("x")]))
        columns = found["cluster_order"], found["cluster_reachability"], core
        replay(distances, np.ones(len(core)), eps or np.inf, min_pts, *columns)


@pytest.mark.parametrize("metric", METRICS)
def test_a_cut_gives_dbscans_labels(con, metric):
    values, weights = blobs(600).round(1), np.arange(600) % 3
    cut = {"cosine": 1e-4, "haversine": 12_000}.get(metric, 0.125)
    shared = {"min_pts": 12, "metric": metric}
    expected = run_on(con, "dbscan", values, weights, eps=cut, **shared)
    assert set(expected["cluster_role"]) == {"core", "border", "noise"}
    for options in ({"eps": cut}, {"cut": cut}, {"eps": 3 * cut, "cut": cut}):
        assert run_on(con, "optics", values, weights, **options, **shared)["cluster"] == expected["cluster"]


def test_a_cut_drops_clusters_under_min_cluster_size(con):
    found = run_on(con, "optics", [0, 1, 10, 11, 12, 50], eps=1, min_pts=2, min_cluster_size=3)
    assert found["cluster"] == [-1, -1, 0, 0, 0, -1]


@pytest.mark.parametrize("seed", range(60))
def test_steep_clusters_equal_scikit_learns_on_the_same_plot(seed):
    random = np.random.default_rng(seed)
    points = awkward_points(seed, most=600, weighted=False)
    points = Points.of(points.values)
    min_pts, min_size = (
        int(min(len(points.values), random.choice(sizes))) for sizes in ([2, 5, 9], [2, 5, 30])
    )
    if min_pts < 2:
        assert optics(points).labels.tolist() == [-1]
        return
    xi = random.choice([0.01, 0.05, 0.21])
    plot = cluster_ordering(points, min_pts, np.inf)
    expected, _ = cluster_optics_xi(
        reachability=np.sqrt(plot.reachability),
        predecessor=plot.predecessors,
        ordering=plot.order,
        min_samples=min_pts,
        min_cluster_size=min_size,
        xi=xi,
    )
    assert partition(optics(points, None, min_pts, xi=xi, min_cluster_size=min_size).labels) == partition(
        expected
    )


def test_steep_clusters_are_the_published_groups(con, shared_data):
    source = str(shared_data / "hepta.parquet")
    found = call(con, "optics", source, exclude="label", min_cluster_size=20, xi=0.05)
    assert adjusted_rand_score(found["label"], found["cluster"]) > 0.96


@pytest.mark.parametrize(
    "options", [{}, {"eps": 0.2}, {"eps": 0.2, "xi": 0.1}, {"eps": 0.1, "min_cluster_size": 9}]
)
def test_groups_are_apart_and_weightless_rows_have_no_pull(options):
    check_groups_are_apart(optics, **options)
    check_weightless_rows_have_no_pull(optics, **options)


def test_a_weightless_row_is_reached_but_is_no_bridge(con):
    found = run_on(con, "optics", [0, 1, 2, 3.5, 5, 6, 7, 0.5], [1, 1, 1, 0, 1, 1, 1, 0], min_pts=2, xi=0.05)
    assert found["cluster_order"] == [0, 2, 3, 4, 5, 6, 7, 1]
    assert found["cluster_reachability"] == [None, 1, 1, 1.5, 3, 1, 1, 1]
    assert found["cluster_core_distance"] == [1, 1, 1, None, 1, 1, 1, None]
    assert found["cluster"] == [0, 0, 0, -1, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("values", "options", "labels"),
    [
        ([0, 1, 2, 50, 51, 52], {"eps": 5, "min_pts": 3}, [0, 0, 0, 1, 1, 1]),
        ([0, 1, 2, 50, 51, 52], {"eps": 5, "min_pts": 3, "xi": 0.05}, [0, 0, 0, 1, 1, 1]),
        ([0, 2, 4], {"eps": 2, "min_pts": 2}, [0, 0, 0]),
        ([0, 1, 2, 10], {"eps": 1, "min_pts": 3}, [0, 0, 0, -1]),
        ([7, 7, 7], {"eps": 1, "min_pts": 3}, [0, 0, 0]),
        ([7, 7, 7], {"min_pts": 3}, [0, 0, 0]),
        ([0, 1], {"min_pts": 3}, [-1, -1]),
        ([1.7e9, 1.7e9 + 1, 1.7e9 + 6], {"eps": 2, "min_pts": 1}, [0, 0, 1]),
        ([0, 1, np.nan, np.inf], {"eps": 1, "min_pts": 2}, [0, 0, None, None]),
    ],
)
def test_small_cases(con, values, options, labels):
    assert run_on(con, "optics", values, **options)["cluster"] == labels


def test_a_radius_that_holds_every_row_fits_in_linear_memory(con):
    con.execute("SET memory_limit = '400MB'").fetchall()
    found = run_on(con, "optics", np.random.default_rng(0).random((200_000, 2)), eps=2)
    assert set(found["cluster"]) == {0}
    assert sorted(found["cluster_order"]) == list(range(200_000))
    assert found["cluster_reachability"].count(None) == 1


def test_a_min_pts_past_the_row_count_lists_no_pairs():
    with runtime.running(runtime.Job(memory_budget=10**8)):
        found = optics(Points.of(blobs(100_000)), min_pts=10**6)
    assert set(found.labels) == {-1}
    assert np.isnan(found.columns["reachability"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cut": 1, "xi": 0.1}, "two ways to extract clusters"),
        ({"eps": 1, "cut": 2}, "cut must be at most eps"),
        ({"xi": 1}, "xi must be a finite number above 0 and below 1"),
    ],
)
def test_options_that_do_not_fit_are_refused(con, options, message):
    with pytest.raises(duckdb.Error, match=message):
        run_on(con, "optics", [0, 1], **options)


@pytest.mark.parametrize("min_pts", [50, 500])
def test_work_past_the_budget_is_refused(min_pts):
    with (
        runtime.running(runtime.Job(memory_budget=10**6)),
        pytest.raises(TooLargeError, match="lower min_pts"),
    ):
        optics(Points.of(blobs(1000)), min_pts=min_pts)


def test_too_many_pairs_are_refused_before_the_search(monkeypatch):
    monkeypatch.delattr("dbclust.algorithms.optics.reachability.neighborhoods")
    with (
        runtime.running(runtime.Job(memory_budget=8 * 10**9)),
        pytest.raises(TooLargeError, match=r"min_pts := 5000 needs about 4\d.* GB.*lower min_pts"),
    ):
        optics(Points.of(blobs(200_000)), min_pts=5000)


@pytest.mark.parametrize("limit", [np.inf, 0.01])
@pytest.mark.parametrize("shape", ["plain", "uneven weights", "one heavy row", "light groups"])
def test_the_estimate_of_the_pairs_is_close_and_errs_low(shape, limit):
    weights = {"uneven weights": np.resize([1, 1, 1, 9], 6000), "one heavy row": np.r_[500, np.ones(5999)]}
    points = Points.of(blobs(6000), weights.get(shape))
    if shape == "light groups":
        points = points._replace(bounds=np.r_[0:3000:199, 6000])
    search = nearest_search(points)
    pairs = search.count_inside(search.core_distances(200, limit), limit).sum()
    assert 0.6 * pairs < estimate_pairs(points, 200, limit) < 1.05 * pairs
