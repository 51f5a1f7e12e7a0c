"""Compiled kernels on disk. The cache never goes stale, and is read even where it cannot be written."""

import ast
import hashlib
import os
import re
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import platformdirs
from numba.core import caching

_PACKAGE = Path(__file__).parents[2]
# Parsing whole files would add a fifth of a second to every process, so the import statements are cut out first.
_IMPORT = re.compile(
    r"^ *(from +(?:dbclust|\.)[\w.]* +import +(?:\((?:#.*|[^)])*\)|.*)|import +[\w., ]*\bdbclust\b.*)",
    re.MULTILINE,
)


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Numba's own pass over a folder that is read-only, as that of an image is once `dbclust warmup` has filled it."""

    @classmethod
    def from_function(cls, function: Any, source: str) -> "_Locator":
        return cls(function, source)

    def get_cache_path(self) -> str:
        return str(_cache_folder(Path(self._py_file)))

    def get_source_stamp(self) -> str:
        """Not the file's time, which changes with each install. The folder's name covers what the file says."""
        return ""


class _Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Where the folder cannot be read or written, each process compiles for itself."""

    _impl_class = _Storage

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


@cache
def _cache_folder(source: Path) -> Path:
    """Numba watches only a kernel's own file, so the folder is named for all that the file imports too.

    The files' places in the package count, since compiled code finds its module by name. The package's does not.
    """
    sources, unread = set(), [source, Path(__file__).with_name("jit.py")]
    while unread:
        path = unread.pop()
        if path not in sources:
            sources.add(path)
            unread += _imported_files(path)
    digest = hashlib.sha256(repr(sorted((_module_name(path), _read(path)) for path in sources)).encode())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("dbclust")
    return Path(root, f"{source.stem}-{digest.hexdigest()[:16]}")


def _module_name(path: Path) -> str:
    inside = path.relative_to(_PACKAGE.parent) if path.is_relative_to(_PACKAGE) else path
    return ".".join(inside.with_suffix("").parts)


@cache
def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@cache
def _imported_files(path: Path) -> list[Path]:
    """Those of ours, by any form of import. `runtime` is left out: it lies below the kernels, and none calls it."""
    names = []
    for statement in ast.parse("\n".join(_IMPORT.findall(_read(path)))).body:
        if isinstance(statement, ast.ImportFrom):
            relative = "." * statement.level + (statement.module or "")
            module = resolve_name(relative, _module_name(path).rpartition(".")[0])
            names += [module, *(f"{module}.{imported.name}" for imported in statement.names)]
        elif isinstance(statement, ast.Import):
            names += [imported.name for imported in statement.names]
    bases = [
        _PACKAGE.parent.joinpath(*name.split("."))
        for name in names
        if re.match(r"dbclust\.(?!runtime\b)", name)
    ]
    return [
        file for base in bases for file in (base.with_suffix(".py"), base / "__init__.py") if file.is_file()
    ]
