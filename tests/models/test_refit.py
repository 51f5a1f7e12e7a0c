"""`init := 'model'`, in `kmeans` and `cluster_model`."""

from pathlib import Path

import duckdb
import numpy as np
import pytest

import dbclust
from tests.helpers import blobs, call, make_table
from tests.models.helpers import METHODS, fit, make_rows, own_options, predict

XY = ["x0", "x1"]


def refit(con, source="t", **options):
    return call(con, "kmeans", source, init="m", **options)


def test_numbers_stay_when_sizes_change(con):
    make_table(con, [0, 0, 0, 10, 10, 20])
    fit(con, "kmeans", k=3)
    make_table(con, [1, 11, 12, 21, 22, 23])
    found = refit(con, k=3)
    assert found["cluster"] == [0, 1, 1, 2, 2, 2]
    assert found["cluster_distance"] == [0, 0.5, 0.5, 1, 0, 1]


def test_it_is_lloyd_from_the_models_centres(con):
    make_table(con, blobs(500))
    fit(con, "bisecting_kmeans", k=6)
    centers = np.array(con.sql("SELECT center.* FROM m ORDER BY cluster").fetchall())
    values = blobs(500) + 0.2
    for _ in range(3):
        labels = np.linalg.norm(values[:, None] - centers, axis=2).argmin(axis=1)
        centers = np.array([values[labels == label].mean(axis=0) for label in range(6)])
    make_table(con, values)
    expected = np.linalg.norm(values[:, None] - centers, axis=2).argmin(axis=1)
    assert refit(con, k=6, max_iter=3, tol=0)["cluster"] == expected.tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"columns": [*XY, "colour"], "scale": "standard", "partition_by": "g"},
        {"columns": XY, "metric": "haversine"},
        {"columns": XY, "metric": "cosine", "scale": "robust"},
    ],
)
def test_the_model_settles_what_the_call_leaves_out(con, options):
    make_rows(con)
    fit(con, "kmeans", k=3, tol=0, **options)
    assert refit(con, k=3)["cluster"] == predict(con)["cluster"]


def test_features_are_matched_by_name_and_category(con):
    fit(con, "kmeans", "FROM (VALUES (0, 'b'), (0, 'b'), (0, 'c')) v(x, c)", k=2, columns=["x", "c"])
    new = "FROM (VALUES (0, 'c'), (0, 'c'), (0, 'c'), (0, 'b'), (0, 'a')) v(x, c)"
    assert refit(con, new, k=2, columns=["C", "x"])["cluster"][:4] == [1, 1, 1, 0]


def test_new_and_grown_groups(con):
    old = "FROM (VALUES ('a', 0), ('a', 0), ('a', 9), ('small', 9)) v(g, x)"
    fit(con, "kmeans", old, k=2, partition_by="g")
    new = "FROM unnest(['new', 'small', 'a', 'other']) u(g), unnest([1, 8, 9, 9]) v(x) ORDER BY g, x"
    assert refit(con, new, k=2)["cluster"] == [0, 1, 1, 1] + [1, 0, 0, 0] * 3


def test_one_model_starts_every_group(con):
    fit(con, "kmeans", "FROM unnest([0, 0, 9]) v(x)", k=2)
    new = "FROM range(2) r(g), unnest([1, 8, 9]) v(x) ORDER BY g, x"
    assert refit(con, new, k=2, partition_by="g")["cluster"] == [0, 1, 1] * 2


def test_too_few_rows_keep_their_numbers(con):
    fit(con, "kmeans", "FROM unnest([0, 0, 0, 10, 10, 20]) v(x)", k=3)
    assert refit(con, "FROM unnest([19, 19]) v(x)", k=3)["cluster"] == [2, 2]
    assert refit(con, "FROM unnest([11, 19]) v(x)", k=3)["cluster"] == [1, 2]
    assert refit(con, "SELECT 1 AS x LIMIT 0", k=3)["cluster"] == []


