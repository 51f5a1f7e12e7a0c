"""Finds the declared functions. Each is the `FUNCTION` of a module that imports nothing heavy."""

import importlib
import pkgutil
from functools import cache

from dbclust.algorithms.distances.table import Metric
from dbclust.functions.declarations import DRIFT_MEASURES, OUTLIER_SCORE, Function, Method, Output
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

# The folders under `functions/`, each with the heading that its functions are listed under.
FAMILIES = {"methods": "Methods", "reports": "Reports", "stored": "Models and indexes"}


def declared_in(package: str) -> list[Function]:
    """Those of one folder under `functions/`. A declaration that is made from the methods asks for "methods"."""
    folder = importlib.import_module(f"{__package__}.{package}")
    names = (found.name for found in pkgutil.iter_modules(folder.__path__, f"{folder.__name__}."))
    return [module.FUNCTION for module in map(importlib.import_module, names) if hasattr(module, "FUNCTION")]


@cache
def all_functions() -> dict[str, Function]:
    found = (function for package in FAMILIES for function in declared_in(package))
    return {function.name: function for function in sorted(found, key=lambda function: function.name)}


def all_methods() -> dict[str, Method]:
    return {name: function for name, function in all_functions().items() if isinstance(function, Method)}


def find_function(name: str) -> Function:
    if name not in all_functions():
        raise ArgumentError(f"there is no function {show(name)}. Choose from {', '.join(all_functions())}.")
    return all_functions()[name]


@cache
def all_metrics() -> dict[str, Metric]:
    """Those of the table, and any that a method declares for itself."""
    return {metric.name: metric for function in all_functions().values() for metric in function.metrics}


def prediction_outputs() -> dict[tuple[str, ...], tuple[Output, ...]]:
    """By their names, each set of columns that some model adds, unasked or on request, and those that any gives."""
    methods = all_methods().values()
    added = (
        method.model.outputs + wanted
        for method in methods
        if method.model
        for wanted in method.requests()
        if not any(output.asked_by for output in wanted)
    )
    return {
        tuple(output.name for output in outputs): outputs
        for outputs in (*added, (OUTLIER_SCORE,), DRIFT_MEASURES)
    }
