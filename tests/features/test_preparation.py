"""`missing`, `scale`, `column_weights` and `metric := 'gower'` through SQL, against tables prepared by hand."""

import duckdb
import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.metrics import adjusted_rand_score

import dbclust
from dbclust.cli import main
from tests.helpers import blobs, call, make_table, shrink_memory
from tests.models.helpers import METHODS, fit, own_options, predict

SCALES = ["standard", "minmax", "robust", "auto"]


def mixed_table(con, count=400):
    random = np.random.default_rng(0)
    values = blobs(count)
    values[:, 1] = np.exp(2 * values[:, 1])
    values[random.random(values.shape) < 0.1] = np.nan
    values[7, 0] = np.inf
    job = random.choice(["clerk", "it's", "nurse", None], count)
    make_table(con, values, job=job, g=random.choice(["a", "b"], count), w=random.integers(1, 4, count))
    return ["x0", "x1", "job"]


def distances_from_medoid(con, source, **options):
    """Every row's distance from one row, and that row."""
    found = call(con, "kmedoids", source, k=1, **options)
    return np.array(found["cluster_distance"]), found["cluster_role"].index("medoid")


def test_a_gap_takes_its_groups_weighted_median_and_text_its_own_category(con):
    columns = mixed_table(con)
    con.execute("""CREATE TABLE filled AS SELECT t.* REPLACE (
            if(isfinite(x0), x0, m0) AS x0, if(isfinite(x1), x1, m1) AS x1, coalesce(job, 'zzz') AS job
        ) FROM t JOIN (
            SELECT g, median(x0) FILTER (isfinite(x0)) AS m0, median(x1) FILTER (isfinite(x1)) AS m1
            FROM (SELECT *, unnest(range(w)) FROM t) GROUP BY g
        ) USING (g) ORDER BY t.rowid""")
    options = {"k": 4, "columns": columns, "partition_by": "g", "weight": "w", "scale": "standard"}
    found, expected = (
        call(con, "kmedoids", missing="impute", **options),
        call(con, "kmedoids", "filled", **options),
    )
    assert found["cluster"] == expected["cluster"]
    assert found["cluster_distance"] == pytest.approx(expected["cluster_distance"])


@pytest.mark.parametrize("weights", [{}, {"x0": 3, "job": 0.5}])
def test_gower_is_the_weighted_mean_of_scaled_differences_and_mismatches(con, weights):
    random = np.random.default_rng(0)
    values, job, flag = (
        random.normal(size=(60, 4)) * [1, 1000, 1, 5],
        random.choice(list("abc"), 60),
        random.random(60) < 0.3,
    )
    make_table(con, values[:, :2], job=job, flag=flag, same=np.ones(60), e=values[:, 2:].tolist())
    found, medoid = distances_from_medoid(
        con,
        "t",
        columns=["x0", "x1", "job", "flag", "same", "e"],
        metric="gower",
        column_weights=weights or None,
    )
    ranged = np.abs(values - values[medoid]) / np.ptp(values, axis=0)
    parts = [
        *ranged.T[:2],
        job != job[medoid],
        flag != flag[medoid],
        np.zeros(60),
        ranged[:, 2:].mean(axis=1),
    ]
    expected = np.average(parts, axis=0, weights=[weights.get("x0", 1), 1, weights.get("job", 1), 1, 1, 1])
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_a_columns_weight_multiplies_its_differences_after_scaling(con, scale):
    values = blobs(50, 3) * [1, 100, 1]
    make_table(con, values)
    found, medoid = distances_from_medoid(con, "t", scale=scale, column_weights={"X0": 2, "x2": 0})
    scaled = values / (values.std(axis=0) if scale == "standard" else 1) * [2, 1, 0]
    np.testing.assert_allclose(found, np.linalg.norm(scaled - scaled[medoid], axis=1), atol=1e-12)


