"""Over the memory budget, a fit gives the very model that it gives in memory."""

import duckdb
import pytest

import dbclust
from dbclust.execution.out_of_core import groups
from tests.helpers import call, shrink_memory
from tests.models.helpers import CENTER_METHODS, fit, make_rows, own_options

XY = ["x0", "x1"]
GROUPED = {"columns": [*XY, "colour"], "partition_by": "part", "weight": "w", "scale": "standard"}


@pytest.fixture(scope="module")
def con():
    """Of the parts, one large group has weight and one has none; the others are small."""
    with dbclust.connect() as con:
        make_rows(con, 3000)
        con.execute("""
            CREATE OR REPLACE TABLE t AS SELECT * REPLACE (w * (part <> -2)::INT AS w)
            FROM (SELECT *, CASE WHEN id % 3 = 0 THEN id % 40 ELSE -(id % 3) END AS part FROM t)
        """)
        yield con


@pytest.fixture
def in_blocks(monkeypatch):
    """Calling it leaves room for a few hundred rows."""
    monkeypatch.setattr(groups, "ROWS_HELD_FOR_A_GROUP", 100)
    return lambda: shrink_memory(monkeypatch, 800, 200, 400)


def assert_same_model(con, in_blocks, method, source="t", **options):
    fit(con, method, source, name="whole", **options)
    in_blocks()
    fit(con, method, source, name="blocked", **options)
    assert con.sql("FROM blocked").fetchall() == con.sql("FROM whole").fetchall() != []


@pytest.mark.parametrize("options", [{"columns": XY}, GROUPED], ids=["plain", "grouped"])
@pytest.mark.parametrize("method", CENTER_METHODS)
def test_centre_based_models(con, in_blocks, method, options):
    assert_same_model(con, in_blocks, method, **options, **own_options(method))


def test_dbscan_on_small_groups(con, in_blocks):
    assert_same_model(
        con, in_blocks, "dbscan", "SELECT x0, x1, id % 9 AS g FROM t", eps=0.3, partition_by="g"
    )


def test_dbscan_on_a_large_table_is_refused(con, in_blocks):
    in_blocks()
    with pytest.raises(duckdb.Error, match=r"cluster_model: holding 3,000 rows.*memory budget"):
        fit(con, "dbscan", eps=0.3, columns=XY)


@pytest.mark.parametrize("method", ["kmeans", "kmedoids"])
def test_a_refit_with_another_k(con, in_blocks, method):
    fit(con, method, "SELECT * REPLACE (-x0 AS x0) FROM t WHERE part < 20", k=4, **GROUPED)
    assert_same_model(con, in_blocks, method, k=6, init="m")


@pytest.mark.parametrize(
    ("old", "options"),
    [("id < 900", {"columns": XY}), ("part < 20 AND id < 900", GROUPED), ("part > 20", GROUPED)],
    ids=["plain", "large group known", "large group new"],
)
def test_a_refit(con, in_blocks, old, options):
    fit(con, "kmeans", f"SELECT * REPLACE (-x0 AS x0) FROM t WHERE {old}", k=4, **options)
    refit = {"k": 4, "init": "m", "weight": "w"}
    expected = call(con, "kmeans", **refit)
    assert_same_model(con, in_blocks, "kmeans", **refit)
    found = call(con, "kmeans", **refit)
    assert (found["cluster"], found["cluster_distance"]) == (
        expected["cluster"],
        expected["cluster_distance"],
    )
