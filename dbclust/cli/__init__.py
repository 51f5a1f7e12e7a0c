"""The `dbclust` command."""

import atexit
import gc


def main() -> None:
    # Numba and DuckDB make many objects that live to the end. Looking for garbage among them, while they are
    # imported and again at exit, would be a large part of a small call's time.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)

    from dbclust.cli.commands import program

    program(prog_name="dbclust")
