"""`dbscan` and `grid_index` over the memory budget, through SQL, against the same call within it."""

import duckdb
import numpy as np
import pytest

from dbclust.algorithms.dbscan import passes
from dbclust.algorithms.dbscan.tiling import cut, slabs
from dbclust.execution.out_of_core import sizes, sweep
from tests.helpers import blobs, call, call_sql, make_table


@pytest.fixture
def shrink(monkeypatch):
    """Call it to make blocks and tiles tiny. The list that it gives collects the cuts."""

    def shrink():
        cuts, plan_cut = [], cut.plan_cut
        monkeypatch.setattr(sizes, "for_width", lambda width: sizes.Sizes(500, 100, 700))
        monkeypatch.setattr(cut, "tile_capacity", lambda form, memory: 400)
        monkeypatch.setattr(cut, "plan_cut", lambda *given: cuts.append(plan_cut(*given)) or cuts[-1])
        return cuts

    return shrink


@pytest.fixture
def skewed(con):
    """Half of the rows are in one cell, one group is large, and some values are missing."""
    random = np.random.default_rng(0)
    values = random.permutation(np.vstack([blobs(3000, spread=0.4), random.normal(0.5, 0.002, (3000, 2))]))
    values[::97, 1] = np.nan
    shop = np.where(random.random(6000) < 0.8, 0, random.integers(1, 30, 6000))
    make_table(con, values, shop=shop, n=random.choice([0, 0.5, 1, 3], 6000), at=random.integers(0, 9, 6000))
    con.execute("CREATE TABLE t2 AS SELECT * REPLACE (CASE WHEN isfinite(x1) THEN x1 END AS x1) FROM t")
    con.execute("DROP TABLE t; ALTER TABLE t2 RENAME TO t")
    return con


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"eps": 100},
        {"min_pts": 1, "metric": "manhattan"},
        {"weight": "n", "metric": "chebyshev"},
        {"scale": "robust", "eps": 0.5, "partition_by": "shop"},
        {"scale": "standard", "metric": "cosine", "eps": 1e-5},
        {"metric": "haversine", "eps": 5000},
        {"time": "at", "max_gap": 1, "partition_by": "shop"},
    ],
    ids=str,
)
def test_tiles_give_the_labels_of_one_block(skewed, shrink, options):
    options = {"eps": 0.05, "columns": ["x0", "x1"]} | options
    whole = call(skewed, "dbscan", **options)
    cuts = shrink()
    assert call(skewed, "dbscan", **options) == whole
    assert cuts[0].first_region > 1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": "standard"},
        {"partition_by": "shop"},
        {"scale": "robust", "weight": "n", "partition_by": "shop"},
        {"scale": "auto", "missing": "impute", "column_weights": {"x0": 2}, "partition_by": "shop"},
    ],
    ids=str,
)
def test_an_index_is_built_and_checked_in_blocks(skewed, shrink, options):
    options = options | {"eps": 0.05, "columns": ["x0", "x1"]}
    whole, index = call(skewed, "dbscan", **options), call(skewed, "grid_index", **options)
    cuts = shrink()
    skewed.execute(f"CREATE TABLE ix AS FROM {call_sql('grid_index', **options)}")
    built = skewed.table("ix").to_arrow_table().to_pydict()
    # Any row of a group may hold its scaling.
    assert [*filter(None, built.pop("grid_scaling", []))] == [*filter(None, index.pop("grid_scaling", []))]
    assert built == index
    assert call(skewed, "dbscan", index="ix", **options) == whole and cuts
    skewed.execute("DELETE FROM t WHERE rowid = 1")
    with pytest.raises(duckdb.Error, match="no longer matches"):
        call(skewed, "dbscan", index="ix", **options)


