"""The stored grid: searching it, and clustering it in memory and past it.

    python -m benchmarks.grid point points memory large [--shape places] [--rows 1e8 --memory-limit 1GB]

point:  `region_query` for one point, against a full scan.
points: for a table of 100,000 points, against SciPy's k-d tree.
memory: `dbscan` on the index, and with `index :=`, against the same call on the table.
large:  likewise in a database file under the memory limit, once each and in a fresh process.

Places are measured by haversine. The radius gives a row about 30 neighbours, and every result is stored in a table.
"""

import argparse
import itertools
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks import data, timing
from dbclust.algorithms.distances.metrics import EARTH_RADIUS

_POINTS = 100_000
_SAMPLE = 200_000


class Tables(NamedTuple):
    """A database file with the rows `t`, their index `ix`, and the points `p`."""

    path: str
    eps: float
    on_globe: bool

    @property
    def options(self) -> str:
        return f"{self.eps}e0, columns := ['x0', 'x1']" + ", metric := 'haversine'" * self.on_globe

    def in_memory(self) -> duckdb.DuckDBPyConnection:
        con = timing.connect()
        con.execute(f"ATTACH '{self.path}' AS stored (READ_ONLY); COPY FROM DATABASE stored TO memory")
        return con


def on_sphere(places: data.Matrix) -> data.Matrix:
    """In metres from the Earth's centre."""
    return EARTH_RADIUS * data.unit_vectors(places)


def make_tables(path: str, shape: str, rows: int) -> Tables:
    on_globe = shape == "places"
    size = rows / len(data.rows_of(shape, rows, 2)) if on_globe else 1
    values = data.rows_of(shape, rows, 2, size)
    if on_globe:
        values[:, 0] = values[:, 0].clip(-90, 90)
    sample = values[np.random.default_rng(0).permutation(len(values))[:_SAMPLE]]
    eps = (
        data.eps_for_neighbors(on_sphere(sample) if on_globe else sample, 30)
        * (len(sample) / len(values)) ** 0.5
    )
    tables = Tables(path, round(eps, 6), on_globe)
    with timing.connect(path) as con:
        for name, own in (("t", values), ("p", sample[:_POINTS])):
            con.from_arrow(data.table(own).append_column("id", pa.array(np.arange(len(own))))).create(name)
        con.sql(f"FROM grid_index('p', {tables.options})").fetchall()
        began = time.perf_counter()
        con.execute(f"CREATE TABLE ix AS FROM grid_index('t', {tables.options})")
        print(f"{shape}, {len(values):,} rows, eps {eps:.3g}: built in {time.perf_counter() - began:.1f} s")
    return tables


def time_point(tables: Tables) -> None:
    """Each turn has a new point, so that no plan is reused."""
    con = tables.in_memory()
    # DuckDB multiplies several times faster than it takes a power.
    scan = "sqrt((x0 - {0}e0) * (x0 - {0}e0) + (x1 - {1}e0) * (x1 - {1}e0))"
    if tables.on_globe:
        rise, turn = "sin(radians(x0 - {0}e0) / 2)", "sin(radians(x1 - {1}e0) / 2)"
        rings = "cos(radians(x0)) * cos(radians({0}e0))"
        scan = f"{2 * EARTH_RADIUS} * asin(sqrt({rise} * {rise} + {rings} * {turn} * {turn}))"
    queries = {
        "region_query": f"FROM region_query('ix', [{{0}}e0, {{1}}e0], {tables.eps})",
        "full scan": f"SELECT *, {scan} AS distance FROM t WHERE distance <= {tables.eps}",
    }
    centers = con.sql("SELECT x0, x1 FROM p LIMIT 8").fetchall()
    found: dict[str, list[Any]] = {name: [] for name in queries}

    def search(name: str) -> None:
        found[name].append(len(con.sql(queries[name].format(*centers[len(found[name])])).fetchall()))

    seconds = timing.median_seconds({name: partial(search, name) for name in queries}, len(centers) - 1)
    assert found["region_query"] == found["full scan"]
    print("  one point:", ", ".join(f"{name} {own * 1e3:.1f} ms" for name, own in seconds.items()))


def by_tree(con: duckdb.DuckDBPyConnection, tables: Tables, with_two_trees: bool) -> None:
    """From the tables to a table of ids and distances, with the options under which the tree builds soonest."""
    from scipy.spatial import cKDTree

    rows, points = (con.table(name).fetchnumpy() for name in ("t", "p"))
    values, targets = (np.column_stack([own["x0"], own["x1"]]) for own in (rows, points))
    radius = tables.eps
    if tables.on_globe:
        values, targets = on_sphere(values), on_sphere(targets)
        radius = 2 * EARTH_RADIUS * np.sin(radius / EARTH_RADIUS / 2)
    tree = cKDTree(values, leafsize=64, balanced_tree=False, compact_nodes=False)
    if with_two_trees:
        found = cKDTree(targets).sparse_distance_matrix(tree, radius, output_type="ndarray")
        point, row, distances = found["i"], found["j"], found["v"].copy()
    else:
        lists = tree.query_ball_point(targets, radius, workers=-1, return_sorted=False)
        point = np.arange(len(lists)).repeat([len(own) for own in lists])
        row = np.fromiter(itertools.chain.from_iterable(lists), np.int64, len(point))
        distances = np.linalg.norm(values[row] - targets[point], axis=1)
    con.register(
        "pairs", pa.table({"point_id": points["id"][point], "id": rows["id"][row], "distance": distances})
    )
    timing.storing(con, "pairs", "theirs")()


