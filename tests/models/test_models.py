"""What a model holds, and what it predicts."""

import duckdb
import numpy as np
import pytest

import dbclust
from dbclust.functions.registry import all_methods
from tests.helpers import METRICS, blobs, call, distance_matrix, make_table
from tests.models.helpers import (
    CENTER_METHODS,
    METHODS,
    assert_predicts_the_fit,
    fit,
    make_rows,
    own_options,
    predict,
)

XY = ["x0", "x1"]


@pytest.fixture
def con(con):
    make_rows(con)
    return con


def rows(con, sql):
    return con.sql(sql).fetchall()


@pytest.mark.parametrize(
    ("method", "metric"), [(name, metric.name) for name in METHODS for metric in all_methods()[name].metrics]
)
def test_training_rows_get_their_labels(con, method, metric):
    options = {"columns": XY, "metric": metric, **own_options(method, metric)}
    assert_predicts_the_fit(con, method, **options)
    scale = "none" if metric == "haversine" else "standard"
    assert_predicts_the_fit(con, method, partition_by="g", weight="w", scale=scale, **options)


@pytest.mark.parametrize("scale", ["minmax", "robust"])
@pytest.mark.parametrize("method", METHODS)
def test_scaling_and_encoding_are_in_the_model(con, method, scale):
    source = (
        "SELECT colour, [x0, x1] AS e, x0 > 0 AS flag, DATE '2020-01-01' + id::INT % 2 AS day, 7 AS c FROM t"
    )
    options = own_options(method) | ({"eps": 0.5} if method == "dbscan" else {})
    assert_predicts_the_fit(
        con, method, source, columns=["colour", "e", "flag", "day", "c"], scale=scale, **options
    )


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("kmeans", {"k": 3, "init": [[0, 0], [1, 1], [9, 9]], "max_iter": 1}),
        ("isodata", {"k": 3, "init": [[0, 0], [1, 1]], "partition_by": "g"}),
        ("birch", {"threshold": 0.05}),
        ("dbscan", {"eps": "auto", "partition_by": "g"}),
        ("dbscan", {"eps": 0.3, "min_pts": 3, "time": "id", "max_gap": 20}),
        ("dbscan", {"eps": 2, "min_pts": 1, "time": "w", "max_gap": 0}),
    ],
)
def test_methods_take_their_own_options(con, method, options):
    assert_predicts_the_fit(con, method, columns=XY, **options)


@pytest.mark.parametrize(("method", "options"), [("kmeans", {"k": 20}), ("dbscan", {"eps": 1.55})])
def test_embeddings(con, method, options):
    features = make_table(con, blobs(2500, 64))
    assert_predicts_the_fit(con, method, f"SELECT [{', '.join(features)}]::FLOAT[64] AS e FROM t", **options)


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_points(con, metric):
    source = "SELECT ('POINT (' || x0 * 60 || ' ' || x1 || ')')::GEOMETRY AS p FROM t WHERE isfinite(x0)"
    assert_predicts_the_fit(con, "kmeans", source, k=4, metric=metric)


def test_stops_in_time(con):
    con.execute("""
        CREATE OR REPLACE TABLE t AS SELECT 0.0 AS x, TIMESTAMP '2024-01-01' + to_minutes(m) AS ts
        FROM unnest([0, 1, 2, 60, 61]) AS minutes(m);
        CREATE OR REPLACE TABLE m AS
        FROM cluster_model('t', 'dbscan', eps := 1, min_pts := 2, "time" := 'ts', max_gap := INTERVAL 5 MINUTE)
    """)
    new = (
        "SELECT 0.5 AS x, TIMESTAMP '2024-01-01' + to_minutes(m) AS ts FROM unnest([7, 8, 55, NULL]) AS v(m)"
    )
    assert predict(con, new)["cluster"] == [0, -1, 1, None]
    with pytest.raises(duckdb.Error, match="needs 'ts' for the times"):
        predict(con, "SELECT x FROM t")
    with pytest.raises(duckdb.Error, match="fitted on a date or time"):
        predict(con, "SELECT x, 5 AS ts FROM t")


