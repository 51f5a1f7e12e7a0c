"""`python -m benchmarks.spark METHOD`: k-means beside MLlib's, or DBSCAN, in one local Spark application.

Each side's whole job is timed, once and warm: read Parquet, cluster, write the labelled rows as Parquet.
"""

import os
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import psutil
import pyarrow.parquet as pq
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import DataFrame, SparkSession

import dbclust
from benchmarks import data
from dbclust.runtime import format_bytes
from tests.engines.spark import applications

K = 16
FILES = 10
WARM_UP_ROWS = 600_000  # enough to take the distributed path
Job = Callable[[DataFrame], DataFrame]


class Cost(NamedTuple):
    """held: what is in Spark's storage afterwards. to_driver: all task results. driver: Python's peak RSS."""

    seconds: float
    cpu_seconds: float
    shuffled: int
    held: int
    to_driver: int
    driver: int

    def __str__(self) -> str:
        shuffled, held, to_driver, driver = map(format_bytes, self[2:])
        return (
            f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU), {shuffled} shuffled, {held} held, "
            f"{to_driver} sent to the driver, driver's Python process at most {driver}"
        )


def stage_totals() -> tuple[int, int]:
    """Bytes written to shuffles, and bytes returned to the driver, so far."""
    context = applications.context()
    context._jsc.sc().listenerBus().waitUntilEmpty()
    none, no_quantiles = (
        context._jvm.java.util.ArrayList(),
        context._gateway.new_array(context._jvm.double, 0),
    )
    stages = context._jsc.sc().statusStore().stageList(none, False, False, no_quantiles, none)
    listed = [stages.apply(place) for place in range(stages.size())]
    return sum(stage.shuffleWriteBytes() for stage in listed), sum(stage.resultSize() for stage in listed)


def cpu_seconds() -> float:
    """Of this process, the JVM and its Python workers."""
    driver = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (driver, *driver.children(recursive=True)))


