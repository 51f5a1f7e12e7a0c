"""`python -m benchmarks.sweep [METHOD]...`: every method on inputs that nothing was tuned to, worst first."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import click
import duckdb
import numpy as np
import pyarrow as pa
from numba.core import event

import dbclust
from benchmarks import data
from dbclust.functions import all_functions
from dbclust.statements import call_sql

GROUP_ROWS = 5
SLOW_SECONDS = 1.0  # a case that takes longer is run once


@dataclass(frozen=True)
class Subject:
    """rows: of the plain case, which has two features."""

    function: str
    rows: int
    options: dict[str, Any]


@dataclass(frozen=True)
class Case:
    """size: the rows, as a multiple of the subject's."""

    name: str
    size: float = 1.0
    dimensions: int = 2
    shape: str = "blobs"
    options: dict[str, Any] = field(default_factory=dict)


SUBJECTS = {
    "dbscan": Subject("dbscan", 100_000, {"eps": None}),
    "optics": Subject("optics", 20_000, {}),
    "hdbscan": Subject("hdbscan", 50_000, {"min_cluster_size": 10}),
    "density_peaks": Subject("density_peaks", 20_000, {"k": 20}),
    "kmeans": Subject("kmeans", 100_000, {"k": 16}),
    "bisecting_kmeans": Subject("bisecting_kmeans", 100_000, {"k": 16}),
    "kmedoids": Subject("kmedoids", 4_000, {"k": 16}),
    "isodata": Subject("isodata", 50_000, {"k": 16}),
    "birch": Subject("birch", 100_000, {"k": 16}),
    "agnes-single": Subject("agnes", 50_000, {"k": 20}),
    "agnes-ward": Subject("agnes", 20_000, {"k": 20, "linkage": "ward"}),
    "agnes-average": Subject("agnes", 2_000, {"k": 20, "linkage": "average"}),
    "diana": Subject("diana", 2_000, {"k": 20}),
    "ordered_clusters": Subject("ordered_clusters", 4_000, {"k": 10, "order_by": "step"}),
}

# Columns beside the features, made for the cases whose name or options name them.
EXTRAS = {
    "step": "row_number() OVER ()",
    "copies": "1 + hash(rowid) % 9",
    "part": f"rowid // {GROUP_ROWS}",
    "hundred": "rowid // 100",
    "text": "repeat(md5(rowid::VARCHAR), 32)",
}


def cases(subject: Subject) -> Iterator[Case]:
    """The plain case first."""
    yield from (Case(shape, shape=shape) for shape in data.SHAPES)
    yield from (Case(f"{count}-D", dimensions=count) for count in (1, 5, 30))
    yield Case("768-D", min(1.0, 5_000 / subject.rows), 768)
    metrics = [name for name in all_functions()[subject.function].metrics if name != "euclidean"]
    if subject.options.get("linkage") == "ward":
        metrics = ["cosine", "haversine"]
    yield from (Case(name, options={"metric": name}) for name in metrics)
    yield Case("weights", options={"weight": "copies"})
    yield Case("text")
    yield Case("1,000 groups", 100_000 / subject.rows, options={"partition_by": "hundred"})
    yield Case("100,000 groups", 100_000 * GROUP_ROWS / subject.rows, options={"partition_by": "part"})
    yield Case("100 rows", 100 / subject.rows)
    yield Case("ten times the rows", 10)


def radius(values: data.Matrix, metric: str) -> float:
    """For about 30 neighbours."""
    if metric == "cosine":
        return data.eps_for_neighbors(values / np.linalg.norm(values, axis=1, keepdims=True), 30) ** 2 / 2
    return data.eps_for_neighbors(values, 30) * (111_000 if metric == "haversine" else 1)


def load(con: duckdb.DuckDBPyConnection, subject: Subject, case: Case) -> tuple[int, str]:
    """Make the case's table. Returns its row count and the call."""
    values = data.points(round(subject.rows * case.size), case.dimensions, case.shape)
    options = subject.options | case.options
    if options.get("metric") == "haversine":
        values -= 50
    if "eps" in options:
        alike = values[:100] if "partition_by" in options else values
        options["eps"] = radius(alike, options.get("metric", "euclidean"))
    source: pa.Table = data.embedding_table(values) if case.dimensions > 100 else data.table(values)
    named = (case.name, *options.values())
    extras = "".join(f', {sql} AS "{name}"' for name, sql in EXTRAS.items() if name in named)
    con.execute("DROP TABLE IF EXISTS features").fetchall()
    con.from_arrow(source).to_table("features")
    con.execute(f"CREATE OR REPLACE TABLE t AS SELECT *{extras} FROM features").fetchall()
    arguments = {"source": "t", "columns": source.column_names, **options}
    return len(values), call_sql(all_functions()[subject.function], arguments)


def seconds_of(con: duckdb.DuckDBPyConnection, call: str, clock: Callable[[], float]) -> float:
    """The quicker of two runs. One that had to compile does not count."""
    times: list[float] = []
    while len(times) < 2 and sum(times) < SLOW_SECONDS:
        con.execute("DROP TABLE IF EXISTS labelled").fetchall()
        started = clock()
        with event.install_recorder("numba:compile") as compiled:
            con.execute(f"CREATE TABLE labelled AS FROM {call}").fetchall()
        if not compiled.buffer:
            times.append(clock() - started)
    return min(times)


@click.command()
@click.argument("names", nargs=-1)
@click.option("--case", "chosen", multiple=True, help="Run only the plain case and these.")
@click.option("--skip", multiple=True, help="Leave out these cases.")
@click.option("--cpu", is_flag=True, help="Count processor time, on a machine that is not idle.")
def main(names: list[str], chosen: list[str], skip: list[str], cpu: bool) -> None:
    """Time the methods whose names start with any of NAMES, or all.

    A case's cost is its time over that of the method's plain case; a larger table is allowed time in
    proportion to its rows.
    """
    con, clock = dbclust.connect(), time.process_time if cpu else time.perf_counter
    lines = []
    for name, subject in SUBJECTS.items():
        if names and not name.startswith(tuple(names)):
            continue
        plain = 0.0
        for case in cases(subject):
            if plain and (case.name in skip or (chosen and case.name not in chosen)):
                continue
            rows, call = load(con, subject, case)
            seconds = seconds_of(con, call, clock)
            plain = plain or seconds
            cost = seconds / plain / max(1.0, case.size)
            lines.append((cost, f"| {name} | {case.name} | {rows:,} | {seconds:.3g} | {cost:.1f}× |"))
            click.echo(lines[-1][1], err=True)
    print("| method | case | rows | seconds | cost |\n" + "|---" * 5 + "|")
    print("\n".join(line for _, line in sorted(lines, reverse=True)))


if __name__ == "__main__":
    main()
