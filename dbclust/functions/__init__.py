"""The declared functions. Each module here holds one, as `FUNCTION`, and imports nothing heavy."""

import importlib
import pkgutil
from functools import cache

from dbclust.declarations import Function, Method


@cache
def all_functions() -> dict[str, Function]:
    modules = (
        importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    )
    return {module.FUNCTION.name: module.FUNCTION for module in modules if hasattr(module, "FUNCTION")}


def all_methods() -> dict[str, Method]:
    return {name: function for name, function in all_functions().items() if isinstance(function, Method)}