@pytest.mark.parametrize("metric", METRICS)
def test_new_rows_go_to_the_nearest_medoid(con, metric):
    old, new = blobs(300), np.random.default_rng(1).uniform(-3, 3, (200, 2))
    make_table(con, old)
    fit(con, "kmedoids", k=40, metric=metric, columns=XY)
    medoids = rows(con, "SELECT center.* FROM m ORDER BY cluster")
    assert set(medoids) <= set(map(tuple, old))
    distances = distance_matrix(np.vstack([new, medoids]), metric)[:200, 200:]
    make_table(con, new)
    found = predict(con)
    assert found["cluster"] == distances.argmin(axis=1).tolist()
    assert found["cluster_distance"] == pytest.approx(distances.min(axis=1), rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("width", [2, 6, 50, 128])
def test_new_rows_join_the_nearest_core_row_or_are_noise(con, width):
    values, eps = blobs(900, width), {2: 0.06, 6: 0.3, 50: 1.3, 128: 2.12}[width]
    make_table(con, values[:600])
    fit(con, "dbscan", eps=eps)
    fitted = call(con, "dbscan", eps=eps)
    core = np.flatnonzero(np.array(fitted["cluster_role"]) == "core")
    distances = distance_matrix(values)[600:, core]
    near = distances.min(axis=1) <= eps
    make_table(con, values[600:])
    found = predict(con)
    assert 0 < near.mean() < 1
    assert (
        found["cluster"]
        == np.where(near, np.array(fitted["cluster"])[core[distances.argmin(1)]], -1).tolist()
    )
    assert np.array(found["cluster_distance"], float) == pytest.approx(
        np.where(near, distances.min(axis=1), np.nan), nan_ok=True
    )


def test_exactly_eps_is_near_enough(con):
    make_table(con, [0, 2, 4])
    fit(con, "dbscan", eps=2, min_pts=2)
    make_table(con, [6, np.nextafter(6, 7), 1e300, np.inf])
    assert predict(con)["cluster"] == [0, -1, -1, None]


def test_the_table_reads_in_the_users_units(con):
    source = (
        "FROM (VALUES (20, 1000, 'a'), (22, 3000, 'a'), (24, 2000, 'a'), (70, 9000, 'b')) v(age, pay, plan)"
    )
    fit(con, "kmeans", source, k=2, columns=["age", "pay", "plan"], scale="standard")
    assert rows(
        con, "SELECT cluster, size, round(center.age, 9), round(center.pay, 9), center.plan FROM m"
    ) == [
        (0, 3, 22, 2000, "a"),
        (1, 1, 70, 9000, "b"),
    ]
    assert rows(con, "SELECT DISTINCT method, format_version FROM m") == [("kmeans", 2)]


def test_a_dbscan_model_counts_its_noise(con):
    fit(
        con,
        "dbscan",
        "FROM (VALUES (1, 0), (1, 1), (1, 50), (2, 7)) v(g, x)",
        eps=1,
        min_pts=2,
        partition_by="g",
    )
    assert rows(con, "SELECT g, cluster, size, center.x FROM m") == [
        (1, -1, 1, None),
        (1, 0, 2, 0.5),
        (2, -1, 1, None),
    ]
    assert predict(con, "SELECT 7 AS x, unnest([1, 2, 3]) AS g")["cluster"] == [-1, -1, None]


@pytest.mark.parametrize("method", METHODS)
def test_the_same_rows_give_the_same_model(con, method):
    options = {"columns": XY, "partition_by": "g", "weight": "w", "scale": "standard", **own_options(method)}
    fit(con, method, **options)
    fit(con, method, "FROM t ORDER BY hash(id)", name="again", **options)
    assert rows(con, "FROM m") == rows(con, "FROM again")
    sizes = call(con, method, **options)
    totals = {}
    for key in zip(sizes["g"], sizes["cluster"], sizes["w"], strict=True):
        totals[key[:2]] = totals.get(key[:2], 0) + key[2]
    assert all(totals.get((g, c), 0) == size for g, c, size in rows(con, "SELECT g, cluster, size FROM m"))


@pytest.mark.parametrize("method", CENTER_METHODS)
def test_clusters_are_never_renumbered(con, method):
    make_table(con, [0, 0, 1, 100])
    fit(con, method, k=2, **({"min_distance": 5, "max_std": 5} if method == "isodata" else {}))
    make_table(con, [99, 100, 101, -5])
    assert predict(con)["cluster"] == [1, 1, 1, 0]


def test_unseen_groups_and_categories_get_null(con):
    fit(con, "kmeans", k=2, columns=["x0", "colour"], partition_by="g")
    new = "FROM (VALUES ('north', 'red'), ('west', 'red'), ('north', 'pink'), (NULL, 'red')) v(g, colour)"
    new += " SELECT *, 0 AS x0"
    found = predict(con, new)
    assert [label is None for label in found["cluster"]] == [False, True, True, False]
    assert [distance is None for distance in found["cluster_distance"]] == [False, True, True, False]


def test_the_source_keeps_its_columns(con):
    fit(con, "kmeans", k=2, columns=XY)
    source = 'SELECT x1 AS "X1", 7 AS cluster, x0::FLOAT AS x0, 1 AS answer, 2 AS ticket FROM t'
    assert list(predict(con, source)) == [
        *("X1", "previous_cluster", "x0", "answer", "ticket", "cluster", "cluster_distance")
    ]
    assert list(predict(con, source, output="segment"))[-2:] == ["segment", "segment_distance"]
    assert predict(con, "FROM t LIMIT 0")["cluster"] == []


def test_names_as_people_type_them(con):
    source = """SELECT x0 AS "Größe (cm)", x1 AS "a""b", w AS "select", g AS "it's", id % 2 AS size FROM t"""
    columns = ["Größe (cm)", 'a"b', "select"]
    assert_predicts_the_fit(con, "kmeans", source, k=3, columns=columns, partition_by=["it's", "size"])
    assert con.sql("FROM m").columns[:4] == ["it's", "previous_size", "cluster", "size"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "SELECT error('scanned')::DOUBLE AS x0, g FROM t",
            "needs 'x1' as a feature, but the source has no such",
        ),
        ("SELECT error('scanned')::DOUBLE AS x0, x1 FROM t", "needs 'g' to tell its groups apart"),
        ("SELECT x0, 'a' AS x1, g FROM t", "'x1' is of type VARCHAR, but the model was fitted on a number"),
        ("SELECT x0, today() AS x1, g FROM t", "'x1' is of type DATE, but the model was fitted on a number"),
        ("SELECT x0, 1e200 AS x1, g FROM t", "too far from the model's centres"),
    ],
)
def test_a_source_that_does_not_fit(con, source, message):
    fit(con, "kmeans", k=2, columns=XY, partition_by="g")
    with pytest.raises(duckdb.Error, match=f"cluster_predict: .*{message}"):
        predict(con, source)
    assert len(predict(con)["cluster"]) == 600


