"""The model of auto_cluster."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from dbclust.choosing import auto_cluster, trials
from dbclust.execution.out_of_core import groups
from dbclust.models import auto_fits
from tests.helpers import call, shrink_memory
from tests.models.helpers import assert_predicts_the_fit, fit, predict


def make_shapes(con, count=400, seed=0, inner=0.6):
    """Rings in one group and blobs in the other, beside columns that are no features."""
    random = np.random.default_rng(seed)
    side, angles = np.arange(count) > inner * count, np.arange(count) * 2.39996 + seed
    rings = np.column_stack([np.cos(angles), np.sin(angles)]) * (1 + 3 * side[:, None])
    values = np.vstack(
        [rings + random.normal(0, 0.05, (count, 2)), random.normal(9 * side[:, None], 1, (count, 2))]
    )
    columns = {"id": np.arange(2 * count), "note": [f"note {n}" for n in range(2 * count)]}
    columns |= {"shape": np.repeat(["rings", "blobs"], count), "x": values[:, 0], "y": values[:, 1]}
    con.register("t", pa.table(columns))


def test_each_group_has_its_own_method_and_keeps_its_numbers(con):
    make_shapes(con)
    assert_predicts_the_fit(con, "auto_cluster", partition_by="shape")
    assert len(con.sql("SELECT DISTINCT method FROM m").fetchall()) == 2
    assert con.sql("SELECT DISTINCT center.note FROM m").fetchall() == [(None,)]
    con.execute("CREATE OR REPLACE TABLE m AS SELECT *, shape || cluster AS name FROM m")
    make_shapes(con, seed=1)
    assert True not in call(con, "cluster_drift", model="m")["drifted"]
    make_shapes(con, seed=1, inner=0.3)
    assert False not in call(con, "cluster_drift", model="m")["drifted"]
    before = predict(con)["cluster"]
    fit(con, "auto_cluster", "SELECT *, x * y AS later FROM t", init="m")
    assert predict(con)["cluster"] == before
    assert con.sql("SELECT count(*) FROM m WHERE name = shape || cluster").fetchall() == [(4,)]
    with pytest.raises(duckdb.Error, match="was made by auto_cluster"):
        fit(con, "kmeans", init="m")


@pytest.mark.parametrize(
    "columns",
    [
        "format('{:,.2f}', 1000 * x) AS price, y, ['a', 'b'][id % 2 + 1] AS kind, if(id % 9 > 0, x, NULL) AS z",
        "y * 9 AS lon, x * 5 AS lat, note",
        "('POINT(' || 12 * y || ' ' || x || ')')::GEOMETRY('OGC:CRS84') AS spot",
        "[x + 1 + i % 2 * y FOR i IN range(40)] AS e, note, y",
        "if(x > 4, 'far', 'near') AS place, if(y > 4, 'high', 'low') AS level",
    ],
    ids=["text numbers", "places", "points", "embedding", "categories"],
)
def test_the_model_reads_the_columns_as_they_were_chosen(con, columns):
    make_shapes(con)
    source = f"SELECT {columns} FROM t WHERE shape = 'blobs'"
    assert_predicts_the_fit(con, "auto_cluster", source, k=2)
    fewer = f"{source} AND (x > 4 OR id % 3 = 0)"
    before = predict(con, fewer)["cluster"]
    fit(con, "auto_cluster", fewer, init="m")
    assert np.mean(np.equal(predict(con, fewer)["cluster"], before)) > 0.8
    assert before.count(1) > before.count(0)


def test_a_gap_gets_a_label_though_the_fit_had_none(con):
    make_shapes(con)
    fit(con, "auto_cluster", "SELECT x, y FROM t WHERE shape = 'blobs'", k=2)
    assert None not in predict(con, "SELECT NULL::DOUBLE AS x, 9 AS y")["cluster"]


@pytest.mark.parametrize("in_blocks", [False, True])
def test_a_table_larger_than_the_sample(con, monkeypatch, in_blocks):
    for module in (trials, auto_cluster, auto_fits):
        monkeypatch.setattr(module, "sample_size", lambda table: 400)
    if in_blocks:
        monkeypatch.setattr(groups, "ROWS_HELD_FOR_A_GROUP", 100)
        shrink_memory(monkeypatch, 800, 200, 400)
    make_shapes(con, 1500)
    assert_predicts_the_fit(con, "auto_cluster", partition_by="shape")
    counted = "SELECT shape, cluster, count(*) FROM cluster_predict('t', 'm') GROUP BY ALL ORDER BY ALL"
    assert con.sql("SELECT shape, cluster, size FROM m").fetchall() == con.sql(counted).fetchall()
    make_shapes(con, 1500, seed=1)
    assert True not in call(con, "cluster_drift", model="m")["drifted"]