def measure(spark: SparkSession, job: Job, source: Path, result: Path) -> Cost:
    before, done, sizes = stage_totals(), threading.Event(), []

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(psutil.Process().memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start, cpu_start = time.perf_counter(), cpu_seconds()
    labelled = job(spark.read.parquet(str(source)))
    labelled.write.parquet(str(result), mode="overwrite")
    seconds, cpu = time.perf_counter() - start, cpu_seconds() - cpu_start
    done.set()

    shuffled, to_driver = (now - earlier for now, earlier in zip(stage_totals(), before, strict=True))
    context = applications.context()._jsc
    held = sum(rdd.memSize() + rdd.diskSize() for rdd in context.sc().getRDDStorageInfo())
    for rdd in context.getPersistentRDDs().values():
        rdd.unpersist(True)
    return Cost(seconds, cpu, shuffled, held, to_driver, max(sizes))


def our_kmeans(rows: DataFrame) -> DataFrame:
    return dbclust.spark.cluster(rows, "kmeans", k=K)


def mllib_kmeans(rows: DataFrame) -> DataFrame:
    vectors = VectorAssembler(inputCols=rows.columns, outputCol="features").transform(rows)
    return KMeans(k=K, seed=0, predictionCol="cluster").fit(vectors).transform(vectors).drop("features")


def our_dbscan(eps: float, rows: DataFrame) -> DataFrame:
    return dbclust.spark.cluster(rows, "dbscan", eps=eps)


def write_points(folder: Path, rows: int) -> Path:
    """A file at a time, so that the driver never holds the table."""
    path = folder / f"points-{rows}"
    path.mkdir(exist_ok=True)
    for part in range(FILES):
        pq.write_table(data.table(data.points(rows // FILES, 2, part=part)), path / f"{part}.parquet")
    return path


def squared_error(result: Path) -> float:
    errors = "SELECT count(*) * (var_pop(x0) + var_pop(x1)) AS error FROM read_parquet(?) GROUP BY cluster"
    query = f"SELECT sum(error) FROM ({errors})"
    with dbclust.connect() as con:
        return con.execute(query, [f"{result}/*.parquet"]).fetchall()[0][0]


def labels_as_duckdb(source: Path, result: Path, eps: float) -> bool:
    digest = "SELECT count(*), sum(hash(x0, x1, cluster, cluster_role::VARCHAR)) FROM "
    with dbclust.connect() as con:
        theirs = con.execute(digest + "dbscan(?, ?)", [f"{source}/*.parquet", eps]).fetchall()
        return theirs == con.execute(digest + "read_parquet(?)", [f"{result}/*.parquet"]).fetchall()


def run_kmeans(spark: SparkSession, folder: Path, rows: int, peer: bool) -> None:
    small, table = write_points(folder, WARM_UP_ROWS), write_points(folder, rows)
    # Both before either is timed, or the first would pay for the JVM's compiling of what they share.
    for job in (our_kmeans, mllib_kmeans) if peer else (our_kmeans,):
        measure(spark, job, small, folder / "warm")
    ours = measure(spark, our_kmeans, table, folder / "ours")
    click.echo(f"kmeans, {rows:,} × 2, k = {K}: {ours}")
    if peer:
        theirs = measure(spark, mllib_kmeans, table, folder / "theirs")
        errors = squared_error(folder / "ours"), squared_error(folder / "theirs")
        click.echo(f"MLlib KMeans: {theirs.seconds:.1f} s ({theirs.cpu_seconds:.1f} s of CPU)")
        click.echo(
            f"ratio: {theirs.seconds / ours.seconds:.2f}× ({theirs.cpu_seconds / ours.cpu_seconds:.2f}× in CPU)"
        )
        click.echo(f"squared error: {errors[0]:.5g} against MLlib's {errors[1]:.5g}")


def run_dbscan(spark: SparkSession, folder: Path, rows: int) -> None:
    # In the plane, the radius for 30 neighbours shrinks with the root of the count.
    unit_eps = data.eps_for_neighbors(data.points(100_000, 2), 30) * 100_000**0.5
    small = write_points(folder, WARM_UP_ROWS)
    tables = {count: write_points(folder, count) for count in (rows // 10, rows)}
    measure(spark, partial(our_dbscan, unit_eps / WARM_UP_ROWS**0.5), small, folder / "warm")
    for count, source in tables.items():
        cost = measure(spark, partial(our_dbscan, unit_eps / count**0.5), source, folder / f"dbscan-{count}")
        click.echo(f"dbscan, {count:,} × 2, 30 neighbours: {cost}")
    shuffled, held, to_driver = (format_bytes(size * 1e9 / rows) for size in cost[2:5])
    click.echo(
        f"dbscan, a billion rows, ESTIMATED in proportion: {cost.seconds * 1e9 / rows * os.cpu_count() / 3600:.1f} "
        f"core-hours, {shuffled} shuffled, {held} held, {to_driver} sent to the driver"
    )
    # Last, since these run in the driver's process.
    for count, source in tables.items():
        if not labels_as_duckdb(source, folder / f"dbscan-{count}", unit_eps / count**0.5):
            raise click.ClickException(f"dbscan on {count:,} rows differs from DuckDB's")
    click.echo("dbscan's labels are DuckDB's at both sizes")


@click.command(help=__doc__)
@click.argument("method", type=click.Choice(["kmeans", "dbscan"]))
@click.option("--session", type=click.Choice(applications.KINDS), default=applications.CLASSIC)
@click.option("--rows", default=10_000_000, help="DBSCAN also runs on a tenth of them.")
@click.option("--peer/--no-peer", default=True, help="Whether to run MLlib.")
def main(method: str, session: str, rows: int, peer: bool) -> None:
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    spark = applications.start(f"local[{os.cpu_count()}]", {"spark.driver.memory": "4g"}, session)
    click.echo(
        f"Spark {spark.version}, a {session} session on {applications.context().master}, a heap of 4 GB"
    )
    try:
        with tempfile.TemporaryDirectory() as folder:
            if method == "kmeans":
                run_kmeans(spark, Path(folder), rows, peer)
            else:
                run_dbscan(spark, Path(folder), rows)
    finally:
        applications.stop()


if __name__ == "__main__":
    main()
