"""`@kernel`: how Numba compiles our functions."""

import gc
import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast, overload

import numba
import numpy as np
from numba.core import event
from numba.core.registry import CPUDispatcher
from numba.extending import typeof_impl

from dbclust import runtime
from dbclust.algorithms.primitives.disk_cache import KernelCache
from dbclust.algorithms.primitives.levels import level_target

Function = TypeVar("Function", bound=Callable[..., Any])

_FLAGS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# Numba compiles a callee again for each literal or int32 that a kernel passes to it. `plain_int(0)` is neither.
plain_int: Any = np.int64


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**flags: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **flags: Any) -> Any:
    """Compile on first call: serial, without the GIL, with NumPy's division. `flags` are those of `numba.njit`."""
    if function is None:
        return lambda function: kernel(function, **flags)
    if numba.config.DISABLE_JIT:
        return function
    compiled = _Dispatcher(function, targetoptions=_FLAGS | flags)
    compiled._cache = KernelCache(function)  # as `enable_caching` does
    return compiled


def inner_kernel(function: Function, /) -> Function:
    """A step that only kernels call and that allocates nothing. It becomes part of its caller's code."""
    return function if numba.config.DISABLE_JIT else cast(Function, _InnerKernel(function))


class _Dispatcher(CPUDispatcher):  # type: ignore[misc]
    targetdescr = level_target()

    def _compilation_chain_init_hook(self) -> None:
        """Numba would search every installed package for extensions, and our kernels use none."""


class _InnerKernel:
    """A way in from Python would cost as much to compile as the step. Without one, calling Numba's own object
    from Python would crash; calling this raises TypeError."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def compiled(self) -> Any:
        flags = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True}
        return _Dispatcher(self._function, targetoptions=_FLAGS | flags)


typeof_impl.register(_InnerKernel, lambda inner, _: numba.typeof(inner.compiled))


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
                print("dbclust: compiling; later runs reuse the result", file=sys.stderr)
            if gc.isenabled():
                gc.disable()
                self.paused_for = compilation.data

    def on_end(self, compilation: Any) -> None:
        if compilation.data is self.paused_for:
            self.paused_for = None
            gc.enable()


event.register("numba:compile", _CompileWatcher())
