"""Peers that run in another process: R's packages, and those that need another Python environment."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.data import Matrix
from benchmarks.workload import PeerAbsent

ABSENT = 3  # the exit status by which a script says that its package is not installed

_R_SCRIPT = """
if (!requireNamespace("{package}", quietly = TRUE)) quit(status = {absent})
given <- commandArgs(TRUE)
x <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), ncol = as.integer(given[2]), byrow = TRUE)
seconds <- system.time(labels <- {{ {labels} }})[["elapsed"]]
writeBin(as.double(c(labels, seconds)), given[1])
"""


def run_outside(command: list[str], values: Matrix) -> tuple[Matrix, float]:
    """Labels and the seconds that the fit took, which leave out starting the program and passing the rows.

    The command gets a file of doubles, row by row, and the width. It overwrites the file with its answer.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows")
        values.tofile(path)
        try:
            done = subprocess.run([*command, path, str(values.shape[1])], stdout=subprocess.DEVNULL)
        except FileNotFoundError:
            raise PeerAbsent from None
        if done.returncode == ABSENT:
            raise PeerAbsent
        done.check_returncode()
        answer = np.fromfile(path)
    return answer[:-1], float(answer[-1])


def run_r(package: str, labels: str, values: Matrix) -> tuple[Matrix, float]:
    """`labels` is an R expression in the matrix `x`."""
    return run_outside(
        ["Rscript", "-e", _R_SCRIPT.format(package=package, absent=ABSENT, labels=labels)], values
    )
