"""The stored grid: `grid_index`, `region_query`, and `index :=` for `dbscan` and `optics`."""

import json
import re
from pathlib import Path

import duckdb
import numpy as np
import pytest

import dbclust
from tests.helpers import METRICS, blobs, call, call_sql, distance_matrix, make_table

FORMAT_1 = Path(__file__).parent / "fixtures" / "grid_index_format_1.parquet"
FORMAT_1_SOURCE = """
    SELECT i AS id, i % 7 / 4 AS x, (i * i % 11 - 5) / 2 AS y, 1 + i % 3 AS n, ['north', 'south'][1 + i % 2] AS shop
    FROM range(24) AS numbers(i)
"""
FORMAT_1_OPTIONS = {"columns": ["x", "y"], "scale": "minmax", "weight": "n", "partition_by": ["shop"]}


def build(con, eps, source="t", **options):
    con.execute(f"CREATE OR REPLACE TABLE ix AS FROM {call_sql('grid_index', source, eps=eps, **options)}")


def region(con, point, radius, index="ix"):
    """Distances by id."""
    found = call(con, "region_query", str(index), point=[float(value) for value in point], radius=radius)
    return dict(zip(found["id"], found["cluster_distance"], strict=True))


def assert_region(found, distances, radius):
    assert sorted(found) == np.flatnonzero(distances <= radius).tolist()
    assert list(found.values()) == pytest.approx(distances[list(found)], rel=1e-6, abs=1e-12)


def refusal(con, sql):
    with pytest.raises(duckdb.Error) as error:
        con.sql(sql).fetchall()
    return str(error.value)


def follow_advice(con, message):
    con.execute(re.search(r"Rebuild it: (.*)", message)[1])


@pytest.fixture
def indexed(con):
    make_table(con, blobs(400), id=np.arange(400), shop=np.array(["a", "b"] * 200), n=np.arange(400) % 3)
    con.execute("CREATE TABLE ix AS FROM grid_index('t', 0.2, exclude := 'n')")
    return con


def test_the_index_is_the_source_in_cell_order_with_what_it_was_built_from(indexed):
    indexed.execute("SET default_order = 'desc'")
    build(indexed, 0.2, exclude="n")
    rows = indexed.sql("FROM ix").to_arrow_table()
    *names, last = rows.column_names
    assert names == ["x0", "x1", "id", "shop", "n", "grid_row_id", "grid_key_1", "grid_key_2"]
    assert json.loads(last.removeprefix("grid_index ")) == {
        "format": 1, "source": "t", "eps": 0.2, "columns": ["x0", "x1"]
    }  # fmt: skip
    cells = list(zip(rows["grid_key_1"].to_pylist(), rows["grid_key_2"].to_pylist(), strict=True))
    assert cells == sorted(cells) and len(set(cells)) > 20
    assert rows["grid_row_id"] == rows["id"]
    assert not indexed.sql("FROM t EXCEPT ALL SELECT x0, x1, id, shop, n FROM ix").fetchall()
    used = indexed.sql("SELECT column_name FROM cluster_features('ix') WHERE used ORDER BY 1 ASC").fetchall()
    assert used == [("n",), ("x0",), ("x1",)]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", ["1", "5", "20", "list", "array"])
def test_a_region_of_any_radius_is_what_the_definition_gives(con, metric, form):
    width = 2 if metric == "haversine" else int(form) if form.isdigit() else 4
    values = blobs(300, width, seed=width) * (40 if metric == "haversine" else 1)
    values[:, 0] = values[:, 0].clip(-90, 90)
    columns = make_table(con, values, id=np.arange(300))
    con.execute(
        "INSERT INTO t BY NAME SELECT 300 + i AS id, [NULL, 'nan', 'inf'][i + 1] AS x0 FROM range(3) r(i)"
    )
    if not form.isdigit():
        type_ = "DOUBLE[]" if form == "list" else f"DOUBLE[{width}]"
        con.execute(f"CREATE OR REPLACE TABLE t AS SELECT id, [{', '.join(columns)}]::{type_} AS v FROM t")
        con.execute("INSERT INTO t VALUES (303, NULL)")
        columns = ["v"]
    distances = distance_matrix(values, metric)[7]
    radii = [float(radius) * 1.0000001 + 1e-9 for radius in np.quantile(distances, [0.02, 0.3, 1])]
    build(con, radii[0], columns=columns, metric=metric)
    for radius in [*radii, radii[0] / 3, 1e300]:
        assert_region(region(con, values[7], radius), distances, radius)
    assert region(con, values[7], 0)[7] == 0


