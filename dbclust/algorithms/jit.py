"""`@kernel`: Numba compilation with a disk cache that never goes stale."""

import gc
import hashlib
import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
import platformdirs
from numba.core import event
from numba.extending import typeof_impl

from dbclust import runtime

Function = TypeVar("Function", bound=Callable[..., Any])

_ALGORITHMS = Path(__file__).parent
_IMPORT = re.compile(r"^from dbclust\.algorithms([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_FLAGS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_cache_setting = threading.Lock()


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**flags: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **flags: Any) -> Any:
    """Compile on first call: serial, without the GIL, with NumPy's division. `flags` go to `numba.njit`."""
    if function is None:
        return lambda function: kernel(function, **flags)
    compiled = numba.njit(**_FLAGS, **flags)(function)
    if not numba.config.DISABLE_JIT:
        _cache_in(compiled, _cache_folder(Path(function.__code__.co_filename)))
    return compiled


def inner_kernel(function: Function, /) -> Function:
    """A step that only kernels call and that allocates nothing. It becomes part of its caller's code."""
    return function if numba.config.DISABLE_JIT else cast(Function, _InnerKernel(function))


class _InnerKernel:
    """A way in from Python would cost as much to compile as the step. Without one, calling Numba's own object
    from Python would crash; calling this raises TypeError."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.compiled = numba.njit(**_FLAGS, _nrt=False, forceinline=True, no_cpython_wrapper=True)(function)


typeof_impl.register(_InnerKernel, lambda inner, _: numba.typeof(inner.compiled))


def _cache_in(compiled: Any, folder: Path) -> None:
    with _cache_setting:
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            with suppress(RuntimeError):  # no folder is writable: every process compiles for itself
                compiled.enable_caching()
        finally:
            numba.config.CACHE_DIR = users_folder


@cache
def _cache_folder(source: Path) -> Path:
    """Numba watches only a kernel's own file, so the folder is named for all that the file imports too."""
    sources, unread = set(), [source, Path(__file__)]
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


class _CompileWatcher(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, and lets Ctrl-C in between one function's compilation and the next.

    It also holds off Python's cycle collector, which would spend a tenth of the time walking Numba's objects.
    """

    told = False
    paused_for: Any = None

    def on_start(self, compilation: Any) -> None:
        if cast(str, compilation.data["dispatcher"].py_func.__module__ or "").startswith("dbclust."):
            runtime.checkpoint()
            if not self.told:
                self.told = True
                print("dbclust: compiling for this machine; later runs reuse the result", file=sys.stderr)
            if gc.isenabled():
                gc.disable()
                self.paused_for = compilation.data

    def on_end(self, compilation: Any) -> None:
        if compilation.data is self.paused_for:
            self.paused_for = None
            gc.enable()


event.register("numba:compile", _CompileWatcher())
