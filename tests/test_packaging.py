"""The package works away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runtime.test_runtime import SMALL_KERNEL

ROOT = Path(__file__).resolve().parents[1]
# -S skips the .pth file of the editable install, so that only the copy under test can be found.
USE = """
import sys, dbclust
assert dbclust.__file__.startswith(sys.argv[1]), dbclust.__file__
print(dbclust.connect().sql("SELECT cluster FROM dbscan('VALUES (0), (1), (9)', 1, 2)").fetchall())
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_is_whole_and_runs(origin, tmp_path):
    project, site = tmp_path / "project", tmp_path / "site"
    for folder in ("dbclust", "sql", "udfs"):
        shutil.copytree(ROOT / folder, project / folder, ignore=shutil.ignore_patterns("__pycache__"))
    sources = {path.relative_to(project) for path in project.rglob("*.*")}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, project)

    pip, offline = (sys.executable, "-m", "pip"), ("--no-deps", "--no-build-isolation", "--no-index")
    if origin == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, project)
        [package] = tmp_path.glob("*.whl")
    else:
        if not shutil.which("git"):
            pytest.skip("git is absent")
        git = ("git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for step in (["init"], ["add", "."], ["commit", "--message", "Copy"]):
            run(*git, *step)
        package = f"git+{project.as_uri()}"
    run(*pip, "install", *offline, "--no-compile", "--target", site, package)

    installed = {path.relative_to(site) for path in (site / "dbclust").rglob("*.*")}
    assert not (site / "sql").exists() and not (site / "udfs").exists()
    assert installed == {path if path.parts[0] == "dbclust" else "dbclust" / path for path in sources}
    if origin == "wheel":  # both come from the same build, and a copy elsewhere compiles anew
        use_where_nothing_can_be_written(site, tmp_path / "cache")


def use_where_nothing_can_be_written(site, cache):
    """As in an image: one user installs and warms up, and another, who has no home, runs."""
    libraries = [folder for folder in sys.path if folder.endswith("-packages")]
    paths = {"PYTHONPATH": os.pathsep.join([str(site), *libraries]), "HOME": str(site / "nobody")}
    inherited = {name: value for name, value in os.environ.items() if "CACHE" not in name}

    def python(code, *prefix, **environment):
        command = (*prefix, sys.executable, "-S", "-c", code, site)
        return run(*command, cwd=site, env=inherited | paths | environment)

    assert python(USE, NUMBA_CACHE_DIR=str(cache)).stdout.splitlines()[-1] == "[(0,), (0,), (-1,)]"
    if os.name != "posix":
        pytest.skip("needs chmod")
    # Permissions stop root only once it has given up the right to override them.
    bound = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()
    if bound and (not shutil.which("setpriv") or subprocess.call([*bound, "true"])):
        pytest.skip("root cannot be held to permissions here")
    run("chmod", "-R", "a-w", site, cache)
    try:
        warm = python(USE, *bound, NUMBA_CACHE_DIR=str(cache))
        assert (warm.stdout.splitlines()[-1], warm.stderr) == ("[(0,), (0,), (-1,)]", "")
        cold = python(SMALL_KERNEL, *bound)
        assert cold.stdout == "2.0\n" and "compiling" in cold.stderr
        assert not (site / "nobody").exists()
    finally:
        run("chmod", "-R", "u+w", site, cache)
