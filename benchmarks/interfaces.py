"""`python -m benchmarks.interfaces`: one call through SQL, Python, `label` and the command line."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

import dbclust
from benchmarks import data
from dbclust.cli.flags import flag_name
from dbclust.engines.duckdb.statements import call_sql
from dbclust.functions.registry import all_methods

Action = Callable[[], object]


def median_seconds(actions: dict[str, Action], turns: int, before: Action = bool) -> dict[str, float]:
    """The actions take turns, after one round that is not timed."""
    seconds: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(turns + 1):
        for name, action in actions.items():
            before()
            start = time.perf_counter()
            action()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def new_process(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def measure(method: str, rows: int, turns: int, on_disk: bool, folder: Path) -> dict[str, float]:
    values = data.points(rows, 2)
    options = {"eps": data.eps_for_neighbors(values, 30)} if method == "dbscan" else {"k": 16}
    flags = [part for name, value in options.items() for part in (flag_name(name), value)]
    call = call_sql(all_methods()[method], {"source": "t", **options})
    frame = data.table(values).to_pandas()

    with dbclust.connect(folder / "points.duckdb" if on_disk else ":memory:") as con:

        def reset() -> None:
            con.execute("DROP TABLE IF EXISTS result; CREATE OR REPLACE TABLE t AS FROM frame; CHECKPOINT")

        con.register("frame", frame)
        create = partial(con.execute, f"CREATE TABLE result AS FROM {call}")
        label = partial(dbclust.label, con, "t", method, **options)
        in_python = {
            "SQL": create,
            "label": label,
            "Python": lambda: dbclust.cluster(frame, method, **options).df(),
        }
        seconds = median_seconds(in_python, turns, reset)
        seconds |= median_seconds({"label again": label}, turns)
        create()
        assert not con.sql(
            "SELECT x0, x1, cluster FROM t EXCEPT ALL SELECT x0, x1, cluster FROM result"
        ).fetchall()
        con.sql("FROM frame").to_parquet(str(folder / "in.parquet"))

    command = ["-m", "dbclust", method, folder / "in.parquet", *flags, "-o", folder / "out.parquet"]
    processes = {
        "command": partial(new_process, *command),
        "import sklearn.cluster": partial(new_process, "-c", "import sklearn.cluster"),
    }
    return seconds | median_seconds(processes, turns)


@click.command()
@click.option("--method", "methods", type=click.Choice(["dbscan", "kmeans"]), multiple=True)
@click.option("--rows", "sizes", type=int, multiple=True, default=[1_000, 1_000_000])
@click.option("--turns", default=5, help="Timed runs of each.")
@click.option("--on-disk", is_flag=True, help="Keep the table in a database file.")
def main(methods: list[str], sizes: list[int], turns: int, on_disk: bool) -> None:
    """Print a Markdown table of milliseconds.

    SQL is CREATE TABLE AS; Python is pandas in and out; the command is a new process, Parquet in and out.
    """
    columns = ["SQL", "Python", "label", "label again", "command", "import sklearn.cluster"]
    print(f"| call | {' | '.join(columns)} | label ÷ SQL |\n|---|" + "---:|" * (len(columns) + 1))
    for method in methods or ("dbscan", "kmeans"):
        for rows in sizes:
            with tempfile.TemporaryDirectory() as folder:
                seconds = measure(method, rows, turns, on_disk, Path(folder))
            cells = " | ".join(f"{seconds[column] * 1000:,.0f}" for column in columns)
            print(
                f"| {method}, {rows:,} rows | {cells} | {seconds['label'] / seconds['SQL']:.2f} |", flush=True
            )


if __name__ == "__main__":
    main()
