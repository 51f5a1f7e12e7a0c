"""Outlines are valid, cover their rows, and land in the right place."""

import json

import duckdb
import numpy as np
import pyarrow.parquet as parquet
import pytest
import shapely
from click.testing import CliRunner

import dbclust
from dbclust.algorithms.distances.metrics import EARTH_RADIUS
from dbclust.cli import main
from dbclust.functions.reports import cluster_outlines

GLOBE = "metric := 'haversine'"


def store(con, clusters, names=("lon", "lat")):
    places = np.vstack(clusters).astype(float)
    labels = np.repeat(np.arange(len(clusters)), [len(own) for own in clusters])
    con.register("given", {names[1]: places[:, 1].copy(), names[0]: places[:, 0].copy(), "cluster": labels})
    con.execute("CREATE OR REPLACE TABLE t AS FROM given")


def outlines(con, options, source="t"):
    rows = con.execute(
        f"SELECT ST_AsWKB(outline), area FROM cluster_outlines('{source}', {options})"
    ).fetchall()
    return [shapely.from_wkb(wkb) for wkb, _ in rows], [area for _, area in rows]


def awkward_clusters():
    rng = np.random.default_rng(0)
    along = rng.uniform(-1, 1, (30, 1))
    shapes = [np.zeros((1, 2)), np.zeros((3, 2)), [[-0.1, 0], [0.3, 0.2]], along * [1, 0], along * [0, 1]]
    shapes += [along * [0.3, 0.7], rng.normal(size=(200, 2)), rng.integers(-3, 4, (60, 2)) / 10]
    shapes += [rng.normal(size=(20, 2)) * 1e-9, rng.uniform(-1, 1, (50, 2)) * [179, 4]]
    clusters = [
        np.add(shape, center) for center in ([13.4, 52.5], [180, -17], [-180, 85]) for shape in shapes
    ]
    clusters = [np.column_stack(((own[:, 0] + 180) % 360 - 180, own[:, 1].clip(-90, 90))) for own in clusters]
    return [*clusters, np.array([[180, 1], [-180, 2]]), np.array([[0, 90], [120, 90], [-120, 90]])]


@pytest.mark.parametrize("shape", ["concave", "convex"])
@pytest.mark.parametrize("metric", ["haversine", "euclidean"])
def test_outlines_are_valid_and_cover_their_rows_in_any_order(con, shape, metric):
    store(con, clusters := awkward_clusters())
    options = f"shape := '{shape}', metric := '{metric}'"
    found, _ = outlines(con, options)
    for outline, places in zip(found, clusters, strict=True):
        assert outline.is_valid and outline.covers(shapely.multipoints(places))
        assert shapely.box(-180, -90, 180, 90).covers(outline)
    assert outlines(con, options, "FROM t ORDER BY hash(lat, lon)")[0] == found


def test_areas_are_square_metres_wherever_the_cluster_lies(con):
    box = np.array([[-1, 59], [1, 59], [1, 61], [-1, 61]])
    across = np.column_stack((179 * np.sign(box[:, 0]), box[:, 1]))
    store(con, [box, across, box + np.array([350, 0]), [[0, -89], [120, -89], [-120, -89]], across[:2]])
    found, areas = outlines(con, GLOBE)
    band = EARTH_RADIUS**2 * np.radians(2) * np.diff(np.sin(np.radians([59, 61])))[0]
    cap = 2 * np.pi * EARTH_RADIUS**2 * (1 - np.sin(np.radians(89)))
    assert areas == pytest.approx([band, band, band, cap, 0], rel=1e-6)
    assert len(found[1].geoms) == 2 and found[1].area == pytest.approx(4, rel=1e-6)
    assert found[2].bounds == (-11, 59, -9, 61)


