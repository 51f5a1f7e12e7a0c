"""`python -m benchmarks.vectors JOB`: memory, quality and recall on the real embeddings of `benchmarks.real_rows`."""

import sys

import click
import numpy as np
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from benchmarks import data, timing
from benchmarks.embeddings import WIDTH
from benchmarks.measure import peak_growth
from benchmarks.workloads.embeddings import EPS
from dbclust.algorithms.distances.metrics import COSINE, reduced_radius
from dbclust.algorithms.neighbors.graph import NearestByGraph, approximate_graph
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.sorting import distinct_points

NEIGHBORS = 15
OPTIONS = "columns := ['embedding'], metric := 'cosine'"
MEMORY_CALLS = (
    "kmeans('t', 256)",
    f"kmeans('t', 256, {OPTIONS})",
    f"dbscan('t', {EPS}, 2, {OPTIONS})",
    f"leiden('t', {OPTIONS})",
    "cluster_predict('t', 'model')",
)
TOPIC_CALLS = (
    f"leiden('t', {OPTIONS})",
    "auto_cluster('SELECT embedding FROM t')",
    f"hdbscan('t', 15, search := 'approximate', {OPTIONS})",
    f"hdbscan('t', 15, {OPTIONS})",
)

size_option = click.option("--size", default=1.0, help="Multiply the rows by this.")


@click.group()
def main() -> None:
    pass


def _vectors(size: float) -> data.Matrix:
    return data.rows_of("embeddings", sys.maxsize, WIDTH, size)


def _growth(vectors: data.Matrix, call: str) -> float:
    con, some = timing.connect(), "WITH t AS (FROM memory.t LIMIT 5000)"
    con.from_arrow(data.table(vectors)).to_table("t")
    con.execute(f"CREATE TABLE model AS {some} FROM cluster_model('t', 'kmeans', k := 256)").fetchall()
    query = f"SELECT max(cluster) FROM {call}"
    con.sql(f"{some} {query}").fetchall()  # loads the kernels
    return peak_growth(lambda: con.sql(query).fetchall()) / vectors.nbytes


@main.command()
@size_option
def memory(size: float) -> None:
    """The process's growth over the size of the vectors."""
    vectors = _vectors(size)
    for call in MEMORY_CALLS:
        print(
            f"{call}, {len(vectors):,} rows: {timing.in_new_process(_growth, vectors, call):.2f}×", flush=True
        )


@main.command()
@click.argument("file")
def topics(file: str) -> None:
    """On a file whose column `label` holds the true topics."""
    con, found = timing.connect(), []
    con.read_parquet(file).to_table("t")
    known = con.table("t").fetchnumpy()["label"]
    for call in TOPIC_CALLS:
        seconds = timing.seconds_of(timing.storing(con, call), 1)
        found.append(labels := con.sql("SELECT cluster FROM ours").fetchnumpy()["cluster"])
        clusters = f"{labels.max() + 1} clusters, {np.mean(labels < 0):.0%} noise"
        print(f"{call}: {seconds:.2f} s, {clusters}, AMI {adjusted_mutual_info_score(known, labels):.3f}")
    print(f"adjusted Rand index between the last two: {adjusted_rand_score(*found[-2:]):.3f}")


@main.command()
@size_option
def recall(size: float) -> None:
    """Against brute force, on a sample of the rows."""
    points = distinct_points(Points.of(_vectors(size), metric=COSINE)).points
    lists, limit = NearestByGraph(points).k_nearest(NEIGHBORS + 1), reduced_radius(COSINE, EPS)
    graph = approximate_graph(points, 32, 2, limit)
    assert graph is not None, "the table is too small for an approximate search"
    asked = np.random.default_rng(0).choice(
        len(points.values), min(3_000, 2 * 10**8 // len(points.values)), False
    )
    vectors, nearest, pairs = points.values.astype(np.float32), 0, 0
    for rows in np.array_split(asked, 10):
        squares = 2 - 2 * vectors[rows] @ vectors.T
        radii = np.partition(squares, NEIGHBORS)[:, [NEIGHBORS]]
        nearest += np.sum(lists.reduced[rows, 1:] <= radii + 1e-5)
        pairs += np.sum(squares <= limit) - len(rows)
    print(f"{nearest / NEIGHBORS / len(asked):.3f} of the {NEIGHBORS} nearest")
    print(f"{np.diff(graph.starts)[asked].sum()} of {pairs} pairs within {EPS}")


if __name__ == "__main__":
    main()
