"""`dbscan` and `grid_index` over the memory budget, through SQL, against the same call within it."""

import duckdb
import numpy as np
import pytest

from dbclust.algorithms.dbscan import passes
from dbclust.algorithms.dbscan.tiling import cut
from dbclust.execution.out_of_core import sizes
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
    ],
    ids=str,
)
def test_an_index_is_built_in_blocks_and_feeds_the_tiles(skewed, shrink, options):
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


def test_a_low_memory_limit_takes_the_tiles(con, tmp_path, monkeypatch):
    make_table(con, blobs(700_000, count=12))
    query = "SELECT sum(hash(x0, x1, cluster, cluster_role)), max(cluster) FROM dbscan('t', 0.003)"
    whole = con.sql(query).fetchall()
    con.execute(f"SET threads = 2; SET temp_directory = '{tmp_path}'; SET memory_limit = '128MB'")
    tiles, merge = [], passes.merge_tiles
    monkeypatch.setattr(passes, "merge_tiles", lambda found: tiles.extend(found) or merge(found))
    assert con.sql(query).fetchall() == whole
    assert len(tiles) > 3


def test_what_cannot_be_cut_is_refused(con, shrink):
    make_table(con, np.random.default_rng(0).normal(size=(3000, 30)))
    shrink()
    with pytest.raises(duckdb.Error, match=r"dbscan: .* needs about .* memory budget .* use kmeans or birch"):
        call(con, "dbscan", eps=5)
    with pytest.raises(duckdb.Error, match="give eps as a number"):
        call(con, "dbscan", eps="auto")
