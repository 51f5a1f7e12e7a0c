"""`python -m benchmarks [NAME]...`"""

import click

from benchmarks.data import REAL, SHAPES, rows_of
from benchmarks.measure import measure
from benchmarks.results import COLUMNS, Result, ratios_by_shape, table_head
from benchmarks.timing import in_new_process
from benchmarks.workload import all_workloads

KINDS = {"real": REAL, "generated": SHAPES}


@click.command()
@click.argument("names", nargs=-1)
@click.option("--size", default=1.0, help="Multiply the rows by this.")
@click.option(
    "--shape", "shapes", type=click.Choice([*KINDS, *REAL, *SHAPES]), multiple=True, default=["real", "blobs"]
)
@click.option("--turns", default=5, help="Timed runs of each side.")
@click.option("--peer-seconds", default=10.0, help="A peer stops once it has used this much time.")
@click.option("--peers/--no-peers", default=True)
@click.option("--serial/--no-serial", default=True, help="Also time one thread against two.")
@click.option("--list", "only_list", is_flag=True, help="Name the workloads and stop.")
def main(
    names: list[str],
    size: float,
    shapes: list[str],
    turns: int,
    peer_seconds: float,
    peers: bool,
    serial: bool,
    only_list: bool,
) -> None:
    """Run the workloads whose names start with any of NAMES, or all, and print a Markdown table."""
    chosen = [name for name in all_workloads() if not names or name.startswith(tuple(names))]
    if only_list or not chosen:
        print("\n".join(chosen or all_workloads()))
        return
    shapes = [shape for given in shapes for shape in KINDS.get(given, [given])]
    results: dict[str, list[Result]] = {shape: [] for shape in shapes}
    for shape in shapes:
        for workload in (all_workloads()[name] for name in chosen):
            if not workload.runs_on(shape):
                continue
            if not results[shape]:
                print(f"\n{shape}\n\n{table_head(COLUMNS)}", flush=True)
            values = rows_of(shape, workload.rows, workload.dimensions, size)
            result = in_new_process(measure, workload.name, values, turns, peer_seconds * peers, serial)
            results[shape].append(result)
            print(result.row(), flush=True)
    if peers and len(shapes) > 1:
        print(f"\n{ratios_by_shape(results)}")
    if not all(result.passed for own in results.values() for result in own):
        raise click.ClickException("an answer failed its check: see the notes")


if __name__ == "__main__":
    main()
