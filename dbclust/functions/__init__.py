"""The declared functions. Each module here holds one, as `FUNCTION`, and imports nothing heavy."""

import importlib
import pkgutil
from functools import cache

from dbclust.declarations import Function, Method


def declared(but: str = "") -> list[Function]:
    """A declaration that is made from the others asks for all `but` that of its own module."""
    names = (found.name for found in pkgutil.iter_modules(__path__, f"{__name__}."))
    modules = (importlib.import_module(name) for name in names if name != but)
    return [module.FUNCTION for module in modules if hasattr(module, "FUNCTION")]


@cache
def all_functions() -> dict[str, Function]:
    return {function.name: function for function in declared()}


def all_methods() -> dict[str, Method]:
    return {name: function for name, function in all_functions().items() if isinstance(function, Method)}
