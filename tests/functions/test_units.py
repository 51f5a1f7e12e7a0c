"""Radii such as '5 km'."""

import duckdb
import pytest

import dbclust
from dbclust.functions.calls import check_call
from dbclust.functions.options import Length
from dbclust.functions.registry import find_function
from dbclust.runtime.errors import ArgumentError


@pytest.mark.parametrize(
    ("text", "metres"),
    [("500 m", 500), ("1.1km", 1100), (" 3 Miles ", 4828.032), ("1e2 ft", 30.48), (".5 nmi", 926)]
    + [(text, None) for text in ("5", "km", "-5 km", "0 m", "5 kg", "1,5 km", "1e999 m", "nan m")],
)
def test_a_length_is_read_as_metres(text, metres):
    assert Length().read(text) == metres


@pytest.mark.parametrize(
    ("function", "option", "others"),
    [
        ("dbscan", "eps", {}),
        ("optics", "cut", {}),
        ("agnes", "cut", {}),
        ("diana", "cut", {}),
        ("birch", "threshold", {}),
        ("density_peaks", "dc", {}),
        ("density_peaks", "min_delta", {}),
        ("hdbscan", "min_radius", {}),
        ("grid_index", "eps", {}),
        ("cluster_model", "eps", {"method": "dbscan"}),
    ],
)
def test_every_radius_takes_a_unit_under_haversine_alone(function, option, others):
    function, arguments = find_function(function), {"source": "t", option: "5 km", **others}
    assert check_call(function, arguments | {"metric": "haversine"})[option] == 5000
    with pytest.raises(ArgumentError, match=f"give {option} := 5000. .* use metric := 'haversine'"):
        check_call(function, arguments)
    with pytest.raises(ArgumentError, match="Under haversine it is in metres, or has a unit"):
        check_call(function, arguments | {option: "5 leagues"})


def test_a_search_takes_a_unit_if_its_index_is_on_the_globe():
    with dbclust.connect() as con:
        con.execute("CREATE TABLE t AS SELECT range / 100 AS lat, 0.0 AS lon FROM range(10)")
        con.execute("CREATE TABLE globe AS FROM grid_index('t', '2 km', metric := 'haversine')")
        con.execute("CREATE TABLE flat AS FROM grid_index('t', 0.02, metric := 'euclidean')")
        assert len(con.sql("FROM region_query('globe', [0, 0], '3 mi')").fetchall()) == 5
        with pytest.raises(duckdb.Error, match="build the index with metric := 'haversine'"):
            con.sql("FROM region_query('flat', [0, 0], '3 mi')")
