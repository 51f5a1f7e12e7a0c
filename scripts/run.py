"""Sets up `.venv` in the checkout, then runs a task in it. Needs nothing but Python."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

EXAMPLE = """SELECT cluster, count(*) AS size, round(avg(x), 1) AS x, round(avg(y), 1) AS y
FROM dbscan('examples/points.csv', 0.5, 5) GROUP BY cluster ORDER BY cluster"""

# For each task, what to install and the modules to run. Further arguments go to the last.
TASKS = {
    "example": (".", [["dbclust", "sql", EXAMPLE]]),
    "test": (".[test]", [["dbclust", "warmup"], ["pytest", "--numprocesses=auto", "--dist=loadfile"]]),
    "lint": (".[test]", [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"]]),
    "bench": (".[bench]", [["benchmarks"]]),
}


def run_module(*arguments: str) -> None:
    if status := subprocess.call([PYTHON, "-m", *arguments], cwd=ROOT):
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    chosen = parser.parse_args()
    package, commands = TASKS[chosen.task]

    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    run_module("pip", "install", "--quiet", "--editable", package)
    for command in commands[:-1]:
        run_module(*command)
    run_module(*commands[-1], *chosen.arguments)


if __name__ == "__main__":
    main()