@pytest.mark.parametrize("weights", ["x=1, y=3", "{'y': 3}"])
def test_weights_on_the_command_line(weights):
    rows = "FROM (VALUES (0, 0), (0, 2)) AS v(x, y)"
    done = CliRunner().invoke(main, ["kmeans", rows, "--k", "1", "--column-weights", weights])
    assert done.stdout.splitlines()[1:] == ["0,0,0,3.0", "0,2,0,3.0"]


def test_auto_gives_each_source_column_the_same_say(con):
    random = np.random.default_rng(0)
    place = {"lat": random.normal(60, 1, 500), "lon": random.normal(10, 2, 500)}
    others = {
        "job": random.choice(list("abcdefgh"), 500),
        "e": random.normal(size=(500, 30)).tolist(),
        **place,
    }
    make_table(con, np.exp(3 * random.normal(size=500)), **others)
    report = call(con, "cluster_features", columns=["x0", *others], scale="auto", metric="euclidean")
    assert report["variance_share"] == pytest.approx([0.25, 0.25, 0.25, 0.125, 0.125], abs=0.02)
    assert report["preparation"][:2] == [
        "long tail tamed by a logarithm; standardised",
        "8 categories, one-hot; scaled as one column",
    ]


@pytest.mark.parametrize("scale", SCALES)
def test_a_random_category_does_not_hide_the_segments(con, scale):
    random = np.random.default_rng(0)
    segment = random.choice(3, 900)
    values = np.array([[25, 20_000], [45, 90_000], [65, 40_000]])[segment] + random.normal(size=(900, 2)) * [
        2,
        3000,
    ]
    make_table(con, values, region=random.choice(list("abcdefgh"), 900))
    options = {"include": "region", "scale": scale}
    assert adjusted_rand_score(segment, call(con, "kmeans", k=3, **options)["cluster"]) == 1
    assert call(con, "cluster_features", **options)["variance_share"][2] == pytest.approx(1 / 3)


@pytest.mark.parametrize("options", [*({"scale": scale} for scale in SCALES), {"metric": "gower"}], ids=str)
def test_a_column_that_varies_in_its_last_bit_is_constant(con, options):
    random = np.random.default_rng(0)
    group, net = random.choice(3, 300), random.uniform(1, 999, 300)
    rate = net * 0.19 / net
    assert len(set(rate)) > 1
    make_table(con, 10 * group + random.normal(size=300), rate=rate)
    fit(con, "kmedoids", k=3, **options)
    assert predict(con)["cluster"] == call(con, "kmedoids", k=3, columns="x0", **options)["cluster"]
    assert max(predict(con)["cluster_distance"]) < 1


@pytest.mark.parametrize("scale", SCALES)
def test_a_row_that_departs_from_a_constant_feature_is_far_from_all(con, scale):
    make_table(con, np.linspace(0, 1, 50), errors=np.zeros(50), kind=["ok"] * 50)
    new = "SELECT 0.5 AS x0, unnest([0, 5000, -0.01]) AS errors, 'ok' AS kind"
    fit(con, "dbscan", eps=0.5, scale=scale, include="kind", missing="impute")
    assert predict(con, new)["cluster"] == [0, -1, -1]
    assert predict(con, "SELECT 0.5 AS x0, 0 AS errors, 'new' AS kind")["cluster"] == [-1]
    fit(con, "kmeans", k=2, scale=scale)
    found = predict(con, new.replace("0.5", "0.9"))
    assert (
        len(set(found["cluster"])) == 1
        and found["cluster_distance"][0] < 1 < 1000 <= found["cluster_distance"][1]
    )


def test_a_point_that_departs_from_a_constant_feature_has_no_rows_around_it(con):
    make_table(con, np.linspace(0, 1, 50), errors=np.zeros(50))
    near = "SELECT count(*) FROM region_query('grid_index(''t'', 1, scale := ''standard'')', [0.5, {}], 9)"
    assert [con.sql(near.format(errors)).fetchall()[0] for errors in (0, 5000)] == [(50,), (0,)]


