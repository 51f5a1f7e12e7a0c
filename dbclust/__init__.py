"""Clustering as SQL table functions."""

import pkgutil
from typing import TYPE_CHECKING, Any

from dbclust.engines.duckdb.connection import connect, register
from dbclust.runtime.errors import ArgumentError, DataError, DbclustError, TooLargeError

if TYPE_CHECKING:
    from dbclust import postgres, spark
    from dbclust.api import cluster, label
    from dbclust.plotting import plot

__all__ = [
    "ArgumentError",
    "DataError",
    "DbclustError",
    "TooLargeError",
    "cluster",
    "connect",
    "label",
    "plot",
    "postgres",
    "register",
    "spark",
]

_IMPORTED_ON_FIRST_USE = {"cluster": "dbclust.api", "label": "dbclust.api", "plot": "dbclust.plotting"}


def __getattr__(name: str) -> Any:
    if name in ("postgres", "spark"):
        return pkgutil.resolve_name(f"dbclust.{name}:")
    if name not in _IMPORTED_ON_FIRST_USE:
        raise AttributeError(f"module 'dbclust' has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_IMPORTED_ON_FIRST_USE[name]}:{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
