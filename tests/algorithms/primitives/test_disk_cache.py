"""The name of a kernel's cache folder follows all the code that the kernel may hold, and nothing else."""

import pytest

from dbclust.algorithms.primitives import disk_cache


@pytest.fixture
def folder_of(tmp_path, monkeypatch):
    """From the files of a made-up copy of the package to the cache folder of the first."""

    def folder(files, checkout="one"):
        package = tmp_path / checkout / "dbclust"
        monkeypatch.setattr(disk_cache, "_PACKAGE", package)
        for name, text in files.items():
            (package / name).parent.mkdir(parents=True, exist_ok=True)
            (package / name).write_text(text)
        forget()
        return disk_cache._cache_folder(package / next(iter(files)))

    def forget():
        for cached in (
            disk_cache._cache_folder,
            disk_cache._fingerprint,
            disk_cache._read,
            disk_cache._imported_files,
        ):
            cached.cache_clear()

    yield folder
    forget()


@pytest.mark.parametrize(
    "statement",
    [
        "from dbclust.b.step import f",
        "from dbclust.b.step import (\n    f,\n    g,\n)",
        "from dbclust.b.step import (\n    f,  # the first (of one)\n)  # only now",
        "from dbclust.b import step as s",
        "import dbclust.b.step",
        "import os, dbclust.b.step as s",
        "from ..b import step",
        "from ..b.step import f",
        "from dbclust.b import f",
        "def later():\n    from dbclust.b.step import f",
    ],
)
def test_an_edit_to_an_imported_file_gives_another_folder(folder_of, statement):
    files = {"a/kernel.py": statement, "b/__init__.py": "from .step import f", "b/step.py": "f = 1"}
    before = folder_of(files)
    assert folder_of(files | {"b/other.py": "f = 3"}) == before
    assert folder_of(files | {"b/step.py": "f = 2"}) != before


def test_a_move_within_the_package_counts_and_a_move_of_the_package_does_not(folder_of):
    before = folder_of({"a/kernel.py": "f = 1"})
    assert folder_of({"b/kernel.py": "f = 1"}) != before
    assert folder_of({"a/kernel.py": "f = 1"}, checkout="two") == before
