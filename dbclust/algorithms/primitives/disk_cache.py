"""Compiled kernels on disk: those that the wheel carries, and the user's cache. Neither can go stale."""

import ast
import hashlib
import inspect
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding
import numba
import platformdirs
from numba.core import serialize
from numba.core.compiler import CompileResult

from dbclust.algorithms.primitives.levels import LEVEL, SIBLINGS, Code

_PACKAGE = Path(__file__).parents[2]
_BUNDLED = _PACKAGE / "_kernels"
# Besides our source, this decides what a kernel compiles to. A processor's model does not, nor does any folder.
_TOOLCHAIN = (
    sys.implementation.cache_tag,
    getattr(sys, "abiflags", ""),
    numba.__version__,
    llvmlite.__version__,
    llvmlite.binding.get_process_triple(),
    SIBLINGS,
    str(numba.config.OPT),
    numba.config.BOUNDSCHECK,
)
# Parsing whole files would add a fifth of a second to every process, so the import statements are cut out first.
_IMPORT = re.compile(
    r"^ *(from +(?:dbclust|\.)[\w.]* +import +(?:\((?:#.*|[^)])*\)|.*)|import +[\w., ]*\bdbclust\b.*)",
    re.MULTILINE,
)


class _Entry(NamedTuple):
    """One kernel for one signature. `description` is the rest of Numba's result, pickled.

    It leaves out the Python environments of the kernel's callees. Only `print` and object mode would read those,
    and unpickling them imports much of the compiler.
    """

    code: Code
    description: bytes


_in_use: dict[Path, _Entry] = {}


class KernelCache:
    """A file for each signature, with no index, so that processes can write at once.

    Where the cache cannot be read or written, each process compiles for itself.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Unlike Numba's own, it does not set up the compiler, which takes a third of a second."""
        name = self._file_name(signature)
        entry = _read_entry(_BUNDLED / name) or _read_entry(_user_cache() / name)
        if entry is None:
            return None
        description = pickle.loads(entry.description)
        _keep(name, entry, changed=LEVEL not in entry.code.objects)
        return CompileResult._rebuild(context, entry.code, *description, referenced_envs=())

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # those are addresses in this process
            code, *description, _ = compiled._replace(type_annotation="")._reduce()
            _keep(self._file_name(signature), _Entry(code, serialize.dumps(description)), changed=True)

    def _file_name(self, signature: Any) -> Path:
        folder = _cache_folder(Path(inspect.getfile(self._function)))
        return Path(folder, f"{self._function.__name__}-{_digest([_spelt(kind) for kind in signature])}")


def bundle() -> None:
    """Store the kernels that this process has used inside the package, for each level that they can serve."""
    for name, entry in _in_use.items():
        if not (_BUNDLED / name).exists():
            for level in SIBLINGS:
                entry.code.translate(level)
            _write_entry(_BUNDLED / name, entry)


def _keep(name: Path, entry: _Entry, changed: bool) -> None:
    _in_use[name] = entry
    if changed:
        entry.code.translate(LEVEL)
        with suppress(OSError):
            _write_entry(_user_cache() / name, entry)


def _user_cache() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("dbclust"))


def _read_entry(path: Path) -> _Entry | None:
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        return _Entry(*pickle.loads(path.read_bytes()))
    return None


def _write_entry(path: Path, entry: _Entry) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(uuid.uuid4().hex)
    try:
        draft.write_bytes(pickle.dumps(entry))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _spelt(kind: Any) -> Any:
    """Numba's name for a named tuple's type leaves out its module and its fields."""
    if isinstance(kind, numba.types.BaseNamedTuple):
        return kind.instance_class.__module__, kind.name, kind.fields, [_spelt(member) for member in kind]
    return [_spelt(member) for member in kind] if isinstance(kind, numba.types.BaseTuple) else kind.name


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


@cache
def _cache_folder(source: Path) -> str:
    """Named for a kernel's file and all that the file imports, since the kernel may hold any of that code.

    The files' places in the package count, since compiled code finds its module by name. The package's does not.
    """
    sources, unread = set(), [source, Path(__file__).with_name("jit.py")]
    while unread:
        path = unread.pop()
        if path not in sources:
            sources.add(path)
            unread += _imported_files(path)
    return f"{source.stem}-{_digest((_TOOLCHAIN, sorted(map(_fingerprint, sources))))}"


@cache
def _fingerprint(path: Path) -> str:
    return _digest((_module_name(path), _read(path)))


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
