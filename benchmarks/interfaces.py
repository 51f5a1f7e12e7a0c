"""`python -m benchmarks.interfaces`: one call through SQL, Python, `label` and the command line."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import click

import dbclust
from benchmarks import data
from benchmarks.timing import median_seconds
from dbclust.cli.flags import flag_name
from dbclust.engines.duckdb.statements import call_sql
from dbclust.functions.registry import all_methods


def new_process(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def measure(method: str, values: data.Matrix, turns: int, on_disk: bool, folder: Path) -> dict[str, float]:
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
        # No number moves, so both ways write the same 1% of the rows.
        unlabel = partial(con.execute, "UPDATE t SET cluster = NULL WHERE rowid % 100 = 0")
        reruns = {"1% new": label, "1% new, numbers not kept": partial(label, keep_numbers=False)}
        seconds |= median_seconds(reruns, turns, unlabel)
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
@click.option("--shape", type=click.Choice(["places", *data.SHAPES]), default="blobs")
@click.option("--turns", default=5, help="Timed runs of each.")
@click.option("--on-disk", is_flag=True, help="Keep the table in a database file.")
def main(methods: list[str], sizes: list[int], shape: str, turns: int, on_disk: bool) -> None:
    """Print a Markdown table of milliseconds.

    SQL is CREATE TABLE AS; Python is pandas in and out; the command is a new process, Parquet in and out.
    "1% new" is `label` on a table where so many rows have no label yet.
    """
    columns = [
        "SQL",
        "Python",
        "label",
        "label again",
        "1% new",
        "1% new, numbers not kept",
        "command",
        "import sklearn.cluster",
    ]
    print(f"| call | {' | '.join(columns)} | label ÷ SQL |\n|---|" + "---:|" * (len(columns) + 1))
    for method in methods or ("dbscan", "kmeans"):
        for rows in sizes:
            values = data.rows_of(shape, rows, 2)
            with tempfile.TemporaryDirectory() as folder:
                seconds = measure(method, values, turns, on_disk, Path(folder))
            cells = " | ".join(f"{seconds[column] * 1000:,.0f}" for column in columns)
            print(
                f"| {method}, {len(values):,} rows | {cells} | {seconds['label'] / seconds['SQL']:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
