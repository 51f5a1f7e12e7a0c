import datetime
import decimal
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import dbclust

ROWS = {"name": list("abcde"), "x": [0.0, 0.1, 0.2, 5.0, None], "y": [0.0, 0.0, 0.1, 5.0, 1.0]}
LABELS = [0, 0, 0, -1, None]


def labels(relation):
    return [label for (label,) in relation.select("cluster").fetchall()]


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        pa.record_batch,
        lambda rows: pa.table(rows).to_reader(),
        lambda rows: pyarrow.dataset.dataset(pa.table(rows)),
    ],
)
def test_frames(make):
    result = dbclust.cluster(make(ROWS), "dbscan", eps=0.5, min_pts=2)
    assert isinstance(result, duckdb.DuckDBPyRelation)
    assert result.columns == ["name", "x", "y", "cluster", "cluster_role"]
    assert labels(result) == labels(result) == LABELS
    assert duckdb.sql("SELECT count(cluster) FROM result").fetchall() == [(4,)]
    assert not duckdb.sql("SHOW TABLES").fetchall()


def test_a_matrix_and_a_vector():
    assert labels(dbclust.cluster(np.array([[0, 0.5], [0, 1], [9, 9]]), "kmeans", k=2)) == [0, 0, 1]
    assert labels(dbclust.cluster(np.array([0, 1, 9]), "kmeans", k=2)) == [0, 0, 1]


def test_a_relation_stays_lazy_on_its_connection(con):
    con.execute("BEGIN; CREATE TEMP TABLE t AS SELECT unnest([0.0, 0.1, 5, -9]) AS x")
    result = dbclust.cluster(con.table("t").filter("x >= 0"), "kmeans", k=2)
    con.execute("INSERT INTO t VALUES (5.1), (5.2)")
    assert labels(result) == [1, 1, 0, 0, 0]
    assert labels(dbclust.cluster(result, "kmeans", k=1)) == [0] * 5
    assert con.sql("SELECT count(*) FROM result JOIN t USING (x)").fetchall() == [(5,)]


def test_a_relation_of_a_plain_connection_keeps_its_types():
    with duckdb.connect() as plain:
        plain.begin()
        rows = plain.sql("SELECT unnest([0.0, 0.1, 5]) AS x, uuid() AS u, 'b'::ENUM('b', 'a') AS \"e e\"")
        result = dbclust.cluster(rows, "kmeans", k=2)
        assert plain.sql("SELECT 1").fetchall() == [(1,)]
    assert labels(result) == [0, 0, 1]
    assert [str(type_) for type_ in result.types[:3]] == ["DECIMAL(11,1)", "UUID", "ENUM('b', 'a')"]


def test_paths_queries_and_tables(con, tmp_path):
    path = tmp_path / "it's here.csv"
    pl.DataFrame(ROWS).write_csv(path)
    con.read_csv(str(path)).create("t")
    for source in (path, "t", "FROM t"):
        assert labels(dbclust.cluster(source, "dbscan", connection=con, eps=0.5, min_pts=2)) == LABELS


@pytest.mark.parametrize(
    "options",
    [
        {"eps": np.float32(0.5), "min_pts": np.int64(2), "columns": ("x", np.str_("y"))},
        {"eps": decimal.Decimal("0.5"), "min_pts": 2.0, "columns": pd.Index(["x", "y"]), "scale": None},
        {"eps": np.array(0.5), "min_pts": 2, "columns": np.array(["x", "y"])},
    ],
)
def test_numpy_and_other_values_as_options(options):
    assert labels(dbclust.cluster(pa.table(ROWS), "dbscan", **options)) == LABELS


def test_a_model_as_a_relation_or_a_frame(con):
    rows = pa.table(ROWS)
    model = dbclust.cluster(rows, "cluster_model", method="kmeans", k=2)
    con.from_arrow(rows).create("t")
    for form in (model, model.to_arrow_table()):
        assert labels(dbclust.cluster(rows, "cluster_predict", model=form)) == [0, 0, 0, 1, None]
        dbclust.label(con, "t", "cluster_predict", model=form)
        assert labels(con.table("t")) == [0, 0, 0, 1, None]


def test_centres_as_a_matrix():
    result = dbclust.cluster(pa.table(ROWS), "kmeans", k=2, init=np.array([[0, 0], [5, 5.5]]))
    assert labels(result) == [0, 0, 0, 1, None]


def test_a_float_arrives_to_the_last_bit():
    for eps in np.random.default_rng(0).random(20).tolist():
        rows = pa.table({"x": [0.0, eps, -np.nextafter(eps, 2)]})
        assert labels(dbclust.cluster(rows, "dbscan", eps=eps, min_pts=2)) == [0, 0, -1]


@pytest.mark.parametrize(
    "gap",
    [datetime.timedelta(minutes=10), pd.Timedelta("10min"), np.timedelta64(600 * 10**9, "ns"), "10 minutes"],
)
def test_lengths_of_time(gap):
    rows = pd.DataFrame({"x": 0.0, "at": pd.to_datetime([0, 600, 1201], unit="s")})
    assert labels(dbclust.cluster(rows, "dbscan", eps=1, min_pts=2, time="at", max_gap=gap)) == [0, 0, -1]


@pytest.mark.parametrize(
    ("method", "options", "error", "message"),
    [
        ("dbscam", {}, dbclust.ArgumentError, "there is no function 'dbscam'"),
        ("dbscan", {"eps": -1}, dbclust.ArgumentError, "dbscan: eps must be"),
        ("dbscan", {"eps": True}, dbclust.ArgumentError, r"not true\.$"),
        ("dbscan", {"eps": {1}}, dbclust.ArgumentError, "dbscan: eps must be"),
        ("dbscan", {"eps": 1, "min_samples": 2}, dbclust.ArgumentError, "no option min_samples"),
        (
            "dbscan",
            {"eps": 1, "columns": "x,y"},
            dbclust.ArgumentError,
            r"Did you mean columns=\['x', 'y'\]\?$",
        ),
        ("dbscan", {"eps": 1, "weight": "w"}, dbclust.DataError, r"^dbscan: weight 'w' holds -1.*source\.$"),
    ],
)
def test_errors_are_our_own(method, options, error, message):
    with pytest.raises(error, match=message):
        dbclust.cluster(pa.table(ROWS | {"w": [-1] * 5}), method, **options)
    assert not duckdb.sql("SHOW TABLES").fetchall()


def test_what_is_no_table_is_refused():
    with pytest.raises(dbclust.ArgumentError, match="not list"):
        dbclust.cluster([1, 2], "kmeans", k=2)


def test_importing_loads_nothing_heavy():
    check = (
        "import sys, dbclust.cli; assert not {'numba', 'pandas', 'matplotlib', 'pyspark'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
