"""`region_query` for a table of points, and on an index of prepared rows, against the definition."""

import json

import numpy as np
import pyarrow as pa
import pytest

import dbclust
from dbclust.execution import in_memory
from tests.engines.duckdb.test_grid_index import assert_region, build, follow_advice, refusal, region
from tests.helpers import METRICS, blobs, call, call_sql, distance_matrix, make_table


def pairs(con, radius, points="p", index="ix", **options):
    """Distances by the ids of the point and the row."""
    found = call(con, "region_query", index, points=points, radius=radius, **options)
    by_ids = dict(
        zip(zip(found["point_id"], found["id"], strict=True), found["cluster_distance"], strict=True)
    )
    assert len(by_ids) == len(found["id"])
    return by_ids


def assert_pairs(found, distances, radius):
    assert sorted(found) == list(map(tuple, np.argwhere(distances <= radius).tolist()))
    assert np.allclose(list(found.values()), [distances[pair] for pair in found], rtol=1e-6, atol=1e-7)


def radii_between(distances, shares):
    return (np.nanquantile(distances[np.isfinite(distances)], shares) * 1.0000001 + 1e-9).tolist()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", ["3", "20", "list"])
def test_the_pairs_are_those_of_the_definition_for_any_radius(con, metric, form):
    width = 2 if metric == "haversine" else int(form) if form.isdigit() else 4
    values = blobs(200, width, seed=width) * (60 if metric == "haversine" else 1)
    values[:, 0] = values[:, 0].clip(-90, 90)
    for name, own in (("t", values[30:]), ("p", values[:40])):
        columns = make_table(con, own, name, id=np.arange(len(own)))
        con.execute(f"INSERT INTO {name} (id, x0) VALUES (300, NULL), (301, 'nan'), (302, 'inf')")
        if form == "list":
            con.execute(
                f"CREATE OR REPLACE TABLE {name} AS SELECT id, [{', '.join(columns)}] AS v FROM {name}"
            )
            con.execute(f"INSERT INTO {name} VALUES (303, NULL), (304, [])")
    distances = distance_matrix(values, metric)[:40, 30:]
    radii = radii_between(distances, [0.01, 0.3])
    build(con, radii[0], columns="v" if form == "list" else columns, metric=metric)
    for radius in [*radii, 1e300]:
        assert_pairs(pairs(con, radius), distances, radius)
    assert {(30 + row, row) for row in range(10)} <= pairs(con, 0).keys()


def test_rows_at_exactly_the_radius_are_in_and_equal_points_each_get_them(con):
    con.execute("CREATE TABLE t AS SELECT i AS id, 1.7e9 + i // 9 AS x, i % 9 - 4e0 AS y FROM range(81) r(i)")
    build(con, 0.001, columns=["x", "y"])
    assert len(pairs(con, 1, "t")) == 81 + 4 * 72
    twice = "SELECT range AS id, 0 AS b, 1700000004 AS a FROM range(2)"
    assert len(pairs(con, 1, twice, columns=["a", "b"])) == 10
    assert pairs(con, 1, "FROM t LIMIT 0") == {}


@pytest.mark.parametrize(
    "points", ["-180 AS lng, 0 AS Latitude", "0 AS lat, 180 AS lon", "'POINT(180 0)'::GEOMETRY AS place"]
)
def test_places_are_found_under_any_names_across_the_date_line(con, points):
    con.execute(
        "CREATE TABLE t AS FROM (VALUES (0, 179.999, 0), (1, -179.999, 0), (2, 0, 0)) v(id, lon, lat)"
    )
    build(con, 100, metric="haversine")
    found = pairs(con, "0.2 km", f"SELECT 7 AS id, {points}")
    assert found == pytest.approx({(7, 0): 111.195, (7, 1): 111.195}, abs=1e-3)


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_a_point_with_a_group_is_searched_there_and_one_without_in_all(con, scale):
    shop = np.arange(150) % 3
    values = blobs(150) * np.array([[1, 3], [2, 1], [1, 1]])[shop]
    make_table(con, values, id=np.arange(150), shop=[[None, "a", "b"][each] for each in shop])
    build(con, 0.3, scale=scale, partition_by="shop")
    distances = np.empty((150, 150))
    for own in (shop == each for each in range(3)):
        distances[:, own] = distance_matrix(values / (1 if scale == "none" else values[own].std(0)))[:, own]
    assert_pairs(pairs(con, 0.4, "SELECT id, x0, x1 FROM t"), distances, 0.4)
    assert_pairs(pairs(con, 0.4, "t"), np.where(shop[:, None] == shop, distances, np.inf), 0.4)
    assert pairs(con, 9, "SELECT * REPLACE ('new' AS shop) FROM t") == {}
    if scale != "none":
        con.execute("DELETE FROM ix WHERE grid_scaling IS NOT NULL AND shop = 'a'")
        assert "lost the row that holds" in refusal(
            con, "FROM region_query('ix', points := 't', radius := 1)"
        )


