"""Compiled kernels on disk. The cache never goes stale, and is read even where it cannot be written."""

import hashlib
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
from numba.core import caching

_ALGORITHMS = Path(__file__).parent
_IMPORT = re.compile(r"^from dbclust\.algorithms([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Numba's own pass over a folder that is read-only, as that of an image is once `dbclust warmup` has filled it."""

    @classmethod
    def from_function(cls, function: Any, source: str) -> "_Locator":
        return cls(function, source)

    def get_cache_path(self) -> str:
        return str(_cache_folder(Path(self._py_file)) / self.get_suitable_cache_subpath(self._py_file))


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
    """Numba watches only a kernel's own file, so the folder is named for all that the file imports too."""
    sources, unread = set(), [source, _ALGORITHMS / "jit.py"]
    while unread:
        path = unread.pop()
        if path not in sources:
            sources.add(path)
            unread += _imported_files(path)
    digest = hashlib.sha256(b"".join(_read(path).encode() for path in sorted(sources)))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("dbclust")
    return Path(root, f"{source.stem}-{digest.hexdigest()[:16]}")


@cache
def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@cache
def _imported_files(path: Path) -> list[Path]:
    candidates = []
    for module, names in _IMPORT.findall(_read(path)):
        base = _ALGORITHMS.joinpath(*module.split("."))
        candidates += [base.with_suffix(".py"), base / "__init__.py"]
        candidates += [base / f"{name}.py" for name in re.findall(r"\w+", names)]
    return [candidate for candidate in candidates if candidate.is_file()]
