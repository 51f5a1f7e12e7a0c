"""`python -m benchmarks.postgres`: labels into a new table beside PostGIS, and `label`, on a scratch server."""

from functools import partial

import click
import numpy as np
import pyarrow as pa
from adbc_driver_postgresql import dbapi

import dbclust
from benchmarks import data, timing
from benchmarks.results import table_head, table_row
from scripts.scratch_postgres import PROGRAMS_SETTING, find_programs, scratch_server, url_of

# Stock settings, but that no checkpoint or vacuum falls into a measurement.
SETTINGS = ("max_wal_size=16GB", "checkpoint_timeout=1h", "autovacuum=off")
POINTS = "CREATE TABLE points AS SELECT id, ST_Point(x, y, 3857)::geometry(Point, 3857) AS place FROM loaded"
# Which rows are noise, and how many clusters there are, does not depend on how ties are settled.
AGREEMENT = """SELECT count(*) FILTER (WHERE (ours.cluster < 0) <> (theirs.cluster IS NULL)) AS other_noise,
max(ours.cluster) + 1 AS our_clusters,
count(DISTINCT theirs.cluster) AS their_clusters FROM ours JOIN theirs USING (id)"""


def load(url: str, values: data.Matrix) -> None:
    rows = pa.table({"id": np.arange(len(values), dtype=np.int32), "x": values[:, 1], "y": values[:, 0]})
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("loaded", rows, temporary=True)
        for statement in ("CREATE EXTENSION postgis", POINTS, "VACUUM ANALYZE points"):
            cursor.execute(statement)


def beside_postgis(url: str, ours: str, theirs: str, turns: int) -> list[str]:
    run = partial(dbclust.postgres.sql, url)
    queries = {
        "ours": f"SELECT * FROM {ours}",
        "theirs": f"SELECT *, {theirs} OVER () AS cluster FROM points",
        "copied": "SELECT * FROM points",
    }
    actions = {
        n: partial(run, f"DROP TABLE IF EXISTS {n}; CREATE TABLE {n} AS {q}") for n, q in queries.items()
    }
    seconds = timing.median_seconds(actions, turns)
    return [*(f"{seconds[name]:.2f}" for name in queries), f"{seconds['theirs'] / seconds['ours']:.1f}×"]


@click.command()
@click.argument("jobs", nargs=-1, type=click.Choice(["dbscan", "kmeans", "label"]))
@click.option("--shape", default="places", type=click.Choice(["places", *data.SHAPES]))
@click.option("--rows", default=1_000_000)
@click.option("--turns", default=3)
def main(jobs: tuple[str, ...], shape: str, rows: int, turns: int) -> None:
    if (programs := find_programs()) is None:
        raise click.UsageError(f"Set {PROGRAMS_SETTING} to the bin folder of a PostgreSQL with PostGIS.")
    values = data.rows_of(shape, rows, 2)
    if len(values) < rows:
        values = data.rows_of(shape, rows, 2, rows / len(values))
    eps = float(f"{data.eps_for_neighbors(values, 10):.3g}")
    calls = {
        "dbscan": (f"dbscan('points', {eps}, 5)", f"ST_ClusterDBSCAN(place, {eps}, 5)"),
        "kmeans": ("kmeans('points', 16)", "ST_ClusterKMeans(place, 16)"),
    }
    with scratch_server(programs, *SETTINGS) as folder:
        load(url := url_of(folder), values)
        print(table_head(["call", "ours, s", "PostGIS, s", "a plain copy, s", "ratio"]))
        for job in [job for job in calls if job in jobs or not jobs]:
            print(table_row([calls[job][0], *beside_postgis(url, *calls[job], turns)]), flush=True)
            if job == "dbscan":
                print(dbclust.postgres.sql(url, AGREEMENT).to_pylist())
        if "label" in jobs or not jobs:
            label = partial(dbclust.label, url, "fresh", "dbscan", eps=eps)
            undo = partial(
                dbclust.postgres.sql, url, "DROP TABLE IF EXISTS fresh; CREATE TABLE fresh AS TABLE points"
            )
            first = timing.median_seconds({"": label}, turns, undo)
            print(
                f"label: {first['']:.2f} s at first; {timing.seconds_of(label, turns):.2f} s where nothing changes"
            )


if __name__ == "__main__":
    main()
