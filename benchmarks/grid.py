"""The stored grid: what it costs to build, and what `region_query` and `index :=` gain from it.

python -m benchmarks.grid [--rows 10000000] [--cluster-rows 1000000] [--file]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import duckdb

import dbclust
from benchmarks import data

# DuckDB multiplies several times faster than it takes a power, so how a scan is written matters.
SCANS = {
    "powers": "sqrt((x0 - {x}e0) ^ 2 + (x1 - {y}e0) ^ 2)",
    "products": "sqrt((x0 - {x}e0) * (x0 - {x}e0) + (x1 - {y}e0) * (x1 - {y}e0))",
}


def seconds(con: duckdb.DuckDBPyConnection, statement: str) -> float:
    start = time.perf_counter()
    con.execute(statement).fetchall()
    return time.perf_counter() - start


def medians(con: duckdb.DuckDBPyConnection, *statements: Sequence[str]) -> list[float]:
    """The lists take turns. Their first statements only warm up."""
    turns = [[seconds(con, statement) for statement in turn] for turn in zip(*statements, strict=True)]
    return [statistics.median(times) for times in zip(*turns[1:], strict=True)]


def load(con: duckdb.DuckDBPyConnection, rows: int) -> float:
    """Makes the table `t` and its index `ix`, and gives the eps for about 30 neighbours."""
    values = data.points(rows, 2)
    sample = values[:100_000]
    eps = data.eps_for_neighbors(sample, 30) * (len(sample) / rows) ** 0.5
    con.register("made", data.table(values))
    con.execute("CREATE OR REPLACE TABLE t AS FROM made")
    con.unregister("made")
    con.sql(f"FROM grid_index('FROM t LIMIT 100', {eps})").fetchall()
    built = seconds(con, f"CREATE OR REPLACE TABLE ix AS FROM grid_index('t', {eps})")
    con.execute("CHECKPOINT")
    print(f"grid_index, {rows:,} rows: {built:.2f} s")
    return eps


def time_regions(con: duckdb.DuckDBPyConnection, eps: float) -> None:
    """Each turn has a new point, so that no plan is reused."""
    centers = con.sql("FROM t LIMIT 11").fetchall()
    for radius in (eps, 10 * eps, 100 * eps):
        searches = [f"FROM region_query('ix', [{x}e0, {y}e0], {radius})" for x, y in centers]
        scans = [
            [f"SELECT *, {form.format(x=x, y=y)} AS d FROM t WHERE d <= {radius}" for x, y in centers]
            for form in SCANS.values()
        ]
        found = sorted(row[:2] for row in con.sql(searches[0]).fetchall())
        assert found == sorted(row[:2] for row in con.sql(scans[0][0]).fetchall())
        search, *scanned = medians(
            con, *([f"SELECT count(*) FROM ({query})" for query in each] for each in (searches, *scans))
        )
        print(f"region_query, {radius / eps:.0f} × eps, {len(found):,} rows: {search * 1e3:.1f} ms")
        for name, scan in zip(SCANS, scanned, strict=True):
            print(f"    full scan with {name}: {scan * 1e3:.1f} ms, {scan / search:.1f}× as long")


def time_methods(con: duckdb.DuckDBPyConnection, eps: float) -> None:
    for method, times in (("dbscan", 1), ("dbscan", 3), ("optics", 1)):
        call = f"{method}('t', {eps * times}, 5"
        without, using = medians(
            con,
            [f"CREATE OR REPLACE TEMP TABLE plain AS FROM {call})"] * 4,
            [f"CREATE OR REPLACE TEMP TABLE indexed AS FROM {call}, index := 'ix')"] * 4,
        )
        assert not con.sql("FROM plain EXCEPT ALL FROM indexed").fetchall()
        print(f"{method}, {times} × eps: {using:.3f} s with the index, {without:.3f} s without")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="for region_query; 0 leaves it out")
    parser.add_argument("--cluster-rows", type=int, default=1_000_000, help="for index :=; 0 leaves it out")
    parser.add_argument("--file", action="store_true", help="keep the tables in a database file")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        dbclust.connect(Path(folder, "grid.duckdb") if arguments.file else ":memory:") as con,
    ):
        for rows, measure in ((arguments.rows, time_regions), (arguments.cluster_rows, time_methods)):
            if rows:
                measure(con, load(con, rows))


if __name__ == "__main__":
    main()
