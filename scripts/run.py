"""Sets up a virtual environment in the checkout, then runs a task in it. Needs nothing but Python."""

import argparse
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

EXAMPLE = """SELECT cluster, count(*) AS size, round(avg(x), 1) AS x, round(avg(y), 1) AS y
FROM dbscan('examples/points.csv', 0.5, 5) GROUP BY cluster ORDER BY cluster"""

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
LOWEST = [requirement.split(",")[0].replace(">=", "==") for requirement in PROJECT["dependencies"]]
PYTEST = ["pytest", "--numprocesses=auto", "--dist=loadfile"]

# For each task: its environment, what to install there, and the modules to run. Further arguments go to the
# last. Lint has its own environment, since dbt would hold mypy back to an old version.
TASKS = {
    "example": (".venv", ["."], [["dbclust", "sql", EXAMPLE]]),
    "lowest": (".venv-lowest", [".", *LOWEST], [["dbclust", "sql", EXAMPLE]]),
    "test": (".venv", [".[test]"], [["dbclust", "warmup"], PYTEST]),
    "slow": (".venv", [".[test]"], [[*PYTEST, "-m", "slow"]]),
    "lint": (
        ".venv-lint",
        [".[lint]"],
        [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["scripts.lint_imports"]],
    ),
    "bench": (".venv", [".[bench]"], [["benchmarks"]]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    chosen = parser.parse_args()
    environment, packages, commands = TASKS[chosen.task]

    python = ROOT / environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(ROOT / environment, with_pip=True)
    install = ["pip", "install", "--quiet", "--editable", *packages]
    for command in (install, *commands[:-1], commands[-1] + chosen.arguments):
        if status := subprocess.call([python, "-m", *command], cwd=ROOT):
            sys.exit(status)


if __name__ == "__main__":
    main()
