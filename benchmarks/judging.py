"""`python -m benchmarks.judging [NAME]...`: the functions around the methods, on a million rows each."""

import io
from collections.abc import Callable

import click
import duckdb

import dbclust
from benchmarks import data, timing

_CALLS = {
    "cluster_scores": "cluster_scores('labelled')",
    "cluster_scores truth": "cluster_scores('labelled', truth := 'kind')",
    "cluster_scores groups": "cluster_scores('labelled', partition_by := 'part')",
    "cluster_summary": "cluster_summary('labelled')",
    "choose_eps": "choose_eps('t')",
    "choose_eps min_pts 100": "choose_eps('t', 100)",
    "dbscan auto": "dbscan('t', 'auto')",
    "dbscan auto groups": "dbscan('labelled', 'auto', partition_by := 'part')",
    "auto_cluster": "auto_cluster('t')",
    "auto_cluster k": "auto_cluster('t', 20)",
    "auto_cluster beside kmeans": "kmeans('t', 20)",
    "choose_k kmeans": "choose_k('t')",
    "choose_k birch": "choose_k('t', method := 'birch')",
    "choose_k kmedoids": "choose_k('t', method := 'kmedoids')",
    "choose_k single": "choose_k('t', method := 'agnes', linkage := 'single')",
    "choose_k ward": "choose_k('t', method := 'agnes', linkage := 'ward')",
    "choose_k density_peaks": "choose_k('t', method := 'density_peaks')",
    "choose_k sequence": "choose_k('series', method := 'ordered_clusters', order_by := 'step')",
    "choose_k natural breaks": "choose_k('t', method := 'ordered_clusters', order_by := 'x0', columns := 'x0')",
}


def _load(con: duckdb.DuckDBPyConnection, values: data.Matrix) -> None:
    con.register("made", data.table(values))
    con.execute("CREATE OR REPLACE TABLE t AS FROM made")
    levels = f"SELECT rowid AS step, x0 + 40 * (rowid * 5 // {len(values)} % 2) AS level FROM t"
    con.execute(f"CREATE OR REPLACE TABLE series AS {levels}")
    con.execute(
        "CREATE OR REPLACE TABLE labelled AS "
        "SELECT *, 'k' || floor(x0 / 10) AS kind, 'p' || hash(x0) % 10000 AS part FROM kmeans('t', 20)"
    )


def _jobs(con: duckdb.DuckDBPyConnection) -> dict[str, Callable[[], object]]:
    jobs = {name: timing.storing(con, call) for name, call in _CALLS.items()}
    return jobs | {"plot": lambda: dbclust.plot(con.table("labelled")).savefig(io.BytesIO(), format="png")}


@click.command()
@click.argument("names", nargs=-1)
@click.option("--rows", default=1_000_000)
@click.option("--dimensions", default=2)
@click.option("--shape", type=click.Choice(["places", "flights", "diamonds", *data.SHAPES]), default="blobs")
@click.option("--turns", default=3, help="Timed runs of each.")
def main(names: tuple[str, ...], rows: int, dimensions: int, shape: str, turns: int) -> None:
    """Time the calls whose names start with any of NAMES, or all, and print a Markdown table."""
    con, values = timing.connect(), data.rows_of(shape, rows, dimensions)
    _load(con, values)
    print(f"| {shape}, {len(values):,} × {values.shape[1]} | seconds | serial |\n|---|--:|--:|")
    for name, job in _jobs(con).items():
        if name.startswith(names or ""):
            seconds, share = timing.seconds_and_share(con, job, turns)
            print(f"| {name} | {seconds:.2f} | {share:.0%} |", flush=True)


if __name__ == "__main__":
    main()
