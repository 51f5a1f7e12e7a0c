"""`python -m benchmarks.sweep [NAME]...`: every function on inputs that nothing was tuned to, worst first."""

import io
import tempfile
import time
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import click
import duckdb
from numba.core import event

import dbclust
from benchmarks.sweep_inputs import SUBJECTS, cases, load
from benchmarks.timing import Action, connect, storing
from dbclust.cli import main as command_line
from dbclust.cli.flags import flag_name
from dbclust.engines.duckdb.statements import call_sql
from dbclust.functions.declarations import Function
from dbclust.functions.registry import all_functions

SLOW_SECONDS = 1.0  # a case that takes longer is run once


def through_sql(
    con: duckdb.DuckDBPyConnection, function: Function, options: dict[str, Any], _: Path
) -> Action:
    call = call_sql(function, {function.all_options[0].name: "t", **options})
    return storing(con, call, "labelled")


def through_python(
    con: duckdb.DuckDBPyConnection, function: Function, options: dict[str, Any], _: Path
) -> Action:
    """pandas in and out."""
    frame = con.table("t").df()
    return lambda: dbclust.cluster(frame, function.name, connection=con, **options).df()


def through_command(
    con: duckdb.DuckDBPyConnection, function: Function, options: dict[str, Any], folder: Path
) -> Action:
    """Parquet in and out, but in this process: `benchmarks.interfaces` times a new one's start."""
    con.table("t").to_parquet(str(folder / "in.parquet"))
    flags = [part for name, value in options.items() for part in (flag_name(name), value)]
    words = [function.name, folder / "in.parquet", *flags, "-o", folder / "out.parquet"]

    def run() -> None:
        with redirect_stderr(io.StringIO()):
            command_line.main(list(map(str, words)), standalone_mode=False)

    return run


INTERFACES = {"sql": through_sql, "python": through_python, "command": through_command}


def seconds_of(action: Action) -> float:
    """The quicker of two runs. One that had to compile does not count."""
    times: list[float] = []
    while len(times) < 2 and sum(times) < SLOW_SECONDS:
        started = time.perf_counter()
        with event.install_recorder("numba:compile") as compiled:
            action()
        if not compiled.buffer:
            times.append(time.perf_counter() - started)
    return min(times)


@click.command()
@click.argument("names", nargs=-1)
@click.option("--case", "chosen", multiple=True, help="Run only the plain case and these.")
@click.option("--through", type=click.Choice(INTERFACES), multiple=True, default=list(INTERFACES))
def main(names: list[str], chosen: list[str], through: list[str]) -> None:
    """Time the functions whose names start with any of NAMES, or all, in seconds.

    A case's cost is its time over that of the function's plain case, through the first interface; a larger
    table is allowed time in proportion to its rows.
    """
    con, lines = connect(), []
    for name, subject in SUBJECTS.items():
        if names and not name.startswith(tuple(names)):
            continue
        function, plain = all_functions()[subject.function], 0.0
        for case in cases(subject):
            if plain and chosen and case.name not in chosen:
                continue
            with tempfile.TemporaryDirectory() as folder:
                options = load(con, subject, case, Path(folder))
                times = [seconds_of(INTERFACES[way](con, function, options, Path(folder))) for way in through]
            plain = plain or times[0]
            cost = times[0] / plain / max(1.0, case.size)
            cells = [name, case.name, f"{round(subject.rows * case.size):,}", *(f"{t:.3g}" for t in times)]
            lines.append((cost, f"| {' | '.join(cells)} | {cost:.1f}× |"))
            click.echo(lines[-1][1], err=True)
    print(f"| function | case | rows | {' | '.join(through)} | cost |\n" + "|---" * (4 + len(through)) + "|")
    print("\n".join(line for _, line in sorted(lines, reverse=True)))


if __name__ == "__main__":
    main()
