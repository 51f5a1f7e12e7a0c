"""Exact methods on real embeddings: `python -m benchmarks.wide JOB FILE...`, on files from `benchmarks.embeddings`."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import click
import duckdb
import numpy as np
import pyarrow.parquet as pq

import dbclust
from benchmarks import data
from benchmarks.data import Matrix
from benchmarks.measure import Timings, peak_growth, run_ours, run_peer
from benchmarks.workload import Peer
from benchmarks.workloads.centers import ROUNDS, scikit_learn, squared_error

EPS = 0.05
COSINE = "metric := 'cosine'"
FAISS_ROUNDS = 25
MEMORY_CALLS = {
    "kmeans": "kmeans('t', 256)",
    "kmeans, cosine": f"kmeans('t', 256, {COSINE})",
    "kmeans, k 1,024": f"kmeans('t', 1024, max_iter := {ROUNDS})",
    "dbscan, cosine": f"dbscan('t', {EPS}, 2, {COSINE})",
    "leiden": f"leiden('t', {COSINE})",
    "cluster_predict": "cluster_predict('t', 'model')",
}


def read(files: list[str]) -> Matrix:
    lists = (pq.read_table(file)["embedding"].combine_chunks() for file in files)
    return np.concatenate([own.flatten().to_numpy().reshape(len(own), -1) for own in lists])


def holding(vectors: Matrix) -> duckdb.DuckDBPyConnection:
    con = dbclust.connect()
    con.execute("SET enable_progress_bar = false").fetchall()
    con.from_arrow(data.embedding_table(vectors)).to_table("t")
    return con


def race(con: duckdb.DuckDBPyConnection, call: str, peer: Peer, turns: int) -> tuple[Any, Any]:
    """Prints the times, and returns our labels and the peer's."""
    ours, theirs = Timings(), Timings()
    for _ in range(turns + 1):
        run_ours(con, call, ours)
        if sum(theirs.whole) < 5:
            run_peer(con, peer, theirs)
    (whole, fit), (their_whole, their_fit) = ours.medians(), theirs.medians()
    print(f"{call}: {whole:.2f} s, {peer.name} {their_whole:.2f} s", end=", ")
    print(f"{their_whole / whole:.1f}×, fit alone {their_fit / fit:.1f}×", end=", ")
    return con.sql("SELECT cluster FROM ours").fetchnumpy()["cluster"], theirs.labels


def faiss_k_means(k: int, vectors: Matrix) -> Any:
    from faiss import Kmeans

    model = Kmeans(vectors.shape[1], k, niter=FAISS_ROUNDS, min_points_per_centroid=1)
    model.train(vectors)
    return model.assign(vectors)[1]


def faiss_neighbor_counts(vectors: Matrix) -> Any:
    """The range search alone, with no clusters made of it."""
    from faiss import IndexFlatIP

    index = IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return np.diff(index.range_search(vectors, 1 - EPS)[0])


def race_k_means(vectors: Matrix, k: int, peer: Peer, turns: int) -> None:
    ours, theirs = race(holding(vectors), f"kmeans('t', {k})", peer, turns)
    print(
        f"error {squared_error(vectors, ours) / squared_error(vectors, theirs):.3f} of the peer's", flush=True
    )


def memory_share(files: list[str], rows: int, call: str) -> float:
    """The process's growth over the size of the vectors. Past the real ones, each row blends two of them."""
    real = read(files)
    first, second = np.random.default_rng(0).integers(len(real), size=(2, max(0, rows - len(real))))
    vectors = np.concatenate([real, real[first] + np.float32(0.7) * real[second]])[:rows]
    con, some = holding(vectors), "WITH t AS (FROM memory.t LIMIT 5000)"
    con.execute(f"CREATE TABLE model AS {some} FROM cluster_model('t', 'kmeans', k := 256)").fetchall()
    query = f"SELECT max(cluster) FROM {call}"
    con.sql(f"{some} {query}").fetchall()  # loads the kernels
    return peak_growth(lambda: con.sql(query).fetchall()) / vectors.nbytes


@click.command()
@click.argument("job", type=click.Choice(["kmeans", "crowded", "dbscan", "memory"]))
@click.argument("files", nargs=-1)
@click.option("-k", "ks", multiple=True, default=[16, 64, 256, 1024, 4096])
@click.option(
    "--call", "names", multiple=True, type=click.Choice(list(MEMORY_CALLS)), default=list(MEMORY_CALLS)
)
@click.option("--rows", default=200_000, help="For the memory job.")
@click.option("--turns", default=3)
def main(job: str, files: list[str], ks: list[int], names: list[str], rows: int, turns: int) -> None:
    """`crowded` has nearly as many centres as rows, which it makes up."""
    if job == "kmeans":
        for k in ks:
            race_k_means(read(files), k, Peer("faiss", partial(faiss_k_means, k), "float32"), turns)
    elif job == "crowded":
        race_k_means(data.points(6_000, 64, "blobs"), 4_000, scikit_learn({"k": 4_000}), turns)
    elif job == "dbscan":
        peer = Peer("faiss", faiss_neighbor_counts, "float32")
        labels, counts = race(holding(read(files)), MEMORY_CALLS["dbscan, cosine"], peer, turns)
        print(f"they differ on {np.count_nonzero((labels >= 0) != (counts > 1))} rows' having a neighbour")
    else:
        for name in names:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(
                    f"{name}: {process.submit(memory_share, files, rows, MEMORY_CALLS[name]).result():.2f}×",
                    flush=True,
                )


if __name__ == "__main__":
    main()