def test_lists_and_latitudes_are_checked(con):
    fit(con, "kmeans", "SELECT [x0, x1] AS e FROM t", k=2, metric="haversine", columns="e")
    assert predict(con, "SELECT NULL::DOUBLE[] AS e")["cluster"] == [None]
    with pytest.raises(duckdb.Error, match="has 3 elements, but the model was fitted on 2"):
        predict(con, "SELECT [1, 2, 3] AS e")
    with pytest.raises(duckdb.Error, match="outside ±90"):
        predict(con, "SELECT [91, 2] AS e")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "outlier_scores"}, "method must be 'kmeans', .*'dbscan'"),
        ({"method": "kmeans"}, "k is required"),
        ({"method": "kmeans", "k": 2, "eps": 1}, "'kmeans' has no option eps"),
        ({"method": "birch", "metric": "manhattan"}, "metric must be 'euclidean'"),
    ],
)
def test_bad_options(con, options, message):
    with pytest.raises(duckdb.Error, match=f"cluster_model: .*{message}"):
        call(con, "cluster_model", **options)


def test_label_writes_predictions(con):
    fit(con, "kmeans", k=3, columns=XY)
    expected = predict(con)["cluster"]
    for _ in range(2):
        dbclust.label(con, "t", "cluster_predict", model="m")
        assert [label for (label,) in rows(con, "SELECT cluster FROM t ORDER BY id")] == expected
