"""DBSCAN's steps, each callable alone, on any index. Arrays are by position: `index.rows` has each one's row."""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.dbscan import blocked, walks
from dbclust.algorithms.dbscan.core_ranges import find_runs
from dbclust.algorithms.dbscan.forest import plant
from dbclust.algorithms.neighbors.grid import Grid
from dbclust.algorithms.neighbors.index import Index
from dbclust.algorithms.neighbors.pairs import PairFinder
from dbclust.algorithms.primitives.points import Flags, Floats, Ints


def find_core(index: Index, row_weights: Floats, min_weight: float) -> tuple[Flags, Flags]:
    """Which points are core, and which of the rest have a neighbour. Every weight must be above 0."""
    if isinstance(index, PairFinder):
        weights = row_weights.take(index.rows)
        totals = blocked.weigh(index, weights, float(min_weight))
        return totals >= min_weight, (weights < totals) & (totals < min_weight)
    sums = np.empty(0)
    if (row_weights != 1).any():  # more than enough is no help, and would drown small weights in the sums
        sums = np.r_[0.0, row_weights.take(index.rows).clip(max=float(min_weight)).cumsum()]
    core, accompanied = np.empty((2, len(index.rows)), np.bool_)
    index.sweep(walks.weigh, sums, float(min_weight), core, accompanied, name="finding core points")
    return core, accompanied


def connect(index: Index, core: Flags) -> Ints:
    """The forest (see `forest`) in which core points that are neighbours have one root."""
    parent = plant(core)
    if isinstance(index, PairFinder):
        blocked.connect(index, parent)
    else:
        one_group = isinstance(index.layout, Grid) or len(index.layout.roots) == 1
        arguments = (index.space, index.packets, one_group, parent)
        runtime.run_chunks(walks.chain, len(index.packets) - 1, *arguments, chunk=1 << 13, name="connecting")
        index.sweep(walks.connect, parent, find_runs(parent), name="connecting")
    return parent


def attach(index: Index, parent: Ints, wanted: Flags) -> Ints:
    """For each wanted point, its nearest neighbour in the forest, or NOISE. Other entries are not set.

    Of equally near ones it is the least by values, then by time.
    """
    nearest = np.empty(len(wanted), np.int64)
    if isinstance(index, PairFinder):
        blocked.attach(index, parent, wanted, nearest)
    else:
        index.sweep(walks.attach, parent, find_runs(parent), wanted, nearest, name="attaching border points")
    return nearest