def time_points(tables: Tables) -> None:
    con = tables.in_memory()
    actions = {
        "region_query": timing.storing(con, f"region_query('ix', points := 'p', radius := {tables.eps}e0)"),
        "query_ball_point": partial(by_tree, con, tables, False),
        "sparse_distance_matrix": partial(by_tree, con, tables, True),
    }
    seconds = timing.median_seconds(actions, 1)
    ours, theirs = (
        con.sql(f"SELECT count(*), sum(hash(point_id, id)) FROM {name}").fetchall()
        for name in ("ours", "theirs")
    )
    assert ours == theirs
    print(f"  {ours[0][0]:,} pairs:", ", ".join(f"{name} {own:.2f} s" for name, own in seconds.items()))


def clusterings(tables: Tables) -> dict[str, str]:
    return {
        "the table": f"FROM dbscan('t', {tables.options})",
        "the index": f"SELECT x0, x1, id, cluster, cluster_role FROM dbscan('ix', {tables.options})",
        "the index, with its own columns": f"FROM dbscan('ix', {tables.options})",
        "the table, with index :=": f"FROM dbscan('t', {tables.options}, index := 'ix')",
    }


def digest(con: duckdb.DuckDBPyConnection, table: str) -> object:
    return con.sql(f"SELECT sum(hash(id, cluster, cluster_role)) FROM {table}").fetchall()[0]


def time_memory(tables: Tables) -> None:
    con, queries = tables.in_memory(), clusterings(tables)
    actions = {name: timing.storing(con, f"({query})", f'"{name}"') for name, query in queries.items()}
    seconds = timing.median_seconds(actions, 9)
    assert len({digest(con, f'"{name}"') for name in queries}) == 1
    for name, own in seconds.items():
        print(f"  dbscan on {name}: {own:.3f} s, {seconds['the table'] / own:.2f}×")


def run_limited(tables: Tables, query: str, memory_limit: str) -> tuple[float, float, object]:
    """Seconds, the process's peak in GB, and the labels' digest."""
    with timing.connect(tables.path, config={"memory_limit": "80MB"}) as con:
        for source in ("t", "ix"):  # loads the kernels
            con.sql(
                f"SELECT count(cluster) FROM dbscan('FROM {source} LIMIT 300000', {tables.options})"
            ).fetchall()
        con.execute(f"SET memory_limit = '{memory_limit}'")
        began = time.perf_counter()
        con.execute(f"CREATE TEMP TABLE ours AS {query}").fetchall()
        seconds = time.perf_counter() - began
        peak = timing.peak_bytes()
        return seconds, peak / 1e9, digest(con, "ours")


def time_large(tables: Tables, memory_limit: str) -> None:
    plain = None
    for name, query in clusterings(tables).items():
        seconds, peak, labels = run = timing.in_new_process(run_limited, tables, query, memory_limit)
        plain = plain or run
        assert labels == plain[2]
        print(
            f"  dbscan on {name}, in {memory_limit}: {seconds:.1f} s, {plain[0] / seconds:.2f}×, {peak:.2f} GB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="+", choices=["point", "points", "memory", "large"])
    parser.add_argument("--shape", nargs="+", default=["places", "blobs"], choices=["places", *data.SHAPES])
    parser.add_argument("--rows", type=float, help="by default 1M for memory, and 10M for the others")
    parser.add_argument("--memory-limit", default="200MB", help="for large")
    parser.add_argument("--folder", help="for the database and its spill files")
    options = parser.parse_args()
    jobs = {"point": time_point, "points": time_points, "memory": time_memory}
    sizes = {job: int(options.rows or (1e6 if job == "memory" else 1e7)) for job in options.jobs}
    for shape, rows in itertools.product(options.shape, sorted(set(sizes.values()))):
        # All else runs in other processes, since each starts from this one's peak of memory.
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            tables = timing.in_new_process(make_tables, str(Path(folder, "grid.duckdb")), shape, rows)
            for job in (job for job, size in sizes.items() if size == rows):
                if job == "large":
                    time_large(tables, options.memory_limit)
                else:
                    timing.in_new_process(jobs[job], tables)


if __name__ == "__main__":
    main()
