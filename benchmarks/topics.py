"""`leiden` and `search := 'approximate'` on real embeddings: `python -m benchmarks.topics JOB FILE...`.

The files are those that `benchmarks.embeddings` makes. A `label` column holds the true topics.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

import dbclust
from benchmarks.embeddings import WIDTH
from dbclust.algorithms.distances.metrics import COSINE, reduced_radius
from dbclust.algorithms.neighbors.graph import NearestByGraph, approximate_graph
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.sorting import distinct_points

NEIGHBORS = 15
EPS = 0.05
OPTIONS = "columns := ['embedding'], metric := 'cosine'"
APPROXIMATE = f"search := 'approximate', {OPTIONS}"


def grown(vectors: np.ndarray, count: int) -> np.ndarray:
    """More rows than there are texts: each is a real vector, mixed with one of its near rows and two random ones."""
    random, rows = np.random.default_rng(0), np.empty((count, WIDTH), np.float32)
    points = distinct_points(Points.of(vectors, metric=COSINE)).points
    vectors, near = points.values.astype(np.float32), NearestByGraph(points).k_nearest(31).positions
    for block in np.array_split(rows, 1 + count // 10_000):
        own, *others = random.integers(len(vectors), size=(3, len(block)))
        block[:] = vectors[own] + 0.7 * vectors[near[own, random.integers(1, 31, len(own))]]
        block += 0.5 * (vectors[others[0]] - vectors[others[1]])
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    return rows


class Bench:
    def __init__(self, vectors: np.ndarray, topics: Any, turns: int) -> None:
        self.vectors, self.topics, self.turns = vectors, topics, turns
        self.connection = dbclust.connect()
        self.connection.execute("SET enable_progress_bar = false")
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), WIDTH)
        self.connection.from_arrow(pa.table({"embedding": column})).create("t")

    def ours(self, call: str, turns: int = 0) -> np.ndarray:
        statement = f"CREATE OR REPLACE TABLE out AS FROM {call}"
        self.connection.execute(statement.replace("'t'", "'FROM t LIMIT 5500'"))
        return self._timed(
            call.replace(f", {OPTIONS}", ""), lambda: self.connection.execute(statement), turns
        )

    def peer(self, name: str, fit: Callable[[np.ndarray], np.ndarray], turns: int = 0) -> np.ndarray:
        def job() -> None:
            column = self.connection.sql("FROM t").to_arrow_table()["embedding"].combine_chunks()
            labels = fit(column.flatten().to_numpy().reshape(-1, WIDTH).copy())
            self.connection.register("labels", pa.table({"cluster": labels}))
            self.connection.execute("CREATE OR REPLACE TABLE out AS FROM t POSITIONAL JOIN labels")

        if not turns:
            job()  # it may compile
        return self._timed(name, job, turns)

    def _timed(self, name: str, job: Callable[[], Any], turns: int) -> np.ndarray:
        seconds = []
        for _ in range(turns or self.turns):
            start = time.perf_counter()
            job()
            seconds.append(time.perf_counter() - start)
        labels = self.connection.sql("SELECT cluster FROM out").fetchnumpy()["cluster"]
        ami = "" if self.topics is None else f", AMI {adjusted_mutual_info_score(self.topics, labels):.3f}"
        clusters, noise = len(set(labels) - {-1}), np.mean(labels < 0)
        print(
            f"{name}: {statistics.median(seconds):.2f} s, {clusters} clusters, {noise:.0%} noise{ami}",
            flush=True,
        )
        return labels


def topics(bench: Bench) -> None:
    bench.ours(f"leiden('t', {OPTIONS})")
    bench.ours("auto_cluster('t')")


def evoc(bench: Bench) -> None:
    from evoc import EVoC

    bench.peer("evoc", lambda vectors: EVoC().fit_predict(vectors))


def duplicates(bench: Bench) -> None:
    found = bench.ours(f"dbscan('t', {EPS}, 2, {APPROXIMATE})")
    exact = bench.ours(f"dbscan('t', {EPS}, 2, {OPTIONS})", turns=1)
    print(f"adjusted Rand index between them: {adjusted_rand_score(found, exact):.4f}")


def faiss(bench: Bench) -> None:
    from faiss import IndexFlatIP
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    def fit(vectors: np.ndarray) -> np.ndarray:
        index = IndexFlatIP(WIDTH)
        index.add(vectors)
        starts, similarities, others = index.range_search(vectors, 1 - EPS)
        return connected_components(csr_array((similarities, others, starts.astype(np.int64))))[1]

    bench.peer("faiss", fit, turns=1)


def hdbscan(bench: Bench) -> None:
    found = bench.ours(f"hdbscan('t', 15, {APPROXIMATE})")
    exact = bench.ours(f"hdbscan('t', 15, {OPTIONS})", turns=1)
    print(f"adjusted Rand index between them: {adjusted_rand_score(found, exact):.4f}")


def recall(bench: Bench) -> None:
    """Against brute force, on a sample of the rows."""
    points = distinct_points(Points.of(bench.vectors, metric=COSINE)).points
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


JOBS = {job.__name__: job for job in (topics, evoc, duplicates, faiss, hdbscan, recall)}


@click.command()
@click.argument("jobs")
@click.argument("files", nargs=-1, required=True)
@click.option("--rows", default=0, help="Mix the real vectors into this many.")
@click.option("--turns", default=3, help="Timed runs of the quick calls.")
def main(jobs: str, files: list[str], rows: int, turns: int) -> None:
    """JOBS are some of topics, evoc, duplicates, faiss, hdbscan and recall, joined by commas."""
    table = pa.concat_tables([pq.read_table(file, columns=["embedding"]) for file in files])
    vectors = table["embedding"].combine_chunks().flatten().to_numpy().reshape(-1, WIDTH)
    known = pq.read_table(files[0])["label"].to_pylist() if len(files) == 1 and not rows else None
    bench = Bench(grown(vectors, rows) if rows else vectors, known, turns)
    print(f"{len(bench.vectors):,} rows")
    for job in jobs.split(","):
        JOBS[job](bench)


if __name__ == "__main__":
    main()