def test_label_takes_the_models_features_where_the_default_is_in_doubt(con):
    con.execute("CREATE TABLE t AS FROM (VALUES ([0, 0], 5.0), ([9, 9], 5.0), ([9, 8], 5.0)) v(e, x)")
    fit(con, "kmeans", "SELECT unnest([[0, 0], [0, 0], [9, 9]]) AS e", k=2)
    dbclust.label(con, "t", "kmeans", k=2, init="m")
    assert con.sql("SELECT cluster FROM t").fetchall() == [(0,), (1,), (1,)]


def test_a_refit_makes_the_next_model(con):
    fit(con, "kmeans", "FROM unnest([0, 0, 0, 10, 10, 20]) v(x)", k=3)
    fit(con, "kmeans", "FROM unnest([1, 11, 22, 23, 24]) v(x)", k=3, init="m")
    assert con.sql("SELECT cluster, size, center.x FROM m").fetchall() == [(0, 1, 1), (1, 1, 11), (2, 3, 23)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "x0"}, r"has the features \['x0', 'x1'\]"),
        ({"partition_by": "colour"}, r"is grouped by \['g'\]"),
        ({"metric": "haversine"}, "measures by euclidean"),
        ({"source": "SELECT x0, g FROM t"}, "needs 'x1' as a feature"),
        ({"init": "FROM m LIMIT 2"}, "the model is damaged"),
        ({"init": "FROM cluster_model('t', 'dbscan', eps := 1, columns := 'x0')"}, "has no centres"),
        ({"init": "kmeans++"}, "init must be 'k-means\\+\\+'"),
    ],
)
def test_a_model_that_does_not_suit(con, options, message):
    make_rows(con)
    fit(con, "kmeans", k=3, columns=XY, partition_by="g")
    with pytest.raises(duckdb.Error, match=f"kmeans: .*{message}"):
        call(con, "kmeans", **{"k": 3, "init": "m", **options})


@pytest.mark.parametrize(
    "night",
    ["FROM t LIMIT 0", "SELECT * REPLACE (NULL::DOUBLE AS x0) FROM t", "SELECT * REPLACE (0 AS w) FROM t"],
)
@pytest.mark.parametrize("groups", [None, "g"])
def test_a_night_with_no_usable_row_keeps_the_model(con, night, groups):
    make_rows(con)
    fit(con, "kmeans", k=3, columns=[*XY, "colour"], scale="standard", partition_by=groups, weight="w")
    before, labels = con.sql("FROM m").fetchall(), predict(con)["cluster"]
    fit(con, "kmeans", night, k=3, init="m", weight="w")
    assert con.sql("FROM m").fetchall() == before and predict(con)["cluster"] == labels


def test_a_group_that_is_absent_tonight_keeps_its_old_rows(con):
    make_rows(con)
    fit(con, "bisecting_kmeans", k=3, columns=[*XY, "colour"], scale="robust", partition_by="g")
    south = "FROM t WHERE g = 'south'"
    before = predict(con, south)
    tonight = "FROM t WHERE g IS DISTINCT FROM 'south' AND colour <> 'blue'"
    expected = refit(con, tonight, k=3, scale="auto")["cluster"]
    fit(con, "kmeans", tonight, k=3, init="m", scale="auto")
    after = predict(con, south)
    assert (after["cluster"], after["cluster_distance"]) == (before["cluster"], before["cluster_distance"])
    assert predict(con, tonight)["cluster"] == expected
    fit(con, "kmeans", k=3, init="m")
    assert con.sql("SELECT DISTINCT method FROM m").fetchall() == [("kmeans",)]


def test_a_model_in_format_1_survives_an_empty_night(con):
    folder = Path(__file__).parent / "model_formats" / "1"
    con.execute(
        f"CREATE TABLE t AS FROM '{folder}/rows.csv'; CREATE TABLE m AS FROM '{folder}/kmeans.parquet'"
    )
    fit(con, "kmeans", "FROM t LIMIT 0", k=3, init="m")
    found = predict(con)
    assert found["cluster"] == found["kmeans"]
    assert con.sql("SELECT DISTINCT format_version FROM m").fetchall() == [(2,)]