def test_a_concave_outline_leaves_a_bay_out(con):
    places = np.random.default_rng(0).uniform(0, 3, (3000, 2))
    store(con, [places[(places[:, 0] < 1) | (places[:, 1] < 1)]], "xy")
    concave, convex = (
        outlines(con, f"'{shape}', columns := ['x', 'y']")[1][0] for shape in ("concave", "convex")
    )
    assert 4.6 < concave < 5.2 and 6.5 < convex < 7


def test_it_takes_the_fit_with_its_groups_and_weights_and_leaves_noise_out(con):
    con.execute(
        """CREATE TABLE t AS SELECT *, 7 AS height FROM (VALUES ('b', 10, 179.9, 2), ('b', 10, -179.9, 2),
        ('b', 50, 0, 1), ('a', 1, 2, 3), ('a', NULL, 2, 1)) AS towns(land, lat, lon, people)"""
    )
    fit = f"FROM dbscan('t', '30 km', 2, {GLOBE}, partition_by := 'land', weight := 'people')"
    result = con.sql(
        f"""SELECT land, cluster, size, round(center['lat']), round(abs(center['lon'])), ST_CRS(outline)
        FROM cluster_outlines($${fit}$$)"""
    )
    assert result.fetchall() == [("a", 0, 3, 1, 2, "OGC:CRS84"), ("b", 0, 4, 10, 180, "OGC:CRS84")]
    assert outlines(con, GLOBE, "SELECT lat, lon, -1 AS cluster FROM t") == ([], [])


def test_a_latitude_and_longitude_are_found_among_other_columns(con):
    store(con, [[[0, 0], [1, 0], [0, 1]]])
    wider = "SELECT *, lat * 1000 AS depth FROM t"
    fit = f"FROM kmeans(''{wider}'', 1, scale := ''standard'', metric := ''euclidean'')"
    for source in (wider, fit):
        assert outlines(con, "'concave'", source) == outlines(con, GLOBE)


def test_refusals(con, monkeypatch):
    con.execute("CREATE TABLE t AS SELECT 1.5 AS x, 2.5 AS y, 3.5 AS z, 0 AS cluster")
    with pytest.raises(duckdb.Error, match=r"needs two coordinates.*columns := \['x', 'y'\]"):
        outlines(con, "'convex'")
    monkeypatch.setattr(cluster_outlines, "find_spec", lambda name: None)
    with pytest.raises(duckdb.Error, match=r"pip install 'dbclust\[geo\]'"):
        outlines(con, "'concave', exclude := 'z'")


def test_files_hold_longitude_first_and_a_projected_system_is_not_lost(tmp_path):
    def write(source, name, *flags):
        return CliRunner().invoke(main, ["cluster_outlines", source, "-o", str(tmp_path / name), *flags])

    place = "SELECT 52.5 AS lat, 13.5 AS lon, 0 AS cluster"
    for name in ("out.geojson", "out.parquet"):
        assert write(place, name, "--metric", "haversine").exit_code == 0
    [feature] = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"] == [13.5, 52.5] and feature["properties"]["size"] == 1
    assert (
        json.loads(parquet.read_metadata(tmp_path / "out.parquet").metadata[b"geo"])["primary_column"]
        == "outline"
    )

    projected = "SELECT ST_SetCRS('POINT(1500000 6900000)'::GEOMETRY, 'EPSG:3857') AS place, 0 AS cluster"
    assert "GeoJSON holds longitude and latitude" in write(projected, "flat.geojson").output
    assert not (tmp_path / "flat.geojson").exists()


def test_the_picture_joins_the_halves_at_the_date_line(con):
    store(con, [[[179, 0], [-179, 0], [-179, 2]], [[175, 1]]])
    [axes] = dbclust.plot(con.sql(f"FROM cluster_outlines('t', {GLOBE})")).axes
    assert len(axes.collections[0].get_paths()) == 3
    assert axes.get_xlabel() == "longitude" and 174 < axes.get_xlim()[0] < axes.get_xlim()[1] < 182