def test_a_row_at_exactly_the_radius_is_in(con):
    con.execute("CREATE TABLE t AS SELECT i AS id, 1.7e9 + i // 9 AS x, i % 9 - 4e0 AS y FROM range(81) r(i)")
    build(con, 1, columns=["x", "y"])
    assert len(region(con, [1.7e9 + 4, 0], 1)) == 5
    assert region(con, [1.7e9, -4], 5)[3 * 9 + 4] == 5


def test_a_region_crosses_the_date_line_and_the_pole(con):
    places = "(0, 179.999, 0), (1, -179.999, 0), (2, 180, 0), (3, 10, 89.999), (4, -170, 89.999), (5, 0, 0)"
    con.execute(f"CREATE TABLE t AS FROM (VALUES {places}) AS v(id, lon, lat)")
    build(con, 100, metric="haversine")
    assert region(con, [0, -180], 200) == pytest.approx({0: 111.195, 1: 111.195, 2: 0}, abs=1e-3)
    assert sorted(region(con, [90, 55], 200)) == [3, 4]
    assert con.sql("SELECT id FROM region_query('ix', {lon: -170, lat: 89.999}, 5)").fetchall() == [(4,)]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_each_group_has_its_own_scaled_units(con, metric):
    shop = np.arange(300) % 3
    values = blobs(300) * np.array([[1, 100], [5, 2], [1, 1]])[shop]
    make_table(con, values, id=np.arange(300), shop=[[None, "a", "b"][each] for each in shop])
    build(con, 0.3, scale="standard", partition_by="shop", metric=metric)
    distances = np.empty(300)
    for own in (shop == each for each in range(3)):
        scaled = (np.vstack([values[2], values[own]]) - values[own].mean(0)) / values[own].std(0)
        distances[own] = distance_matrix(scaled, metric)[0, 1:]
    for radius in (0.1, 1.5):
        assert_region(region(con, values[2], radius), distances, radius)
    con.execute("DELETE FROM ix WHERE grid_scaling IS NOT NULL")
    assert "lost the row that holds a group's scaling" in refusal(con, "FROM region_query('ix', [0, 0], 9)")


def test_geometry_times_and_odd_names(con):
    con.execute("""
        CREATE TABLE "My t's" AS SELECT
            i AS id, ('POINT(' || i % 10 || ' ' || i // 10 || ')')::GEOMETRY AS "a""b",
            DATE '1970-01-01' + i::INT AS "{$}", 'mine' AS grid_row_id, 1 AS cluster_distance
        FROM range(100) r(i)
    """)
    source = '"My t\'s"'
    build(con, 1, source, columns='a"b')
    found = call(con, "region_query", "ix", point=[3, 3], radius=1)
    assert list(found) == ["id", 'a"b', "{$}", "grid_row_id", "previous_cluster_distance", "cluster_distance"]
    assert sorted(found["id"]) == [23, 32, 33, 34, 43] and set(found["grid_row_id"]) == {"mine"}
    options = {"eps": 1, "columns": 'a"b'}
    assert call(con, "dbscan", source, index="ix", **options) == call(con, "dbscan", source, **options)
    build(con, 86400, source, columns="{$}")
    assert sorted(region(con, [86400 * 5], 86400)) == [4, 5, 6]


def test_a_region_reads_few_rows(con):
    con.execute(
        "CREATE TABLE t AS SELECT i AS id, i * 0.618034 % 1 x, i * 0.754877 % 1 y FROM range(600000) r(i)"
    )
    for options in ({}, {"scale": "minmax"}):
        build(con, 0.002, **options)
        [(_, text)] = con.sql(
            "EXPLAIN (ANALYZE, FORMAT json) FROM region_query('ix', [0.5, 0.5], 0.002)"
        ).fetchall()
        assert 0 < sum(map(int, re.findall(r'"row_groups_scanned": (\d+)', text))) <= 4, text


@pytest.mark.parametrize("function", ["dbscan", "optics"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "haversine"},
        {"metric": "cosine", "scale": "robust"},
        {"metric": "manhattan", "weight": "n", "partition_by": "shop", "scale": "standard"},
    ],
)
def test_labels_are_the_same_with_an_index_for_any_eps(indexed, function, options):
    indexed.execute("UPDATE t SET x0 = NULL WHERE id % 50 = 0")
    options, unit = options | {"columns": ["x0", "x1"]}, 1e5 if options.get("metric") == "haversine" else 1
    build(indexed, 0.1 * unit, **options)
    for eps in (0.01 * unit, 0.1 * unit, 0.7 * unit):
        plain = call(indexed, function, eps=eps, **options)
        assert call(indexed, function, eps=eps, index="ix", **options) == plain


