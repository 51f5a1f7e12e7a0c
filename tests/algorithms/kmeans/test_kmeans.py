import csv

import duckdb
import numpy as np
import pytest

from dbclust.algorithms.centers.nearest import label_rows
from dbclust.algorithms.distances import metrics
from dbclust.algorithms.kmeans.method import fit_kmeans, kmeans
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.segments import Centers
from tests.algorithms.center_definitions import blobs, features_of, plain_lloyd, squared_error, unit
from tests.helpers import call, make_table, run_on, same_partition

INITS = ("k-means++", "random", "random_partition")


def test_the_defaults_come_within_a_percent_of_the_best_known_error(shared_data):
    with open(shared_data / "params.csv") as file:
        sets = list(csv.DictReader(file))
    for known in sets:
        points = Points.of(features_of(shared_data / f"{known['name']}.parquet"))
        best = min(float(known["kmeans_best_sse"]), float(known["sse_from_label_centroids"]))
        for seed in range(3):
            assert squared_error(kmeans(points, int(known["k"]), seed=seed)) < 1.01 * best, known["name"]


@pytest.mark.parametrize("seed", range(4))
def test_the_defaults_find_many_groups_of_uneven_size(seed):
    random = np.random.default_rng(seed)
    centers = random.uniform(0, 100, (60, 3))
    values = centers[random.choice(60, 30_000, p=random.dirichlet(np.ones(60)))] + random.normal(
        size=(30_000, 3)
    )
    from_truth = kmeans(Points.of(values), 60, centers[None])
    assert squared_error(kmeans(Points.of(values), 60)) < 1.01 * squared_error(from_truth)


def test_given_centres_run_plain_lloyd_through_sql(con):
    values = blobs(150_000, 2)
    found = run_on(con, "kmeans", values, k=5, init=values[:5].tolist(), max_iter=3, tol=0)
    centers, labels = plain_lloyd(values, values[:5], 3)
    assert same_partition(found["cluster"], labels)
    np.testing.assert_allclose(
        found["cluster_distance"], np.linalg.norm(values - centers[labels], axis=1), atol=1e-9
    )


@pytest.mark.parametrize("init", INITS)
def test_with_no_tolerance_the_centres_are_their_rows_means(init):
    values = blobs(500, 3)
    fit = fit_kmeans(Points.of(values), 9, init, tol=0.0)
    means = [values[fit.labels == cluster].mean(axis=0) for cluster in range(9)]
    np.testing.assert_allclose(fit.centers.values, means)
    assert (
        label_rows(Points.of(values), Centers.of(fit.centers.values[::-1])).labels.tolist()
        == (8 - fit.labels).tolist()
    )


@pytest.mark.parametrize("init", INITS[1:])
def test_more_starts_keep_the_best(init):
    points = Points.of(blobs(600, 2, count=12))
    errors = [squared_error(kmeans(points, 12, init, n_init)) for n_init in (1, 4, 30)]
    assert errors[0] >= errors[1] >= errors[2] < errors[0]


def test_centres_lie_on_the_sphere():
    values = unit(blobs(400, 4) - 15)
    fit = fit_kmeans(Points.of(values, metric=metrics.COSINE), 5, tol=0.0)
    means = np.array([values[fit.labels == cluster].mean(axis=0) for cluster in range(5)])
    np.testing.assert_allclose(fit.centers.values, unit(means))


def test_a_cluster_across_the_date_line_is_centred_on_it(con):
    found = run_on(con, "kmeans", [[0, 179], [0, -179], [0, 0]], k=2, metric="haversine")
    assert found["cluster"] == [0, 0, 1]
    assert found["cluster_distance"] == pytest.approx([111_195.08, 111_195.08, 0])


def test_an_empty_cluster_is_refilled(con):
    for max_iter in (1, 300):
        assert set(
            run_on(con, "kmeans", [0, 1, 10, 11], k=3, init=[0, 1, 1000], max_iter=max_iter)["cluster"]
        ) == {0, 1, 2}


def test_given_centres_beyond_the_distinct_rows_are_dropped(con):
    found = run_on(con, "kmeans", [0.1, 0.1, 0.1, 9], k=5, init=[50, 40, 30, 20, 10])
    assert (found["cluster"], found["cluster_distance"]) == ([0, 0, 0, 1], [0, 0, 0, 0])


def test_given_centres_are_in_the_users_units(con):
    values = [[0, 0], [0, 1000], [1, 0], [1, 1000]]
    assert run_on(con, "kmeans", values, k=2, init=[[0, 500], [1, 500]], scale="standard")["cluster"] == [
        0,
        0,
        1,
        1,
    ]
    assert run_on(con, "kmeans", values, k=2, init=[[0.5, 0], [0.5, 1000]], scale="standard")["cluster"] == [
        0,
        1,
        0,
        1,
    ]


def test_a_key_is_no_feature(con):
    con.execute("CREATE TABLE t AS FROM (VALUES (100, 0), (200, 10), (300, 0), (400, 10)) v(id, x)")
    assert call(con, "kmeans", k=2)["cluster"] == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be a whole number from 1"),
        ({"k": 2.5}, "k must be a whole number from 1"),
        ({"k": 2, "init": "kmeans++"}, "init must be 'k-means\\+\\+'"),
        ({"k": 2, "init": [[0, 0], [1]]}, "centres of equal length"),
        ({"k": 2, "init": [[0, 0], [1, None]]}, "centres of equal length"),
        ({"k": 2, "init": [[0, 0, 0], [1, 1, 1]]}, "3 values, but there are 2 features"),
        ({"k": 3, "init": [[0, 0], [1, 1]]}, "init lists 2 centres, but k is 3"),
        ({"k": 2, "metric": "manhattan"}, "'euclidean', 'cosine' or 'haversine'"),
    ],
)
def test_bad_options_are_named(con, options, message):
    make_table(con, blobs(10, 2))
    with pytest.raises(duckdb.Error, match=message):
        call(con, "kmeans", **options)
