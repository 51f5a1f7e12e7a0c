"""Builds with setuptools, and puts the compiled kernels into each wheel. An editable install has none."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403
from setuptools.command.build_py import build_py

WITH_KERNELS = not os.environ.get("DBCLUST_BUILD_WITHOUT_KERNELS")


def get_requires_for_build_wheel(config_settings: dict[str, str] | None = None) -> list[str]:
    """The kernels are found by running the functions, so the build needs all that those need."""
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    to_run = [*project["dependencies"], *project["optional-dependencies"]["geo"]] if WITH_KERNELS else []
    return [*build_meta.get_requires_for_build_wheel(config_settings), *to_run]


class BuildWithKernels(build_py):
    def run(self) -> None:
        if self.editable_mode:
            return super().run()
        shutil.rmtree(Path(self.build_lib, "dbclust"), ignore_errors=True)  # what an earlier build left
        super().run()
        if WITH_KERNELS:
            command = [sys.executable, "-B", "-m", "dbclust", "warmup", "--bundle"]
            paths = [os.path.abspath(self.build_lib), *filter(None, [os.environ.get("PYTHONPATH")])]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
            subprocess.run(command, cwd=self.build_lib, env=environment, check=True)