def test_only_names_that_clash_change(con):
    con.execute("CREATE TABLE t AS SELECT 1 AS id, 0.5 AS x, 'a' AS point_x, 2 AS grid_row_id")
    build(con, 1)
    points = "SELECT 0.5 AS X, 'b' AS store, 3 AS point_id, 4 AS id, 5 AS near_distance"
    assert list(call(con, "region_query", "ix", points=points, radius=1, output="near").items()) == [
        ("point_point_X", [0.5]), ("store", ["b"]), ("point_id", [3]), ("point_point_id", [4]),
        ("point_near_distance", [5]),
        ("id", [1]), ("x", [0.5]), ("point_x", ["a"]), ("grid_row_id", [2]), ("near_distance", [0]),
    ]  # fmt: skip
    assert len(call(con, "region_query", "ix", points="ix", radius=1)) == 4 + 4 + 1


@pytest.mark.parametrize(
    ("built", "arguments", "words"),
    [
        ("t", "points := 'SELECT 1 AS x0'", "points has no column 'x1'"),
        ("t", "points := 't', columns := 'x0'", "points has 1 values in a row, but the index has 2"),
        ("t", "points := 'SELECT [1, 2, 3] AS v', columns := 'v'", "points has 3 values in a row"),
        ("SELECT [x0, x1] AS v FROM t", "points := 't', columns := 'x0'", "but the index has 2"),
        ("t", "points := 'SELECT 1 AS x0, ''2'' AS x1'", "'x1' of points is VARCHAR"),
        ("t", "points := 'SELECT 1e200 AS x0, 0 AS x1'", "range of float64"),
        ("t", "[0, 0], points := 't'", "Give only one"),
        ("t", "[0, 0], columns := 'x0'", "columns names those of points"),
        ("t", "'t'", "write points := 't'"),
        ("SELECT 0 AS lat, 0 AS lon", "points := 'SELECT 91 AS lat, 0 AS lon'", "outside ±90"),
    ],
)
def test_bad_points_are_named(con, built, arguments, words):
    make_table(con, blobs(20))
    build(con, 1, built, metric="haversine" if "lat" in built else "euclidean")
    assert words in refusal(con, f"FROM region_query('ix', {arguments}, radius := 1e300)")


def test_frames_in_python(con):
    index = dbclust.cluster(pa.table({"x": [0.0, 1.0, 5.0]}), "grid_index", eps=1, connection=con)
    found = dbclust.cluster(index, "region_query", points=pa.table({"x": [0.25]}), radius=1, connection=con)
    assert sorted(found.fetchall()) == [(0.25, 0, 0.25), (0.25, 1, 0.75)]


def test_more_pairs_than_fit_in_memory(con, tmp_path):
    con.execute("CREATE TABLE t AS SELECT i // 700 AS x, i % 700 AS y FROM range(490_000) r(i)")
    build(con, 1)
    con.execute(f"SET threads = 2; SET temp_directory = '{tmp_path}'; SET memory_limit = '100MB'")
    found = con.sql(
        "SELECT count(*), sum(cluster_distance) FROM region_query('ix', points := 't', radius := 1)"
    )
    assert found.fetchall() == [(490_000 + 4 * 699 * 700, 4 * 699 * 700)]


@pytest.mark.parametrize(
    "options",
    [
        {"column_weights": {"x0": 3, "x2": 0}, "scale": "none"},
        {"missing": "impute", "metric": "manhattan", "columns": ["x1", "v"]},
        {"missing": "impute", "metric": "haversine", "columns": ["x1", "x2"]},
        {"scale": "auto", "include": "flag", "metric": "chebyshev"},
        {
            "scale": "auto",
            "missing": "impute",
            "column_weights": {"v": 2},
            "metric": "cosine",
            "columns": ["x0", "v"],
        },
    ],
    ids=str,
)
def test_an_index_of_prepared_rows_measures_as_the_methods_do(con, monkeypatch, options):
    values = blobs(150, 3)
    values[:, 0], values[9, 2], values[::20, 1] = np.exp(3 * values[:, 0]), 80, np.nan
    make_table(con, values, id=np.arange(150), flag=np.arange(150) % 2 == 0)
    if "v" in options.get("columns", ()):
        con.execute(
            "CREATE OR REPLACE TABLE t AS SELECT *, CASE WHEN id % 30 <> 7 THEN [x2, x1] END AS v FROM t"
        )

    seen, cluster = [], in_memory.cluster
    monkeypatch.setattr(in_memory, "cluster", lambda *given: seen.append(given[1]) or cluster(*given))
    labels = call(con, "dbscan", eps=0.3, **options)["cluster"]
    points, rows, metric = (
        seen[0].points,
        seen[0].source_rows(np.arange(len(seen[0].raw))),
        options.get("metric"),
    )
    distances = np.full((150, 150), np.inf)
    distances[np.ix_(rows, rows)] = distance_matrix(
        seen[0].raw if metric == "haversine" else points.values, metric or "euclidean"
    )

    [radius] = radii_between(distances, [0.1])
    build(con, radius, **options)
    assert json.loads(con.table("ix").columns[-1].removeprefix("grid_index "))["format"] == 2
    assert_pairs(pairs(con, radius, "t"), distances, radius)
    assert_region(region(con, seen[0].raw[rows.tolist().index(9)], radius), distances[9], radius)
    assert call(con, "dbscan", eps=0.3, index="ix", **options)["cluster"] == labels

    other = options | {"missing": "skip" if "missing" in options else "impute"}
    query = f"FROM {call_sql('dbscan', eps=0.3, index='ix', **other)}"
    follow_advice(con, refusal(con, query))
    assert len(con.sql(query).fetchall()) == 150
