"""What a benchmark is made of."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from benchmarks import workloads


class PeerAbsent(Exception):
    """The peer is not installed. The benchmark says so and goes on; so it does after an ImportError."""


@dataclass(frozen=True)
class Peer:
    """fit: from the feature matrix to labels, or to (labels, seconds) if it must time itself, as R does.

    dtype: of the matrix. None gives it the table as a pandas frame.
    """

    name: str
    fit: Callable[[Any], Any]
    dtype: str | None = "float64"


@dataclass(frozen=True)
class Workload:
    """data: from a row count and a shape (see `data.SHAPES`) to the table `t`, all of it features for the peers.
    arguments: from that table to the function's options, which each peer's maker gets too.
    peers: from those options to the peers. The fastest counts.
    check: asserts that our labelled table is right, given the options and the first peer's labels, if any.
        What it returns is printed.
    """

    name: str
    function: str
    rows: int
    data: Callable[[int, str], pa.Table]
    arguments: Callable[[pa.Table], dict[str, Any]]
    peers: Callable[[dict[str, Any]], Sequence[Peer]]
    check: Callable[[pa.Table, dict[str, Any], Any], str | None]
    target: float


def all_workloads() -> dict[str, Workload]:
    modules = pkgutil.iter_modules(workloads.__path__, f"{workloads.__name__}.")
    return {w.name: w for module in modules for w in importlib.import_module(module.name).WORKLOADS}
