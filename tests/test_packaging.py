"""A wheel, built as pip builds one from a git URL, is whole and answers at once away from the checkout."""

import ast
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from dbclust.algorithms.primitives import disk_cache, levels
from tests.algorithms.primitives.test_levels import SMALL_KERNEL

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("dbclust", "sql", "udfs")
FIRST_CALLS = """
import dbclust
from benchmarks.first_answer import calls, real_table
print(dbclust.__file__)
con = dbclust.connect()
con.from_arrow(real_table()).create("t")
for call in calls().values():
    print(call, con.sql(f"SELECT count(*), bit_xor(hash(found)) FROM {call} AS found").fetchall())
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    for folder in (*PACKAGES, "scripts"):
        shutil.copytree(ROOT / folder, project / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, project)
    return project


@pytest.fixture(scope="module")
def site(project, tmp_path_factory):
    if not shutil.which("git"):
        pytest.skip("git is absent")
    git = ("git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (["init"], ["add", "."], ["commit", "--message", "Copy"]):
        run(*git, *step)
    wheels, site = tmp_path_factory.mktemp("wheels"), tmp_path_factory.mktemp("site")
    pip, offline = (sys.executable, "-m", "pip"), ("--no-deps", "--no-build-isolation", "--no-index")
    run(*pip, "wheel", *offline, "--wheel-dir", wheels, f"git+{project.as_uri()}")
    run(*pip, "install", *offline, "--no-compile", "--target", site, *wheels.glob("*.whl"))
    return site


def python_in(site, code, *prefix, **environment):
    """As a user with no home. -S skips the editable install, so that the copy under test is found."""
    libraries = [folder for folder in sys.path if folder.endswith("-packages")]
    paths = {"PYTHONPATH": os.pathsep.join([str(site), str(ROOT), *libraries]), "HOME": str(site / "nobody")}
    inherited = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    return run(*prefix, sys.executable, "-S", "-B", "-c", code, cwd=site, env=inherited | paths | environment)


def test_the_wheel_holds_every_source_file_and_each_kernel_for_each_level(project, site):
    sources = {path.relative_to(project) for folder in PACKAGES for path in (project / folder).rglob("*.*")}
    installed = {path.relative_to(site) for path in (site / "dbclust").rglob("*.*")}
    assert installed == {path if path.parts[0] == "dbclust" else "dbclust" / path for path in sources}
    assert not (site / "sql").exists() and not (site / "udfs").exists()
    kernels = (site / "dbclust" / "_kernels").glob("*/*")
    assert {frozenset(disk_cache._read_entry(path).code.objects) for path in kernels} == {
        frozenset(levels.SIBLINGS)
    }


def test_the_build_reaches_every_kernel_that_no_other_calls(site):
    """If this fails, give `cli/warmup.py` a call that takes the kernel's path."""
    kernels, called = set(), set()
    for path in (site / "dbclust").rglob("*.py"):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            decorators = " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))
            if "kernel" in decorators:
                called |= {(path.stem, own.id) for own in ast.walk(node) if isinstance(own, ast.Name)}
            if decorators.startswith("kernel"):
                kernels.add((path.stem, node.name))
    shared = {name for _, name in called if not name.startswith("_")}
    bundled = {
        (path.parent.name.rpartition("-")[0], path.name.rpartition("-")[0])
        for path in (site / "dbclust" / "_kernels").glob("*/*")
    }
    assert [kernel for kernel in kernels - called - bundled if kernel[1] not in shared] == []


def test_every_function_answers_with_no_compiling_and_as_the_checkout_does(site):
    installed = python_in(site, FIRST_CALLS)
    assert installed.stderr == "" and not (site / "nobody").exists()
    file, *answers = installed.stdout.splitlines()
    assert file.startswith(str(site))
    assert answers == run(sys.executable, "-c", FIRST_CALLS, cwd=ROOT).stdout.splitlines()[1:]


@pytest.mark.skipif(os.name != "posix", reason="needs chmod")
def test_another_numba_compiles_and_needs_nowhere_to_write(site, tmp_path):
    """As in an image: one user installs and warms up, and another runs."""
    code, cache = f"import numba; numba.__version__ = '0.68.99'\n{SMALL_KERNEL}", tmp_path / "cache"
    assert "compiling" in python_in(site, code, NUMBA_CACHE_DIR=str(cache)).stderr
    # Permissions stop root only once it has given up the right to override them.
    bound = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()
    if bound and (not shutil.which("setpriv") or subprocess.call([*bound, "true"])):
        pytest.skip("root cannot be held to permissions here")
    run("chmod", "-R", "a-w", site, cache)
    try:
        warm, cold = python_in(site, code, *bound, NUMBA_CACHE_DIR=str(cache)), python_in(site, code, *bound)
        assert (warm.stdout, warm.stderr) == ("2.0\n", "")
        assert cold.stdout == "2.0\n" and "compiling" in cold.stderr
        assert not (site / "nobody").exists()
    finally:
        run("chmod", "-R", "u+w", site, cache)


def test_a_source_archive_can_build_the_same_way(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    build = "import build_backend; build_backend.build_sdist('dist')"
    run(sys.executable, "-c", build, cwd=copy, env=os.environ | {"PYTHONPATH": "scripts"})
    with tarfile.open(*copy.glob("dist/*.tar.gz")) as archive:
        assert any(name.endswith("scripts/build_backend.py") for name in archive.getnames())
