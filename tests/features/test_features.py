"""Which columns become features, and how they are read."""

import duckdb
import numpy as np
import pytest

from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.sorting import distinct_points
from tests.helpers import call, run_on

PLAIN = "sin(i) AS x, cos(3 * i) AS y"


def rows(columns, count=100):
    return f"SELECT {columns} FROM range({count}) AS numbers(i)"


def used(con, source, **options):
    report = call(con, "cluster_features", source, **options)
    return [name for name, is_used in zip(report["column_name"], report["used"], strict=True) if is_used]


def labels(con, source, eps, min_pts=2, **options):
    return call(con, "dbscan", source, eps=eps, min_pts=min_pts, **options)["cluster"]


@pytest.mark.parametrize(
    "name",
    ["id", "ID", "user_id", "CustomerID", "customerId", "order_key", "index", "rownames", "Unnamed: 0"],
)
def test_integer_keys_are_no_features(con, name):
    assert used(con, rows(f'i AS "{name}", {PLAIN}')) == ["x", "y"]


@pytest.mark.parametrize(
    "name", ["paid", "humid", "PAID", "monkey", "previous_balance", "cluster_size", "price_index"]
)
def test_names_that_only_resemble_keys_or_ours_are_features(con, name):
    source = rows(f'i % 2 AS "{name}", {PLAIN}')
    assert used(con, source) == [name, "x", "y"]
    assert len(labels(con, source, 1)) == 100


def test_default_features_leave_out_what_is_spoken_for(con):
    source = rows(f"""{PLAIN}, 1.5::DECIMAL(4, 1) AS z, i % 2 AS shop, 1 AS n, 0 AS cluster, 0.5 AS cluster_rho,
        1 AS previous_cluster, 1 AS seg, true AS flag, DATE '2020-01-01' AS day, 'a' AS note""")
    assert used(con, source, partition_by="SHOP", weight="n", exclude="y", output="seg") == ["x", "z"]


def test_include_adds_to_the_default_features_in_source_order(con):
    source = rows(f"'k' || i % 2 AS kind, {PLAIN}, i % 3 AS zip, i % 2 = 0 AS flag, i || ',5' AS price")
    options = {"include": ["price", "ZIP", "kind"]}
    assert used(con, source, **options) == ["kind", "x", "y", "zip", "price"]
    named = ["kind", "x", "y", "zip", "price"]
    assert labels(con, source, 1.5, **options) == labels(con, source, 1.5, columns=named)
    assert used(con, source, columns="y", include="flag") == ["y", "flag"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": "kind", "exclude": "KIND"}, "include and exclude both name"),
        ({"include": "nested"}, "include names 'nested', of type STRUCT"),
        ({"include": "kind", "metric": "haversine"}, r"cannot use \['kind'\]"),
    ],
)
def test_include_refuses_what_it_cannot_add(con, options, message):
    with pytest.raises(duckdb.Error, match=message):
        labels(con, "SELECT 1 AS lat, 2 AS lon, 'a' AS kind, {'a': 1} AS nested", 1, **options)


def test_named_columns_of_other_types(con):
    assert labels(con, "VALUES (true), (true), (false)", 0.9, columns="col0") == [0, 0, -1]
    days = "VALUES (DATE '2020-01-01'), (DATE '2020-01-02'), (DATE '2020-01-04'), (NULL)"
    assert labels(con, days, 86400, columns="col0") == [0, 0, -1, None]
    moments = "VALUES (TIMESTAMPTZ '2020-01-01 01:00:00+01'), (TIMESTAMPTZ '2020-01-01 00:00:01+00')"
    assert labels(con, moments, 1, columns="col0") == [0, 0]
    for kind in ("VARCHAR", "ENUM('a', 'b')"):
        words = (
            f"SELECT x, w::{kind} AS w, 0 AS y FROM (VALUES (0, 'a'), (1, 'a'), (0, 'b'), (0, NULL)) v(x, w)"
        )
        assert labels(con, words, 1.41, columns=["x", "w", "y"]) == [0, 0, -1, None]
        assert labels(con, words, 1.42, columns=["x", "w", "y"]) == [0, 0, 0, None]


def test_too_many_categories_are_refused(con):
    with pytest.raises(duckdb.Error, match="'w' has 10,001 different values"):
        labels(con, rows("'w' || i AS w", 10_001), 1, columns="w")


