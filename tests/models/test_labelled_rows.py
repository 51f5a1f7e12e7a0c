"""The model of the methods without centres."""

import duckdb
import numpy as np
import pytest

from dbclust.functions.registry import all_methods
from tests.helpers import blobs, call, distance_matrix, make_table
from tests.models.helpers import fit, make_rows, predict

XY = ["x0", "x1"]
CALLS = [
    ("hdbscan", {}),
    ("hdbscan", {"min_cluster_size": 8, "noise": "nearest"}),
    ("agnes", {"k": 5}),
    ("agnes", {"cut": 0.15}),
    ("diana", {"k": 5}),
    ("mst_clusters", {"k": "auto"}),
    ("optics", {"eps": 0.2}),
    ("optics", {"xi": 0.1}),
    ("density_peaks", {"k": 4}),
    ("leiden", {"k": 4}),
]


def test_every_method_that_makes_clusters_from_features_has_a_model():
    lacking = {name for name, method in all_methods().items() if method.makes_clusters and not method.model}
    assert lacking <= {"cluster_predict", "connected_components", "stops"}


@pytest.mark.parametrize(("method", "options"), CALLS)
def test_training_rows_get_their_labels(con, method, options):
    make_rows(con)
    grouped = {"partition_by": "g", "weight": "w", "scale": "standard", "missing": "impute"}
    for shared in ({"columns": XY}, {"columns": [*XY, "colour"], **grouped}):
        fit(con, method, **options, **shared)
        labels = call(con, method, **options, **shared)["cluster"]
        assert predict(con)["cluster"] == labels and len(set(labels)) > 2
    sizes = (
        "SELECT g, cluster, sum(w) FROM cluster_predict('t', 'm') GROUP BY ALL HAVING sum(w) > 0 ORDER BY ALL"
    )
    assert con.sql(sizes).fetchall() == con.sql("SELECT g, cluster, size FROM m WHERE size > 0").fetchall()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "haversine"])
def test_a_new_row_takes_the_nearest_rows_label_within_its_clusters_reach(con, metric):
    old, new = blobs(300), np.random.default_rng(1).uniform(-3, 3, (400, 2))
    make_table(con, old)
    options = {"min_cluster_size": 10, "metric": metric, "columns": XY}
    fit(con, "hdbscan", **options)
    labels = np.array(call(con, "hdbscan", **options)["cluster"])
    distances = distance_matrix(np.vstack([old, new]), metric)[:, :300]
    within = (distances[:300][labels == own][:, labels == own] for own in range(labels.max() + 1))
    reaches = np.array([*(np.sort(own)[:, 4].max() for own in within), 0])
    nearest, gaps = labels[distances[300:].argmin(axis=1)], distances[300:].min(axis=1)
    expected = np.where(gaps <= reaches[nearest], nearest, -1)
    make_table(con, new)
    found = predict(con)
    assert found["cluster"] == expected.tolist() and len(set(expected)) > 2
    assert [own is None for own in found["cluster_distance"]] == (expected == -1).tolist()
    assert [own for own in found["cluster_distance"] if own is not None] == pytest.approx(gaps[expected >= 0])
    scores = call(con, "outlier_scores", model="m")["outlier_score"]
    assert scores == pytest.approx(distances[300:, labels >= 0].min(axis=1))


@pytest.mark.parametrize(("method", "options"), CALLS)
def test_a_far_row_is_noise_where_the_method_can_leave_a_row_alone(con, method, options):
    make_table(con, blobs(300))
    fit(con, method, **options)
    [label] = predict(con, "SELECT 50 AS x0, 50 AS x1")["cluster"]
    assert (label == -1) == ("k" not in options and "noise" not in options)


def test_a_row_without_weight_draws_no_other(con):
    rows = "FROM (VALUES (0, 1), (1, 1), (10, 1), (11, 1), (3, 0)) v(x, w)"
    fit(con, "agnes", rows, cut=2.5, weight="w")
    assert predict(con, "FROM unnest([3, 4, 8]) v(x)")["cluster"] == [0, -1, 1]


def test_natural_breaks_part_midway(con):
    rows = "SELECT x, x % 2 AS y FROM unnest([1, 2, 3, 11, 12, 30, 31, 32, 33]) v(x)"
    fit(con, "ordered_clusters", rows, k=3, order_by="x", columns="x")
    assert predict(con, "FROM unnest([-9, 6.9, 7.1, 20, 22, 99]) v(x)")["cluster"] == [0, 0, 1, 1, 2, 2]
    with pytest.raises(duckdb.Error, match=r"Only natural breaks have a model: give columns := \['x'\]"):
        fit(con, "ordered_clusters", rows, k=3, order_by="x", columns="y")
