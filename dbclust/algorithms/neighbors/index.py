"""The index for a search of fixed radius. The data picks the kind; every kind gives the same neighbours."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import is_squared, reduced_radius
from dbclust.algorithms.neighbors.grid import Grid, build_grid, mean_candidates
from dbclust.algorithms.neighbors.neighborhood import Neighborhood, span_of
from dbclust.algorithms.neighbors.pairs import PairFinder
from dbclust.algorithms.neighbors.products import build_blocks
from dbclust.algorithms.neighbors.stored import stored_grid
from dbclust.algorithms.neighbors.tree import SPAN, KdTree, box_distance, build_tree, gather_columns
from dbclust.algorithms.neighbors.walk import Layout, new_walk
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.simd.lanes import WIDTH

_GRID_MOST_WIDTH = 4
_GRID_LEAST_ROWS = 10_000
_GRID_MOST_CANDIDATES = 8_000  # past this, passing over whole branches of a tree is quicker
_PRODUCTS_LEAST_WIDTH = 12
_PRODUCTS_LEAST_ROWS = 2_000
_PRODUCTS_LEAST_SHARE = 0.03  # of all pairs: blocks seldom rule out more than the rest
_LEAF_SIZE = 128
_LARGEST = 1e280  # a length that a grid's arithmetic cannot overflow

_NO_TIMES = np.empty(0)


class Reach(NamedTuple):
    """Neighbours are within the reduced distance `limit`. With a `max_gap`, the points' last column is no
    feature but a time, and neighbours' times differ by no more than that."""

    limit: float
    max_gap: float | None = None


