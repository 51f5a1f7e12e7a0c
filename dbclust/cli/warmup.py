"""Compiling ahead: small calls that between them take every path through the kernels."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from contextlib import redirect_stderr, suppress
from functools import partial
from io import StringIO
from itertools import cycle, islice
from typing import Any, NamedTuple
from unittest import mock

import duckdb

from dbclust.algorithms.dbscan.tiling import cut
from dbclust.algorithms.primitives import disk_cache
from dbclust.engines.common.python_calls import own_errors
from dbclust.engines.duckdb.connection import connect
from dbclust.engines.duckdb.statements import call_sql
from dbclust.engines.duckdb.templates import render
from dbclust.execution.out_of_core import sizes
from dbclust.functions.declarations import Function
from dbclust.functions.options import Choice, Column, Either, Kind
from dbclust.functions.registry import all_functions
from dbclust.runtime.errors import ArgumentError, DataError, TooLargeError


class Shape(NamedTuple):
    rows: int
    width: int
    blobs: int = 5


_MOST_WORKERS = 4  # each takes half a gigabyte, and more of them compile the shared kernels more often

_SMALL = Shape(300, 2)
_LONG = Shape(17_000, 2)
# Kernels are picked by the number of features and of rows: grids, trees, matrix products, samples.
_SHAPES = (
    _SMALL,
    Shape(300, 1),
    Shape(600, 8),
    Shape(2_100, 50, blobs=2_100),
    Shape(1_200, 160),
    _LONG,
)

_PAIRS = "SELECT step, (step * 7) % 300, abs(x0) FROM t"

# Options that no example gives, and that lead to kernels of their own.
_RARE_OPTIONS: tuple[dict[str, Any], ...] = (
    {"k": 40},
    {"k": 40, "previous": "cluster"},
    {"k": None},
    {"k": None, "cut": 0.3},
    {"eps": None},
    {"eps": None, "xi": 0.05},
    {"eps": "auto"},
    {"eps": 9.0},
    {"min_pts": 70},
    {"min_pts": 70, "eps": None},
    {"min_size": 3},
    {"k": 4, "min_size": 75},
    {"k": None, "max_radius": 0.5},
    {"min_cluster_size": None},
    {"time": "step", "max_gap": 50},
    {"order_by": "step"},
    {"pairs": _PAIRS, "key": "step", "columns": None},
    {"source": "SELECT 9 * step::INTEGER AS id FROM t", "pairs": "SELECT 0, 9", "key": "id", "columns": None},
    {"pairs": _PAIRS, "key": "step", "columns": None, "linkage": "complete"},
    {"method": "dbscan", "k": None, "eps": 0.2},
    {"model": "FROM cluster_model('t', 'dbscan', eps := 0.2, columns := ['x0'], scale := 'standard')"},
    {"model": "FROM cluster_model('SELECT COLUMNS(''^x'') FROM t', 'kmeans', k := 40)"},
)
# For the long table: calls whose kernels start only past some count of rows, copies or centres.
_REPEATED = "SELECT t.* FROM t, range(20)"
_WIDE = {
    "source": "SELECT [hash(step, axis) % 1000 / 100 FOR axis IN range(96)] AS wide FROM t LIMIT 4000",
    "columns": "wide",
}
_APPROXIMATE = {
    "source": "SELECT [hash(step * 16 + axis) % 1000 / 100 FOR axis IN range(16)] AS wide FROM t LIMIT 5000",
    "columns": "wide",
    "search": "approximate",
}
_PAST_A_SIZE: dict[str, list[dict[str, Any]]] = {
    "dbscan": [{"source": _REPEATED}, _WIDE, _APPROXIMATE],
    "kmeans": [
        {"source": _REPEATED, "partition_by": "part"},
        {"k": 800, "init": "random", "max_iter": 3},
        _WIDE | {"k": 200},
    ],
    "ordered_clusters": [{"columns": "x0"}],
    **{name: [_APPROXIMATE] for name in ("hdbscan", "leiden")},
}
_IN_BLOCKS: list[dict[str, Any]] = [
    {},
    {"scale": "standard", "weight": "copies"},
    {"scale": "robust"},
    {"scale": "minmax"},
    {"partition_by": "few"},
    {"metric": "haversine"},
    {"init": "random_partition"},
    {"time": "step", "max_gap": 50},
    {"source": "SELECT x0 * (step % 9 = 0)::INTEGER AS x0 FROM t", "columns": "x0", "eps": 1.0},  # a crowd
]


def warm_up(names: list[str], bundle: bool) -> Iterator[str]:
    """Compile the functions on all cores, and yield each name as it is done."""
    # Numba compiles under one lock, so only processes can share the work.
    workers = min(os.cpu_count() or 1, len(names), _MOST_WORKERS)
    die_quietly_on_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), die_quietly_on_ctrl_c) as pool:
        # Related functions share kernels, which would be compiled twice if they ran at once. So the workers
        # start from opposite ends of the list.
        waiting = deque(sorted(names, key=lambda name: all_functions()[name].run))
        ends = islice(cycle((waiting.popleft, waiting.pop)), workers)
        running = {pool.submit(exercise, take(), bundle): take for take in ends}
        while running:
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                take = running.pop(done)
                yield done.result()
                if waiting:
                    running[pool.submit(exercise, take(), bundle)] = take


def exercise(name: str, bundle: bool) -> str:
    function = all_functions()[name]
    with connect() as connection, redirect_stderr(StringIO()):
        connection.execute("SET enable_progress_bar = false").fetchall()
        for shape in _SHAPES:
            features = _make_table(connection, shape)
            example = {"source": "t", "columns": features, **function.example}
            if shape == _SMALL:
                _run(connection, function, example)
            _run_all(connection, function, example, _variations(function, shape))
            if function.blocks and shape.width <= _SMALL.width:
                # A table that is truly over the memory budget would take far longer.
                limits = sizes.Sizes(most_rows=shape.rows // 2, batch_rows=50, block_rows=shape.rows // 3)
                with (
                    mock.patch.object(sizes, "for_width", return_value=limits),
                    mock.patch.object(cut, "tile_capacity", return_value=limits.most_rows),
                ):
                    _run_all(connection, function, example, _IN_BLOCKS if shape == _SMALL else [{}])
    if bundle:
        disk_cache.bundle()
    return name


def _run_all(
    connection: duckdb.DuckDBPyConnection,
    function: Function,
    example: dict[str, Any],
    variations: list[dict[str, Any]],
) -> None:
    for variation in variations:
        with suppress(ArgumentError, DataError, TooLargeError):  # not all options go together
            _run(connection, function, example | variation)


def _run(connection: duckdb.DuckDBPyConnection, function: Function, arguments: dict[str, Any]) -> None:
    declared = {option.name for option in function.all_options}
    call = call_sql(function, {name: value for name, value in arguments.items() if name in declared})
    with own_errors():
        connection.execute(f"CREATE OR REPLACE TABLE result AS FROM {call}").fetchall()


def _make_table(connection: duckdb.DuckDBPyConnection, shape: Shape) -> list[str]:
    features = [f"x{axis}" for axis in range(shape.width)]
    columns = ", ".join(f"coordinate(step, {axis}) AS {name}" for axis, name in enumerate(features))
    connection.execute(render("warmup", features=columns, rows=shape.rows, blobs=shape.blobs)).fetchall()
    return features


def _variations(function: Function, shape: Shape) -> list[dict[str, Any]]:
    """Everything on the small table. On the others, only what may pick other kernels there."""
    declared = {option.name for option in function.all_options}
    words = [{option.name: word} for option in function.options for word in _words(option.kind)]
    rare = [options for options in _RARE_OPTIONS if options.keys() <= declared | {"columns"}]
    if shape == _LONG or (shape != _SMALL and "method" in declared):
        with_sides = [options for options in rare if "time" in options]
        return [{}, *with_sides, *_PAST_A_SIZE.get(function.name, ())]
    if shape != _SMALL:
        return [{}, *words, *rare]
    own: list[dict[str, Any]] = [{}, *words, *rare]
    shared: list[dict[str, Any]] = [
        {o.name: word} for o in function.shared_options for word in _words(o.kind)
    ]
    shared += [{o.name: "cluster"} for o in function.options if isinstance(o.kind, Column)]
    shared += [{"previous": "cluster"}] if "previous" in declared else []
    shared += [{"columns": None}, {"columns": ["x0", "gappy", "word"]}, {"columns": "embedding"}]
    shared += [{"weight": "copies", "partition_by": "part", "scale": "robust"}]
    settings: tuple[dict[str, str], ...] = ({}, {"weight": "copies"}, {"partition_by": "few"})
    return [options | setting for options in own for setting in settings] + shared


def _words(kind: Kind) -> list[str]:
    if isinstance(kind, Either):
        return [word for each in kind.kinds for word in _words(each)]
    return list(kind.words) if isinstance(kind, Choice) else []
