"""The radius search on a grid or a k-d tree, which one walk serves alike."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import is_squared
from dbclust.algorithms.neighbors.grid import MOST_WIDTH, Grid
from dbclust.algorithms.neighbors.interface import Reach
from dbclust.algorithms.neighbors.radius import walk_steps
from dbclust.algorithms.neighbors.radius.core_ranges import find_runs
from dbclust.algorithms.neighbors.radius.neighborhood import Neighborhood
from dbclust.algorithms.neighbors.radius.walk import Layout, new_walk
from dbclust.algorithms.neighbors.tree import SPAN, KdTree, box_distance, gather_columns
from dbclust.algorithms.neighbors.union_find import singletons
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.simd.lanes import WIDTH

LEAF_SIZE = 128  # that suits a walk

_NO_TIMES = np.empty(0)


class RadiusByWalk:
    """A `RadiusSearch`. Packet p is the positions `packets[p]:packets[p + 1]`."""

    def __init__(self, layout: Layout, columns: Floats, packets: Ints, points: Points, reach: Reach) -> None:
        self.layout, self.rows, self._packets = layout, layout.rows, packets
        self._one_group, metric = len(points.bounds) == 2, points.metric
        if reach.max_gap is None:
            plain_width = len(columns) * is_squared(metric)
            self._space = Neighborhood(columns, _NO_TIMES, metric, reach.limit, math.inf, plain_width)
        else:
            self._space = Neighborhood(columns[:-1], columns[-1], metric, reach.limit, reach.max_gap, 0)

    @classmethod
    def on_grid(cls, grid: Grid, points: Points, reach: Reach) -> "RadiusByWalk":
        count, width = points.values.shape
        columns = np.empty((width, count + SPAN))
        columns[:, count:] = 0
        runtime.run_chunks(
            gather_columns, count, points.values, grid.rows, columns, chunk=1 << 16, name="indexing"
        )
        return cls(grid, columns, np.append(np.arange(0, count, WIDTH), count), points, reach)

    @classmethod
    def on_tree(cls, tree: KdTree, points: Points, reach: Reach) -> "RadiusByWalk":
        starts = tree.start[tree.leaves, None] + np.arange(0, LEAF_SIZE, WIDTH)
        packets = np.append(starts[starts < tree.stop[tree.leaves, None]], len(tree.rows))
        return cls(tree, tree.columns, packets, points, reach)

    def find_core(self, row_weights: Floats, min_weight: float) -> tuple[Flags, Flags]:
        sums = np.empty(0)
        if (row_weights != 1).any():  # more than enough is no help, and would drown small weights in the sums
            sums = np.r_[0.0, row_weights.take(self.rows).clip(max=float(min_weight)).cumsum()]
        core, accompanied = np.empty((2, len(self.rows)), np.bool_)
        self.sweep(walk_steps.weigh, sums, float(min_weight), core, accompanied, name="finding core points")
        return core, accompanied

    def connect(self, core: Flags) -> Ints:
        parent = singletons(core)
        arguments = (self._space, self._packets, self._one_group, parent)
        runtime.run_chunks(
            walk_steps.chain, len(self._packets) - 1, *arguments, chunk=1 << 13, name="connecting"
        )
        self.sweep(walk_steps.connect, parent, find_runs(parent), name="connecting")
        return parent

    def attach(self, parent: Ints, wanted: Flags) -> Ints:
        nearest = np.empty(len(wanted), np.int64)
        self.sweep(
            walk_steps.attach, parent, find_runs(parent), wanted, nearest, name="attaching border points"
        )
        return nearest

    def sweep(self, step: Callable[..., int], *arguments: Any, name: str) -> None:
        """Run a kernel over all packets. It may stop at any packet, which it returns, to let Ctrl-C in."""

        def run(start: int, stop: int) -> None:
            walk = new_walk()
            while start < stop:
                runtime.checkpoint()
                start = step(start, stop, self.layout, self._space, self._packets, walk, *arguments)

        width = len(self._space.columns)
        chunk = 1024 if width <= MOST_WIDTH else max(64, 32768 // width**2)
        runtime.run_chunks(run, len(self._packets) - 1, chunk=chunk, name=name)


@kernel(_nrt=False)
def share_in_reach(tree: KdTree, limit: float) -> float:
    """About what share of the points lies in leaves that a search cannot rule out."""
    count = len(tree.rows)
    searches = seen = 0
    for i in range(0, count, count // 64 + 1):
        searches += 1
        for index in range(i % 4, len(tree.leaves), 4):
            leaf = tree.leaves[index]
            seen += (tree.stop[leaf] - tree.start[leaf]) * (box_distance(tree, leaf, tree.values, i) <= limit)
    return 4 * seen / (searches * count)