class Walkable(NamedTuple):
    """A grid or a tree, with its points."""

    layout: Layout
    space: Neighborhood
    packets: Ints  # packet p is the positions packets[p]:packets[p + 1]

    @property
    def rows(self) -> Ints:
        return self.layout.rows

    def sweep(self, step: Callable[..., int], *arguments: Any, name: str) -> None:
        """Run a kernel over all packets. It may stop at any packet, which it returns, to let Ctrl-C in."""

        def run(start: int, stop: int) -> None:
            walk = new_walk()
            while start < stop:
                runtime.checkpoint()
                start = step(start, stop, self.layout, self.space, self.packets, walk, *arguments)

        width = len(self.space.columns)
        chunk = 4096 if width <= _GRID_MOST_WIDTH else max(64, 32768 // width**2)
        runtime.run_chunks(run, len(self.packets) - 1, chunk=chunk, name=name)


Index = Walkable | PairFinder


def with_reach(
    points: Points, eps: float, time: Floats | None, max_gap: float | None
) -> tuple[Points, Reach]:
    """Time becomes a last column, scaled exactly, by a power of two, to make `max_gap` about `eps` long."""
    limit = reduced_radius(points.metric, float(eps))
    if time is None or max_gap is None:
        return points, Reach(limit)
    if max_gap == 0:  # only equal times are near
        time, max_gap = np.unique_inverse(time).inverse_indices.astype(np.float64), 0.5
    span, latest = min(span_of(points.metric, limit), _LARGEST), max(-time.min(), time.max())
    room = max(0, math.frexp(_LARGEST)[1] - math.frexp(latest)[1])
    power = min(math.frexp(span)[1] - math.frexp(max_gap)[1], room)
    values = np.column_stack([points.values, np.ldexp(time, power)])
    return points._replace(values=values), Reach(limit, math.ldexp(max_gap, power))


def batches(points: Points) -> Iterator[tuple[slice, Points]]:
    """The groups to index together: a large one alone, and the small ones between as one tree."""
    large = np.flatnonzero(np.diff(points.bounds) >= _least_rows_alone(points))
    for first, last in itertools.pairwise(sorted({0, *large, *large + 1, len(points.bounds) - 1})):
        rows = slice(points.bounds[first], points.bounds[last])
        bounds = points.bounds[first : last + 1] - rows.start
        yield rows, Points(points.values[rows], points.weights[rows], points.metric, bounds)


def _least_rows_alone(points: Points) -> int:
    return _GRID_LEAST_ROWS if points.values.shape[1] < _PRODUCTS_LEAST_WIDTH else _PRODUCTS_LEAST_ROWS


def build_index(points: Points, reach: Reach, places: Floats | None = None) -> Index:
    """A grid in few dimensions unless it would be crowded; in many, products if they cost less; else a tree.

    places: each row's place in a stored grid.
    """
    width = points.values.shape[1]
    if len(points.bounds) == 2 and len(points.values) >= _least_rows_alone(points) and reach.limit < _LARGEST:
        if width <= _GRID_MOST_WIDTH:
            radii = _radii(points, reach)
            grid = None if places is None else stored_grid(points.values, radii, places)
            grid = grid or build_grid(points.values, radii)
            if mean_candidates(grid) <= _GRID_MOST_CANDIDATES:
                return grid_index(points, reach, grid)
        elif width >= _PRODUCTS_LEAST_WIDTH and is_squared(points.metric) and reach.max_gap is None:
            return _tree_or_products(points, reach)
    return tree_index(points, reach)


def _tree_or_products(points: Points, reach: Reach) -> Index:
    """Products compare a pair for less, but on rows near a flat subspace a tree compares far fewer."""
    width = points.values.shape[1]
    saving = width / (6 + width / 10)  # as measured for one pair
    walkable = tree_index(points, reach)
    break_even = saving * _share_in_reach(cast(KdTree, walkable.layout), reach.limit)
    if break_even <= _PRODUCTS_LEAST_SHARE:
        return walkable
    del walkable  # building it again costs little, and the two are then never in memory together
    blocks = build_blocks(points, reach.limit)
    if blocks.share_compared() < break_even:
        return PairFinder(blocks)
    del blocks
    return tree_index(points, reach)


@kernel(_nrt=False)
def _share_in_reach(tree: KdTree, limit: float) -> float:
    """About what share of the points lies in leaves that a search cannot rule out."""
    count = len(tree.rows)
    searches = seen = 0
    for i in range(0, count, count // 64 + 1):
        searches += 1
        for index in range(i % 4, len(tree.leaves), 4):
            leaf = tree.leaves[index]
            seen += (tree.stop[leaf] - tree.start[leaf]) * (box_distance(tree, leaf, tree.values, i) <= limit)
    return 4 * seen / (searches * count)


def _radii(points: Points, reach: Reach) -> Floats:
    radii = np.full(points.values.shape[1], span_of(points.metric, reach.limit))
    if reach.max_gap is not None:
        radii[-1] = reach.max_gap
    return radii


def grid_index(points: Points, reach: Reach, grid: Grid | None = None) -> Walkable:
    grid = grid or build_grid(points.values, _radii(points, reach))
    count, width = points.values.shape
    columns = np.empty((width, count + SPAN))
    columns[:, count:] = 0
    runtime.run_chunks(
        gather_columns, count, points.values, grid.rows, columns, chunk=1 << 16, name="indexing"
    )
    packets = np.append(np.arange(0, count, WIDTH), count)
    return Walkable(grid, _space(columns, points.metric, reach), packets)


def tree_index(points: Points, reach: Reach) -> Walkable:
    tree = build_tree(points, _LEAF_SIZE)
    starts = tree.start[tree.leaves, None] + np.arange(0, _LEAF_SIZE, WIDTH)
    packets = np.append(starts[starts < tree.stop[tree.leaves, None]], len(tree.rows))
    return Walkable(tree, _space(tree.columns, points.metric, reach), packets)


def _space(columns: Floats, metric: int, reach: Reach) -> Neighborhood:
    if reach.max_gap is None:
        return Neighborhood(
            columns, _NO_TIMES, metric, reach.limit, math.inf, len(columns) * is_squared(metric)
        )
    return Neighborhood(columns[:-1], columns[-1], metric, reach.limit, reach.max_gap, 0)
