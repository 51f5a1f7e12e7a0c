"""Machine code for an instruction-set level, where Numba's own is for one model of processor.

Only our kernels are compiled this way. Other code in the process keeps Numba's settings.
"""

import copy
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from numba.core import codegen, config
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

# What each level of the x86-64 psABI adds to the one before, by LLVM's names.
_ADDED_FEATURES = {
    "x86-64-v2": "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3",
    "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}
# These share one optimised program, and differ only in its translation to machine code.
_VECTOR_LEVELS = ("x86-64-v3", "x86-64-v4")


def level_of(features: str) -> str:
    """The best level that a processor with these features, such as "+avx2,-fma", runs."""
    best, present = "generic", set(features.split(","))
    for level, added in _ADDED_FEATURES.items():
        if not all(f"+{feature}" in present for feature in added.split()):
            break
        best = level
    return best


# NUMBA_CPU_NAME=generic empties the features, and NUMBA_ENABLE_AVX=0 takes some away.
LEVEL = level_of(codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
SIBLINGS = _VECTOR_LEVELS if LEVEL in _VECTOR_LEVELS else (LEVEL,)
WIDE_REGISTERS = LEVEL == "x86-64-v4"


class Code(NamedTuple):
    """A kernel's optimised LLVM bitcode, and its object file for each level that has been asked for."""

    bitcode: bytes
    objects: dict[str, bytes]

    def translate(self, level: str) -> bytes:
        if level not in self.objects:
            self.objects[level] = _machine(level).emit_object(llvm.parse_bitcode(self.bitcode))
        return self.objects[level]


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Gives the engine an object file for our level. One that Python cannot call needs no machine code at all."""

    code: Code | None = None
    _final_module: Any

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._verify_declare_only_symbols()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        if self.code is None:
            if all(function.name != name for function in self.get_defined_functions()):
                return 0
            self.code = Code(self._final_module.as_bitcode(), {})
        engine = self._codegen._engine
        engine._ee.add_object_file(llvm.ObjectFileRef.from_data(self.code.translate(LEVEL)))
        engine.finalize_object()
        return int(engine.get_function_address(name))

    def _get_module_for_linking(self) -> Any:
        """A kernel from disk has its bitcode parsed only when another is compiled that calls it."""
        if self.code and not any(self._final_module.functions):
            self._final_module = llvm.parse_bitcode(self.code.bitcode)
        return super()._get_module_for_linking()

    def serialize_using_object_code(self) -> Code | None:
        return self.code

    @classmethod
    def _unserialize(cls, generator: Any, code: Code) -> "_Library":
        library = cls(generator, "kernel")
        library.code, library._finalized = code, True
        return library


class _Codegen(codegen.JITCPUCodegen):  # type: ignore[misc]
    """Shares Numba's engine, which holds the runtime that kernels call."""

    _library_class = _Library

    def __init__(self, numbas: Any) -> None:
        self.__dict__ = dict(vars(numbas))
        self._tm = _machine(SIBLINGS[0])

    def set_env(self, name: str, environment: Any) -> None:
        if self._engine.get_global_value_address(name):
            super().set_env(name, environment)


@cache
def _machine(level: str) -> Any:
    options = {"opt": config.OPT}
    cpu_target.target_context.codegen()._customize_tm_options(options)
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(**options | {"cpu": level, "features": ""})


@cache
def level_target() -> Any:
    """Numba's CPU target, with our code generator."""
    context = cpu_target.target_context
    rtsys.initialize(context)  # or the first of our kernels would build Numba's runtime as a `_Library`
    target = copy.copy(cpu_target)
    target._toplevel_target_context = context.subtarget(_internal_codegen=_Codegen(context.codegen()))
    return target
