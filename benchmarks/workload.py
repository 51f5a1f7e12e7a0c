"""What a benchmark is made of."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks import data, workloads

Options = dict[str, Any]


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


def by_group(name: str, fit: Callable[[data.Matrix], Any]) -> Peer:
    """`fit` on each value of the column `part`."""

    def fit_each(frame: Any) -> Any:
        labels, values = np.empty(len(frame), np.int32), frame.drop(columns="part").to_numpy()
        for rows in frame.groupby("part").indices.values():
            labels[rows] = fit(values[rows])
        return labels

    return Peer(f"{name} in a groupby", fit_each, dtype=None)


@dataclass(frozen=True)
class Workload:
    """rows, dimensions: of a generated shape. It also runs on the real tables that stand for that width.
    arguments: from the table to the function's options, which each peer's maker gets too.
    peers: from those options to the peers. The fastest counts.
    check: asserts that our labelled table is right, given the options and the first peer's labels, if any.
        What it returns is printed.
    table: from the rows to the table `t`, all of it features for the peers.
    only: the one shape that it is for, if any.
    """

    name: str
    function: str
    rows: int
    dimensions: int
    arguments: Callable[[pa.Table], Options]
    peers: Callable[[Options], Sequence[Peer]]
    check: Callable[[pa.Table, Options, Any], str | None]
    target: float
    table: Callable[[data.Matrix], pa.Table] = data.table
    only: str = ""

    def runs_on(self, shape: str) -> bool:
        return shape == self.only if self.only else data.suits(shape, self.dimensions)


def all_workloads() -> dict[str, Workload]:
    modules = pkgutil.iter_modules(workloads.__path__, f"{workloads.__name__}.")
    return {w.name: w for module in modules for w in importlib.import_module(module.name).WORKLOADS}
