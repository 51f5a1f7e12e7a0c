"""The sweep's functions, and the inputs that it gives each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from benchmarks import data
from dbclust.engines.duckdb.statements import call_sql
from dbclust.functions.registry import all_functions

GROUP_ROWS = 5


@dataclass(frozen=True)
class Subject:
    """rows: of the plain case, which has two features.
    reads: a column of `EXTRAS` that it needs.
    after: the function whose result it takes. That one gets the options, and is not timed.
    """

    function: str
    rows: int
    options: dict[str, Any]
    reads: str = ""
    after: str = ""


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
    "agnes-single": Subject("agnes", 50_000, {"k": 20, "linkage": "single"}),
    "agnes-ward": Subject("agnes", 20_000, {"k": 20, "linkage": "ward"}),
    "agnes-average": Subject("agnes", 2_000, {"k": 20, "linkage": "average"}),
    "diana": Subject("diana", 2_000, {"k": 20}),
    "ordered_clusters": Subject("ordered_clusters", 4_000, {"k": 10, "order_by": "step"}),
    "cluster_features": Subject("cluster_features", 100_000, {}),
    "choose_eps": Subject("choose_eps", 50_000, {}),
    "choose_k": Subject("choose_k", 20_000, {}),
    "cluster_summary": Subject("cluster_summary", 100_000, {}, reads="cluster"),
    "cluster_scores": Subject("cluster_scores", 20_000, {}, reads="cluster"),
    "dendrogram": Subject("dendrogram", 50_000, {}),
    "cluster_model": Subject("cluster_model", 100_000, {"method": "kmeans", "k": 16}),
    "predict-kmeans": Subject(
        "cluster_predict", 100_000, {"method": "kmeans", "k": 16}, after="cluster_model"
    ),
    "predict-dbscan": Subject(
        "cluster_predict", 50_000, {"method": "dbscan", "eps": None}, after="cluster_model"
    ),
    "grid_index": Subject("grid_index", 100_000, {"eps": None}),
    "region_query": Subject("region_query", 100_000, {"eps": None}, after="grid_index"),
}

# Columns beside the features, made for the cases whose name or options name them.
EXTRAS = {
    "step": "row_number() OVER ()",
    "cluster": "(hash(rowid) % 3)::INTEGER",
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
    measuring = all_functions()[subject.options.get("method") or subject.after or subject.function]
    metrics = [metric.name for metric in measuring.metrics[1:]]
    if subject.options.get("linkage") == "ward" or subject.function == "choose_k":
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


def load(con: duckdb.DuckDBPyConnection, subject: Subject, case: Case, folder: Path) -> dict[str, Any]:
    """Make the case's table `t`. Returns the options of the call on it."""
    values = data.points(round(subject.rows * case.size), case.dimensions, case.shape)
    options = subject.options | case.options
    if options.get("metric") == "haversine":
        values -= 50
    if "eps" in options:
        alike = values[:100] if "partition_by" in options else values
        options["eps"] = radius(alike, options.get("metric", "euclidean"))
    source = data.table(values)
    named = (case.name, subject.reads, *options.values())
    extras = "".join(f', {sql} AS "{name}"' for name, sql in EXTRAS.items() if name in named)
    con.execute("DROP TABLE IF EXISTS features").fetchall()
    con.from_arrow(source).to_table("features")
    con.execute(f"CREATE OR REPLACE TABLE t AS SELECT *{extras} FROM features").fetchall()
    options["columns"] = source.column_names
    if not subject.after:
        return options
    stored = con.sql(f"FROM {call_sql(all_functions()[subject.after], {'source': 't', **options})}")
    if subject.function == "region_query":
        con.execute("CREATE OR REPLACE TABLE t AS FROM stored").fetchall()
        return {"point": values[0].tolist(), "radius": options["eps"]}
    stored.to_parquet(str(folder / "model.parquet"))
    return {"model": str(folder / "model.parquet")}