@pytest.fixture
def swept(con, shrink, monkeypatch):
    """Checks a call on the table `ix` in tiny tiles. Gives how many slabs there were, and how many were shuffled."""
    random = np.random.default_rng(0)
    values = random.uniform(0, (80, 2), (9000, 2))
    others = {"shop": (random.random(9000) < 0.7) * 99 + random.integers(0, 2, 9000) * (values[:, 0] < 2)}
    make_table(con, values, n=random.choice([0, 0.5, 1, 3], 9000), at=values[:, 0].round(), **others)
    con.execute("UPDATE t SET x1 = NULL WHERE rowid % 97 = 0")

    def check(**options):
        options = {"eps": 0.15, "columns": ["x0", "x1"]} | options
        whole, worked, shuffled = call(con, "dbscan", "ix", **options), [], []
        shrink()
        monkeypatch.setattr(cut, "tile_capacity", lambda form, memory: 1200)
        cluster, add = slabs.cluster_slab, sweep.Sweep.add
        monkeypatch.setattr(slabs, "cluster_slab", lambda *given: worked.append(1) or cluster(*given))
        monkeypatch.setattr(sweep.Sweep, "add", lambda *given: shuffled.append(add(*given)) or shuffled[-1])
        assert call(con, "dbscan", "ix", **options) == whole
        return len(worked), len({key for _, tiles in shuffled for key, _ in tiles if key >> 32})

    return check


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight": "n", "metric": "chebyshev"},
        {"scale": "robust", "eps": 0.01, "partition_by": "shop"},
        {"metric": "haversine", "eps": 15_000},
    ],
    ids=str,
)
def test_an_index_as_the_source_is_not_shuffled(con, swept, options):
    built = {"eps": 0.15, "columns": ["x0", "x1"]} | options
    con.execute(f"CREATE TABLE ix AS FROM {call_sql('grid_index', **built)}")
    worked, shuffled = swept(**options)
    assert worked > 5 and not shuffled


@pytest.mark.parametrize(
    ("change", "stays_in_order"),
    [
        ("DELETE FROM ix WHERE hash(x0) % 5 = 0 OR x0 BETWEEN 30 AND 40", True),
        ("UPDATE ix SET x0 = x0 + 1, x1 = 2 - x1 WHERE hash(x0) % 9 = 0", True),
        ("UPDATE ix SET grid_key_1 = 0, grid_key_2 = NULL, grid_row_id = 7", True),
        ("UPDATE ix SET x0 = 79 WHERE rowid = 5", False),
        ("INSERT INTO ix BY NAME FROM t LIMIT 500", False),
        ("CREATE OR REPLACE TABLE ix AS FROM ix ORDER BY grid_row_id", False),
    ],
)
def test_a_changed_index_gets_the_labels_of_its_rows_as_they_are(con, swept, change, stays_in_order):
    con.execute("CREATE TABLE ix AS FROM grid_index('t', 0.15, columns := ['x0', 'x1'])")
    con.execute(change)
    assert bool(swept()[0]) == stays_in_order


def test_rows_in_time_order_are_swept_and_keep_previous_numbers(con, swept):
    con.execute('CREATE TABLE ix AS SELECT *, ("at" // 7)::INTEGER AS old FROM t ORDER BY "at"')
    assert swept(columns=["x1"], eps=0.01, time="at", max_gap=1, previous="old")[0] > 5


def test_slabs_that_outgrow_the_budget_are_shuffled_after_all(con, swept, monkeypatch):
    con.execute("CREATE TABLE ix AS FROM t ORDER BY x0")
    monkeypatch.setattr(sweep.Sweep, "_is_complete", lambda self, key: key % 2 and not self._unseen.any())
    monkeypatch.setattr(sweep.Sweep, "_is_full", lambda self: any(key % 2 == 0 for key in self._held))
    worked, shuffled = swept()
    assert worked > shuffled > 0


def test_a_low_memory_limit_takes_the_tiles(con, tmp_path, monkeypatch):
    make_table(con, blobs(700_000, count=12))
    query = "SELECT sum(hash(x0, x1, cluster, cluster_role)), max(cluster) FROM dbscan('t', 0.003)"
    whole = con.sql(query).fetchall()
    con.execute(f"SET threads = 2; SET temp_directory = '{tmp_path}'; SET memory_limit = '128MB'")
    tiles, merge = [], passes.merge_tiles
    monkeypatch.setattr(passes, "merge_tiles", lambda found: tiles.extend(found) or merge(found))
    assert con.sql(query).fetchall() == whole
    assert len(tiles) > 3
    con.execute("CREATE OR REPLACE TABLE t AS FROM grid_index('t', 0.003)")
    monkeypatch.delattr(cut, "plan_cut")
    assert con.sql(query).fetchall() == whole


def test_what_cannot_be_cut_is_refused(con, shrink):
    make_table(con, np.random.default_rng(0).normal(size=(3000, 30)))
    shrink()
    with pytest.raises(duckdb.Error, match=r"dbscan: .* needs about .* memory budget .* use kmeans or birch"):
        call(con, "dbscan", eps=5)
    with pytest.raises(duckdb.Error, match="give eps as a number"):
        call(con, "dbscan", eps="auto")