@pytest.mark.parametrize("method", METHODS)
def test_memory_blocks_and_the_model_agree(con, monkeypatch, method):
    options = {
        "columns": mixed_table(con),
        "partition_by": "g",
        "weight": "w",
        "missing": "impute",
        "scale": "auto",
    }
    options |= {"column_weights": {"job": 0.1}, **own_options(method)}
    options |= {"metric": "gower"} if method == "kmedoids" else {}
    expected = call(con, method, **options)["cluster"]
    assert None not in expected and max(expected) > 1
    fit(con, method, **options)
    assert predict(con)["cluster"] == expected
    shrink_memory(monkeypatch)
    assert call(con, method, **options)["cluster"] == expected


def test_centres_are_in_the_users_units(con):
    random = np.random.default_rng(0)
    rich = random.random(600) < 0.4
    make_table(
        con,
        np.where(rich, 1e5, 1e3) * np.exp(0.3 * random.normal(size=600)),
        job=np.where(rich, "chief", None),
    )
    fit(con, "kmeans", k=2, include="job", scale="auto", missing="impute", column_weights={"x0": 5})
    centers = con.sql("SELECT center.* FROM m").fetchall()
    assert centers == [(pytest.approx(1e3, rel=0.1), None), (pytest.approx(1e5, rel=0.1), "chief")]
    assert call(con, "kmeans", k=2, init="m")["cluster"] == predict(con)["cluster"]


def test_a_group_with_no_value_in_a_column_does_without_it(con):
    rows = "FROM (VALUES ('a', 0, NULL), ('a', 0, NULL), ('a', 9, NULL), ('b', 0, 5)) AS v(g, x, y)"
    fit(con, "kmeans", rows, k=2, partition_by="g", missing="impute")
    assert con.sql("SELECT center.y FROM m").fetchall() == [(None,), (None,), (5,)]
    assert predict(con, "SELECT 'a' AS g, 9 AS x, 70 AS y")["cluster_distance"] == [0]


def test_thousands_of_categories_need_no_dense_matrix():
    with dbclust.connect(config={"memory_limit": "400MB"}) as con:  # one-hot, the rows would take 2.4 GB
        con.execute(
            "CREATE TABLE t AS SELECT i % 3 * 10.0 + sin(i) AS x, 'z' || i % 5000 AS zip FROM range(60000) r(i)"
        )
        options = {"include": "zip", "scale": "auto"}
        assert call(con, "kmeans", k=3, **options)["cluster"][:6] == [0, 1, 2] * 2
        fit(con, "kmedoids", k=3, include="zip", metric="gower", max_iter=1)
        assert con.sql("SELECT count(*) FROM m SEMI JOIN t ON center.x = x AND center.zip = zip").fetchall()[
            0
        ] == (3,)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (
            "kmeans",
            {"column_weights": {"x9": 2}},
            "column_weights names 'x9', but the source has no such column",
        ),
        ("kmeans", {"column_weights": {"job": 2}}, r"add include := \['job'\]"),
        ("kmeans", {"column_weights": {"x0": -1}}, "column_weights must be a struct"),
        ("kmeans", {"metric": "gower"}, "needs means.*kmedoids.*scale := 'auto'"),
        ("kmeans", {"metric": "haversine", "column_weights": {"x0": 2}}, "Leave column_weights out"),
    ],
)
def test_bad_options_are_refused_before_the_scan(con, function, options, message):
    source = "SELECT error('scanned')::DOUBLE AS x0, 1.0 AS x1, 'a' AS job"
    with pytest.raises(duckdb.Error, match=message):
        call(con, function, source, k=2, **options)


@pytest.mark.parametrize("empty", ["NULL::DOUBLE", "NULL::VARCHAR", "NULL::DOUBLE[]"])
def test_a_column_with_no_value_cannot_be_imputed(con, empty):
    with pytest.raises(duckdb.Error, match=r"no value at all in \['y'\].*exclude := \['y'\]"):
        call(
            con,
            "kmeans",
            f"SELECT range AS x, {empty} AS y FROM range(5)",
            k=2,
            columns=["x", "y"],
            missing="impute",
        )