@pytest.mark.parametrize("function", ["dbscan", "optics", "hdbscan", "auto_cluster"])
@pytest.mark.parametrize("options", [{}, {"scale": "robust", "partition_by": "shop", "weight": "n"}], ids=str)
def test_the_index_as_the_source_gives_the_labels_of_the_table(indexed, function, options):
    build(indexed, 0.2, **options)
    options = options | ({"eps": 0.2} if function == "dbscan" else {})
    plain = call(indexed, function, **options)
    found = indexed.sql(f"FROM {call_sql(function, 'ix', **options)} ORDER BY grid_row_id").to_arrow_table()
    assert found.select(list(plain)).to_pydict() == plain


@pytest.mark.parametrize(
    "change",
    [
        "CREATE OR REPLACE TABLE t AS FROM t ORDER BY x1",
        "CREATE OR REPLACE TABLE ix AS FROM ix ORDER BY id",
        "UPDATE t SET shop = 'c', n = id % 5",
        "UPDATE ix SET grid_row_id = 0, grid_key_1 = 0",
        "ALTER TABLE ix DROP COLUMN n",
    ],
)
def test_a_change_that_leaves_the_features_changes_no_label(indexed, change):
    indexed.execute(change)
    options = {"eps": 0.2, "time": "n", "max_gap": 1}
    assert call(indexed, "dbscan", index="ix", **options) == call(indexed, "dbscan", **options)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ("UPDATE t SET x0 = nextafter(x0, 9) WHERE id = 5", "no longer matches"),
        ("UPDATE t SET x0 = other.x0 FROM t AS other WHERE t.id + other.id = 1", "no longer matches"),
        ("UPDATE t SET x0 = x1, x1 = x0", "no longer matches"),
        ("INSERT INTO t FROM t LIMIT 2", "no longer matches"),
        ("DELETE FROM t WHERE id = 5", "no longer matches"),
        ("DELETE FROM t", "no longer matches"),
        ("DELETE FROM ix", "no longer matches"),
        ("DELETE FROM ix WHERE id = 5", "is damaged"),
        ("UPDATE ix SET x1 = 0 WHERE id = 5", "is damaged"),
        ("ALTER TABLE ix DROP COLUMN x1", "lost the column 'x1'"),
        ("ALTER TABLE ix DROP COLUMN grid_row_id", "lost the column 'grid_row_id'"),
        ("ALTER TABLE ix ALTER x1 TYPE FLOAT", "is damaged"),
        ('ALTER TABLE ix RENAME COLUMN {last} TO "grid_index {{""format"": 3}}"', "from a newer dbclust"),
        ('ALTER TABLE ix RENAME COLUMN {last} TO "grid_index {{""format"": 1}}"', "is damaged"),
        ('ALTER TABLE ix RENAME COLUMN {last} TO "grid_index {{""form"', "is damaged"),
    ],
)
def test_a_refusal_gives_the_statement_that_rebuilds(indexed, change, fault):
    last = indexed.table("ix").columns[-1].replace('"', '""')
    indexed.execute(change.format(last=f'"{last}"'))
    query = "FROM dbscan('t', 0.3, exclude := 'n', index := 'ix')"
    message = refusal(indexed, query)
    assert fault in message
    follow_advice(indexed, message)
    assert indexed.sql(query).fetchall() == indexed.sql("FROM dbscan('t', 0.3, exclude := 'n')").fetchall()


@pytest.mark.parametrize(
    "other",
    [
        {"columns": ["x0"]},
        {"metric": "cosine"},
        {"scale": "minmax"},
        {"weight": "n"},
        {"partition_by": "shop"},
    ],
)
def test_an_index_built_with_other_options_is_refused(indexed, other):
    query = f"FROM {call_sql('optics', index='ix', **{'columns': ['x0', 'x1']} | other)}"
    message = refusal(indexed, query)
    assert f"'ix' was built with {next(iter(other))} := " in message
    follow_advice(indexed, message)
    assert len(indexed.sql(query).fetchall()) == 400