@pytest.mark.parametrize("kind", ["FLOAT[2]", "DOUBLE[]", "INTEGER[]", "DECIMAL(4, 1)[2]"])
def test_missing_embeddings(con, kind):
    vectors = rows(
        f"CASE WHEN i < 2500 THEN NULL WHEN i = 2600 THEN [1, NULL] ELSE [i % 2, 0] END::{kind} v", 4700
    )
    found = labels(con, vectors, 0.5, columns="v")
    assert found == [None if i < 2500 or i == 2600 else 1 - i % 2 for i in range(4700)]


def test_cosine_has_no_answer_for_a_zero_vector(con):
    result = run_on(
        con,
        "dbscan",
        [[1e300, 1e300], [0, 0], [1e-300, 1e-300], [0, 3]],
        eps=1e-9,
        min_pts=2,
        metric="cosine",
    )
    assert result["cluster"] == [0, None, 0, -1]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ("a AS lon, b AS lat, 5000 * a AS population", {}),
        ("b AS pickupLatitude, a AS pickupLng", {}),
        ("a AS lon, b AS lat", {"columns": ["lon", "lat"]}),
        ("a AS lon, b", {"columns": ["lon", "b"]}),
        ("a, b", {"columns": ["b", "a"]}),
        ("format('POINT({} {})', a, b)::GEOMETRY AS place", {}),
        ("[b, a] AS place", {"columns": "place"}),
    ],
)
def test_haversine_finds_latitude_and_longitude(con, columns, options):
    source = f"SELECT {columns} FROM (VALUES (10.0, 60.0), (10.01, 60.0)) AS places(a, b)"
    assert labels(con, source, 557, metric="haversine", **options) == [0, 0]
    assert labels(con, source, 555, metric="haversine", **options) == [-1, -1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("-95 AS lat, 0 AS lon", "latitude 'lat' reaches -95, outside ±90"),
        ("1 AS x, 2 AS y", "haversine needs one numeric latitude and one longitude"),
        ("1 AS from_lat, 2 AS from_lon, 3 AS to_lat, 4 AS to_lon", r"columns := \['from_lat', 'from_lon'\]"),
    ],
)
def test_haversine_refuses_what_is_no_place(con, columns, message):
    with pytest.raises(duckdb.Error, match=message):
        labels(con, f"SELECT {columns}", 1, metric="haversine")


def test_groups_are_those_of_group_by(con):
    source = """SELECT 0 AS x, w COLLATE nocase AS w, f FROM
        (VALUES ('a', 0.0::DOUBLE), ('A', -0.0::DOUBLE), (NULL, 'nan'), (NULL, 'nan'), ('a', NULL)) v(w, f)"""
    assert labels(con, source, 1, partition_by=["w", "f"]) == [0, 0, 0, 0, -1]


def test_a_group_without_weight_is_noise(con):
    result = call(
        con, "dbscan", "VALUES (0, 0, 'a'), (0, 2, 'b')", eps=1, min_pts=2, weight="col1", partition_by="col2"
    )
    assert (result["cluster"], result["cluster_role"]) == ([-1, 0], ["noise", "core"])


def test_cluster_features_reports_instead_of_refusing(con):
    source = rows(
        "i AS id, i % 2 * 3.0 AS x, if(i < 50, NULL, i % 2)::DOUBLE AS y, nullif(i % 10, 0) || ',5' AS price"
    )
    report = call(con, "cluster_features", source)
    assert report["used"] == [False, True, True, False]
    assert report["missing_rows"] == [0, 0, 50, 10]
    assert report["variance_share"] == [None, pytest.approx(0.9), pytest.approx(0.1), None]
    for reason, words in zip(
        report["reason"], ["key", "numeric", "no value in 50%", "holds numbers"], strict=True
    ):
        assert words in reason
    assert call(con, "cluster_features", source, scale="standard")["variance_share"][1] == pytest.approx(0.5)
    assert call(con, "cluster_features", "SELECT 'a' AS note")["used"] == [False]
    assert call(con, "cluster_features", rows(PLAIN, 0))["used"] == [True, True]


@pytest.mark.parametrize("spread", [3, 1e6])
def test_distinct_points_are_numpys(spread):
    values = np.round(np.random.default_rng(0).standard_normal((70_000, 3)) * spread)
    distinct = distinct_points(Points.of(values))
    expected, counts = np.unique(values + 0.0, axis=0, return_counts=True)
    assert (distinct.points.values == expected).all() and (distinct.points.weights == counts).all()
    assert (distinct.points.values[distinct.of_row] == values).all()