def test_an_empty_model_serves_an_empty_source_and_starts_a_fresh_fit(con):
    make_rows(con)
    fit(con, "kmeans", "FROM t LIMIT 0", k=3, columns=XY)
    assert predict(con, "FROM t LIMIT 0")["cluster"] == []
    fit(con, "kmeans", k=3, init="m")
    assert predict(con)["cluster"] == call(con, "kmeans", k=3, columns=XY)["cluster"]


def test_a_model_without_groups_is_not_replaced_by_no_groups(con):
    make_rows(con)
    fit(con, "kmeans", k=3, columns=XY)
    with pytest.raises(duckdb.Error, match="no row is usable"):
        fit(con, "kmeans", "FROM t LIMIT 0", k=3, init="m", partition_by="g")
    assert con.sql("SELECT count(*) FROM m").fetchall()[0] == (3,)


def places(*sizes):
    """A query for tight clusters of those sizes, at 0, 100, 200 and so on."""
    rows = ", ".join(f"({100 * place}, {size})" for place, size in enumerate(sizes))
    return f"SELECT at_ + sqrt(i) / 9 AS x FROM (VALUES {rows}) v(at_, size), range(size) r(i)"


def named(con):
    return con.sql("SELECT cluster, name, (center.x // 10 / 10)::INT FROM m WHERE cluster >= 0").fetchall()


def name_them(con):
    con.execute("ALTER TABLE m ADD COLUMN name VARCHAR; UPDATE m SET name = 'abcde'[cluster + 1]")


EVERY_METHOD = {
    **{name: {"k": 3} for name in ("kmeans", "bisecting_kmeans", "kmedoids", "birch", "gaussian_mixture")},
    **{
        name: {"k": 3}
        for name in ("agnes", "diana", "mst_clusters", "density_peaks", "leiden", "auto_cluster")
    },
    "isodata": {"k": 3, "max_std": 5, "min_distance": 5},
    "ordered_clusters": {"k": 3, "order_by": "x"},
    "dbscan": {"eps": 2},
    "optics": {"eps": 2},
    "hdbscan": {"min_cluster_size": 15},
}


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_any_method_keeps_its_numbers_and_names_and_needs_no_option(con, method):
    fit(con, method, places(28, 24, 20), **EVERY_METHOD[method])
    name_them(con)
    for sizes in ((20, 24, 28), (0, 0, 0), (24, 28, 20)):
        fit(con, method, places(*sizes), init="m")
        assert named(con) == [(0, "a", 0), (1, "b", 1), (2, "c", 2)]
        assert predict(con, places(1, 1, 1) + " ORDER BY x")["cluster"] == [0, 1, 2]
    assert con.sql("SELECT size FROM m WHERE cluster >= 0").fetchall() == [(24,), (28,), (20,)]


@pytest.mark.parametrize("method", ["kmeans", "kmedoids", "agnes", "gaussian_mixture"])
def test_k_may_change_and_no_number_is_used_twice(con, method):
    fit(con, method, places(28, 24, 20), k=3)
    name_them(con)
    fit(con, method, places(20, 30, 0), init="m", k=2)
    assert named(con) == [(0, "a", 0), (1, "b", 1)]
    fit(con, method, places(20, 30, 0, 45), init="m", k=3)
    assert named(con) == [(0, "a", 0), (1, "b", 1), (3, None, 3)]
    fit(con, method, places(20, 30, 0, 40), init="m")
    assert named(con) == [(0, "a", 0), (1, "b", 1), (3, None, 3)]
    if method == "gaussian_mixture":
        found = predict(con, places(0, 0, 0, 1), probabilities=True)
        assert found["cluster_probabilities"] == [pytest.approx([0, 0, 0, 1])]
    else:
        fit(con, "kmeans", places(50, 30, 0, 40), init="m")
        assert named(con) == [(0, "a", 0), (1, "b", 1), (3, None, 3)]