@pytest.mark.parametrize(
    "change", ["shop = 'c' WHERE shop = 'a'", "shop = 'a' WHERE id = 1", "n = 7 WHERE id = 1"]
)
def test_groups_and_weights_are_in_the_fingerprint(indexed, change):
    build(indexed, 0.2, weight="n", partition_by="shop")
    indexed.execute(f"UPDATE t SET {change}")
    query = "FROM dbscan('t', 0.2, weight := 'n', partition_by := 'shop', index := 'ix')"
    assert "no longer matches" in refusal(indexed, query)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("region_query('t', [0, 0], 1)", "'t' is no grid index"),
        (
            "dbscan('t', 1, exclude := 'n', index := 't')",
            "CREATE TABLE ix AS FROM grid_index('t', 1.0, columns",
        ),
        ("region_query('ix', [0, 0, 0], 1)", "point has 3 values, but the index has 2"),
        ("region_query('ix', [0, NULL], 1)", "point must be a list of numbers"),
        ("region_query('ix', {x0: 1, y: 2}, 1)", "the index's features are ['x0', 'x1']"),
        ("region_query('ix', [0, 0], -1)", "radius must be a finite number from 0 up"),
        ("region_query('FROM grid_index(''SELECT [x0, x1] FROM t'', 1)', [99], 1)", "the index has 2"),
        ("grid_index('t', 0)", "eps must be"),
        ("grid_index('t', 1, columns := ['x0', 'shop'])", "Name it in partition_by"),
        ("grid_index('SELECT 91 AS lat, 0 AS lon', 1, metric := 'haversine')", "outside ±90"),
        ("grid_index('SELECT x0, x1 * 1e6 AS income FROM t', 1)", "scale := 'auto'"),
    ],
)
def test_bad_input_is_named(indexed, query, words):
    assert words in refusal(indexed, f"FROM {query}")


def test_labelling_in_place_keeps_the_index_valid(indexed):
    for _ in range(2):
        dbclust.label(indexed, "t", "dbscan", eps=0.2, exclude="n", index="ix")
    indexed.execute("DELETE FROM t WHERE id = 0")
    with pytest.raises(duckdb.Error, match=r"FROM grid_index\('t', 0.2, columns"):
        dbclust.label(indexed, "t", "dbscan", eps=0.2, exclude="n", index="ix")


def test_no_rows(indexed):
    indexed.execute("DELETE FROM t")
    build(indexed, 0.2, exclude="n", scale="standard")
    assert region(indexed, [0, 0], 1) == {}
    assert call(indexed, "dbscan", eps=1, exclude="n", scale="standard", index="ix")["id"] == []


def test_an_index_survives_a_reopen_and_parquet(tmp_path):
    options = {"scale": "robust", "partition_by": "shop"}
    with dbclust.connect(tmp_path / "db.duckdb") as con:
        make_table(con, blobs(400), id=np.arange(400), shop=np.array(["a", "b"] * 200))
        con.execute("ALTER TABLE t ALTER shop TYPE ENUM('a', 'b')")
        build(con, 0.2, **options)
        con.table("ix").to_parquet(str(tmp_path / "ix.parquet"))
        near, labels = region(con, blobs(400)[0], 0.3), call(con, "dbscan", eps=0.1, **options)
    with dbclust.connect(tmp_path / "db.duckdb") as con:
        for index in ("ix", str(tmp_path / "ix.parquet")):
            assert region(con, blobs(400)[0], 0.3, index) == near != {}
            assert call(con, "dbscan", eps=0.1, index=index, **options) == labels
        con.execute("DELETE FROM t WHERE id = 0")
        query = f"FROM {call_sql('dbscan', eps=0.1, index=index, **options)}"
        follow_advice(con, refusal(con, query))
        assert len(con.sql(query).fetchall()) == 399


def test_format_1_is_still_read_and_written(con):
    con.execute(f"CREATE TABLE t AS {FORMAT_1_SOURCE}")
    options = FORMAT_1_OPTIONS | {"eps": 0.25}
    assert call(con, "dbscan", index=str(FORMAT_1), **options) == call(con, "dbscan", **options)
    near = region(con, [0.25, -2], 0.2, FORMAT_1)
    assert near == pytest.approx({1: 0, 21: 1 / 6, 22: 1 / 9, 23: 1 / 6})
    assert call(con, "grid_index", **options) == con.read_parquet(str(FORMAT_1)).to_arrow_table().to_pydict()


def test_a_point_whose_squares_overflow_is_refused_not_answered_with_no_rows(con):
    con.execute("CREATE TABLE far_ix AS FROM grid_index('VALUES (0, 0), (1, 1)', 1)")
    assert len(con.sql("FROM region_query('far_ix', [1e140, 0], 1e308)").fetchall()) == 2
    with pytest.raises(duckdb.Error, match="range of float64"):
        con.sql("FROM region_query('far_ix', [1e300, 0], 1e308)")
