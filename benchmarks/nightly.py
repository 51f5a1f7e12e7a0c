"""`python -m benchmarks.nightly`: what it costs `label` to keep numbers."""

from functools import partial

import click

import dbclust
from benchmarks import data
from benchmarks.interfaces import median_seconds


def measure(method: str, rows: int, turns: int) -> dict[str, float]:
    values = data.points(rows, 2)
    options = {"eps": data.eps_for_neighbors(values, 30)} if method == "dbscan" else {"k": 16}
    with dbclust.connect() as con:
        con.register("frame", data.table(values))
        con.execute("CREATE TABLE t AS FROM frame")
        label = partial(dbclust.label, con, "t", method, **options)
        label()

        def unlabel_some() -> None:
            con.execute("UPDATE t SET cluster = NULL WHERE rowid >= 0.99 * ?", [rows])

        return median_seconds(
            {"afresh": partial(label, keep_numbers=False), "kept": label}, turns, unlabel_some
        )


@click.command()
@click.option("--rows", "sizes", multiple=True, default=(1_000, 1_000_000))
@click.option("--turns", default=11)
def main(sizes: tuple[int, ...], turns: int) -> None:
    """In milliseconds. 1% of the rows have no label, and no number moves, so both ways write the same rows."""
    print("| call | keep_numbers=False | kept | more |\n|---|---:|---:|---:|")
    for method in ("dbscan", "kmeans"):
        for rows in sizes:
            afresh, kept = (1000 * seconds for seconds in measure(method, rows, turns).values())
            print(
                f"| {method}, {rows:,} rows | {afresh:,.0f} | {kept:,.0f} | {kept / afresh - 1:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
