"""`python -m benchmarks [NAME]...`"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import click

from benchmarks.data import SHAPES
from benchmarks.measure import HEADER, measure
from benchmarks.workload import all_workloads


@click.command()
@click.argument("names", nargs=-1)
@click.option("--size", default=1.0, help="Multiply the rows by this.")
@click.option("--shape", "shapes", type=click.Choice(SHAPES), multiple=True, default=["blobs"])
@click.option("--turns", default=5, help="Timed runs of each side.")
@click.option("--peers/--no-peers", default=True)
@click.option("--list", "only_list", is_flag=True, help="Name the workloads and stop.")
def main(names: list[str], size: float, shapes: list[str], turns: int, peers: bool, only_list: bool) -> None:
    """Run the workloads whose names start with any of NAMES, or all, and print a Markdown table."""
    chosen = [name for name in all_workloads() if not names or name.startswith(tuple(names))]
    if only_list or not chosen:
        print("\n".join(chosen or all_workloads()))
        return
    for shape in shapes:
        print(f"\n{shape}\n\n{HEADER}", flush=True)
        for name in chosen:
            # A new process each, so that one's memory and threads do not touch the next.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(process.submit(measure, name, size, shape, turns, peers).result(), flush=True)


if __name__ == "__main__":
    main()