def test_kmeans_itself_needs_no_k_and_may_change_it(con):
    fit(con, "kmeans", "FROM unnest([0, 0, 0, 10, 10]) v(x)", k=2)
    assert refit(con, "FROM unnest([1, 9, 9]) v(x)")["cluster"] == [0, 1, 1]
    assert refit(con, "FROM unnest([1, 9, 9, 9, 20, 20]) v(x)", k=3)["cluster"] == [0, 1, 1, 1, 2, 2]


@pytest.mark.parametrize("method", ["kmeans", "agnes"])
def test_each_group_keeps_the_k_that_was_chosen_for_it(con, method):
    rows = (
        f"SELECT 'two' AS g, x FROM ({places(30, 20)}) UNION ALL SELECT 'four', x FROM ({places(9, 9, 9, 9)})"
    )
    fit(con, method, rows, k="auto", partition_by="g")
    even = f"SELECT g, x FROM ({places(20, 20, 20)}), unnest(['two', 'four', 'new']) u(g)"
    if method == "kmeans":
        found = refit(con, even)
        assert len(set(zip(found["g"], found["cluster"], strict=True))) == 9
    fit(con, method, even, init="m")
    assert dict(con.sql("SELECT g, count(*) FROM m GROUP BY g").fetchall()) == {"two": 2, "four": 4, "new": 3}


@pytest.mark.parametrize("method", [*METHODS[1:], "gaussian_mixture", "agnes"])
def test_a_refit_on_the_same_rows_changes_nothing(con, method):
    make_rows(con)
    shared = {"partition_by": "g", "weight": "w", "scale": "standard", "missing": "impute"}
    fit(con, method, columns=[*XY, "colour"], column_weights={"x0": 2}, **shared, **own_options(method))
    con.execute('CREATE OR REPLACE TABLE m AS SELECT *, [g, cluster::VARCHAR] AS "it\'s" FROM m')
    shown = "SELECT * EXCLUDE (checksum, state) FROM m"
    before, labels = con.sql(shown).fetchall(), predict(con)["cluster"]
    fit(con, method, init="m")
    assert con.sql(shown).fetchall() == before and predict(con)["cluster"] == labels


def test_clusters_are_matched_by_category_when_the_categories_change(con):
    fit(con, "agnes", "FROM unnest(['b', 'b', 'c']) v(c)", k=2, columns="c")
    fit(con, "agnes", "FROM unnest(['a', 'a', 'a', 'c', 'c', 'b']) v(c)", k=3, init="m")
    assert con.sql("SELECT cluster, center.c FROM m").fetchall() == [(0, "b"), (1, "c"), (2, "a")]


def test_an_option_that_is_given_puts_aside_its_rival(con):
    fit(con, "agnes", places(9, 8), k=2)
    fit(con, "agnes", places(3, 4, 5), init="m", cut=5)
    assert con.sql("SELECT size FROM m WHERE cluster >= 0").fetchall() == [(3,), (4,), (5,)]
    with pytest.raises(duckdb.Error, match="eps is required"):
        fit(con, "dbscan", places(3, 4, 5), init="m")


def test_a_model_in_time_keeps_its_gap(con):
    rows = "SELECT 0 AS x, TIMESTAMP '2024-01-01' + to_minutes(m) AS ts FROM unnest({}) v(m)"
    gap = "\"time\" := 'ts', max_gap := INTERVAL 5 MINUTE"
    con.execute(f"CREATE TABLE t AS {rows.format([0, 1, 2, 60, 61])}")
    con.execute(f"CREATE TABLE m AS FROM cluster_model('t', 'dbscan', eps := 1, min_pts := 2, {gap})")
    fit(con, "dbscan", rows.format([0, 1, 30, 60, 61, 62]), init="m")
    assert con.sql("SELECT cluster, size FROM m").fetchall() == [(-1, 1), (0, 2), (1, 3)]
    with pytest.raises(duckdb.Error, match="was fitted with time"):
        fit(con, "agnes", init="m")


def test_a_cap_on_size_stays_through_a_refit(con):
    fit(con, "kmeans", places(28, 24, 20), max_size=30)
    name_them(con)
    fit(con, "kmeans", places(20, 24, 28), init="m")
    assert named(con) == [(0, "a", 0), (1, "b", 1), (2, "c", 2)]
