"""Rows exactly `max_gap` apart are neighbours, however large the times are."""

import re

import duckdb
import numpy as np
import pytest

from dbclust.features.times import TimeScale
from tests.helpers import call, call_sql, shrink_memory

START = 1_700_000_000_123_456_789
DAY = 86_400 * 10**9


def clusters(con, **options):
    source = call_sql("dbscan", eps=1, min_pts=2, columns="x", time="seen", **options)
    return [cluster for (cluster,) in con.sql(f"SELECT cluster FROM {source}").fetchall()]


@pytest.fixture(params=["in memory", "in blocks"])
def either_way(request, monkeypatch):
    if request.param == "in blocks":
        shrink_memory(monkeypatch, 100, 50, 80)


@pytest.mark.parametrize("type_", ["BIGINT", "UBIGINT", "DECIMAL(20, 0)"])
@pytest.mark.parametrize("gap", [1, 1000, 1_000_000_007])
def test_nanoseconds_are_compared_exactly(con, either_way, type_, gap):
    seen = f"CASE WHEN i < 200 THEN {START} + i * {gap} + (i >= 120)::INTEGER END::{type_}"
    con.execute(f"CREATE TABLE t AS SELECT 0.0 AS x, {seen} AS seen FROM range(201) AS numbers(i)")
    assert clusters(con, max_gap=gap) == [0] * 120 + [1] * 80 + [None]
    assert clusters(con, max_gap=gap - 1) == [-1] * 200 + [None]


def test_years_of_nanoseconds_and_a_model_of_them(con):
    con.execute(
        f"CREATE TABLE t AS SELECT 0.0 AS x, {START} + i * {DAY + 1} AS seen FROM range(2000) AS r(i)"
    )
    assert clusters(con, max_gap=DAY + 1) == [0] * 2000
    assert clusters(con, max_gap=DAY - 100) == [-1] * 2000
    with pytest.raises(duckdb.Error, match="cannot resolve a max_gap of 3") as raised:
        clusters(con, max_gap=3)
    assert set(clusters(con, max_gap=int(re.search(r"max_gap := (\d+)", str(raised.value))[1]))) == {-1}

    options = f"eps := 1, min_pts := 2, columns := 'x', time := 'seen', max_gap := {DAY + 1}"
    con.execute(f"CREATE TABLE m AS FROM cluster_model('t', 'dbscan', {options})")
    for shift, type_, expected in ((1, "BIGINT", 0), (100, "BIGINT", -1), (-900, "DOUBLE", 0)):
        later = f"SELECT 0.0 AS x, (max(seen) + {DAY + shift})::{type_} AS seen FROM t"
        assert call(con, "cluster_predict", later, model="m")["cluster"] == [expected]
    assert call(con, "cluster_predict", model="m")["cluster"] == [0] * 2000


def test_rounding_never_parts_neighbours_and_joins_only_within_a_step():
    random = np.random.default_rng(0)
    for period in random.integers(64, 2**50, 50).tolist():
        scale, times = TimeScale(period, START // period, 64), START + random.integers(0, 2**57, 1000)
        assert (scale.floats(times + period) - scale.floats(times) <= period).all()
        assert (scale.floats(times + period + 128) - scale.floats(times) > period).all()


def test_timestamps_in_nanoseconds(con):
    con.execute(f"""CREATE TABLE t AS SELECT 0.0 AS x, make_timestamp_ns({START} + i * 1000000) AS seen
        FROM range(300) AS numbers(i)""")
    assert clusters(con, max_gap="1 millisecond") == [0] * 300
    assert clusters(con, max_gap="999 microseconds") == [-1] * 300


@pytest.mark.parametrize("months", [1, 3, 12])
def test_months_are_refused_and_the_days_offered_join_the_series(con, months):
    con.execute(f"""CREATE TABLE t AS SELECT 0.0 AS x, DATE '2019-01-01' + to_months(i * {months}) AS seen
        FROM range(40) AS numbers(i)""")
    query = "SELECT DISTINCT cluster FROM dbscan('t', 1, 2, columns := 'x', time := 'seen', max_gap := {})"
    with pytest.raises(duckdb.Error, match="Months differ in length") as raised:
        con.sql(query.format(f"INTERVAL {months} MONTH"))
    assert con.sql(query.format(re.search(r"INTERVAL \d+ DAY", str(raised.value))[0])).fetchall() == [(0,)]
