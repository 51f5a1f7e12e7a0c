"""What the import contracts cannot see: the modules that are named in text and imported on first use."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from dbclust.functions.declarations import load

ROOT = Path(__file__).resolve().parents[1]
SOURCES = [path for folder in ("dbclust", "udfs") for path in sorted((ROOT / folder).rglob("*.py"))]
REFERENCES = {
    (path.relative_to(ROOT).as_posix(), reference)
    for path in SOURCES
    for reference in re.findall(r'"(dbclust[\w.]+:\w*)"', path.read_text(encoding="utf-8"))
}


@pytest.mark.parametrize("reference", sorted({reference for _, reference in REFERENCES}))
def test_every_lazy_reference_loads(reference):
    assert load(reference) is not None


def test_only_an_engine_and_the_entry_points_name_its_modules():
    for path, reference in REFERENCES:
        if engine := re.match(r"dbclust\.(engines\.\w+)", reference):
            assert path.startswith(
                ("dbclust/api.py", "dbclust/cli/", "udfs/", f"dbclust/{engine[1].replace('.', '/')}/")
            ), (path, reference)


def test_only_bounds_leave_rounding_to_the_processor():
    """Regrouped sums, fused products and BLAS round differently from one processor to the next."""
    free_rounding = re.compile(r'fastmath=|"fmuladd"|"contract"| @ right|np\.(dot|matmul|einsum)\(')
    kernels = [path for path in SOURCES if path.is_relative_to(ROOT / "dbclust/algorithms")]
    found = {path.name for path in kernels if free_rounding.search(path.read_text(encoding="utf-8"))}
    assert found <= {"screening.py", "screen.py", "singles.py", "blas.py", "sketches.py"}


@pytest.mark.parametrize("engine", ["duckdb", pytest.param("spark", marks=pytest.mark.slow)])
def test_a_new_method_reaches_every_interface_from_its_folder_and_declaration(engine):
    command = [sys.executable, "-m", "tests.example_method.use", engine]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
