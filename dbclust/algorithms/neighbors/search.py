"""Where methods get a neighbour search. The points decide its structure; every structure gives the same answers.

A new way to find neighbours implements the two protocols of `interface`, and is chosen here.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.metrics import is_squared
from dbclust.algorithms.neighbors.grid import MOST_WIDTH, build_grid, mean_candidates
from dbclust.algorithms.neighbors.interface import NearestSearch, RadiusSearch, Reach
from dbclust.algorithms.neighbors.nearest.by_products import NearestByProducts
from dbclust.algorithms.neighbors.nearest.by_tree import NearestByTree
from dbclust.algorithms.neighbors.products import build_blocks
from dbclust.algorithms.neighbors.radius.by_products import RadiusByProducts
from dbclust.algorithms.neighbors.radius.by_sketches import search_by_sketches
from dbclust.algorithms.neighbors.radius.by_walk import LEAF_SIZE, RadiusByWalk, share_in_reach
from dbclust.algorithms.neighbors.reach import LARGEST, axis_radii
from dbclust.algorithms.neighbors.tree import build_tree
from dbclust.algorithms.primitives.points import Points

_GRID_LEAST_ROWS = 10_000
_GRID_MOST_CANDIDATES = 8_000  # past this, passing over whole branches of a tree is quicker
_PRODUCTS_LEAST_WIDTH = 12
_PRODUCTS_LEAST_ROWS = 2_000
_PRODUCTS_LEAST_SHARE = 0.03  # of all pairs: blocks seldom rule out more than the rest
_NEAREST_PRODUCTS_LEAST_WIDTH = 48
_NEAREST_PRODUCTS_LEAST_ROWS = 1_000  # in the mean group


class NearestCosts(NamedTuple):
    """What a `nearest_search` of some points costs, known before it is built.

    Lists of `shortest_list` neighbours cost little more than the nearest alone. Past `longest_list`, the search's
    own `core_distances` takes less time or memory than listing.
    """

    bytes: int
    shortest_list: int
    longest_list: int


def nearest_search(points: Points) -> NearestSearch:
    """A k-d tree, or matrix products where there are so many features that its boxes would rule nothing out."""
    return _nearest_kind(points)(points)


def nearest_costs(points: Points) -> NearestCosts:
    kind = _nearest_kind(points)
    return NearestCosts(
        int(kind.copies * points.values.nbytes), kind.shortest_list, kind.longest_list(*points.values.shape)
    )


def _nearest_kind(points: Points) -> type[NearestByTree]:
    count, width = points.values.shape
    is_large = count >= _NEAREST_PRODUCTS_LEAST_ROWS * (len(points.bounds) - 1)
    is_wide = width >= _NEAREST_PRODUCTS_LEAST_WIDTH and is_squared(points.metric)
    return NearestByProducts if is_wide and is_large else NearestByTree


def batches(points: Points) -> Iterator[tuple[slice, Points]]:
    """The groups that share a `radius_search`: a large one is alone, and the small ones between go together."""
    large = np.flatnonzero(np.diff(points.bounds) >= _least_rows_alone(points))
    for first, last in itertools.pairwise(sorted({0, *large, *large + 1, len(points.bounds) - 1})):
        rows = slice(points.bounds[first], points.bounds[last])
        bounds = points.bounds[first : last + 1] - rows.start
        yield rows, Points(points.values[rows], points.weights[rows], points.metric, bounds)


def _least_rows_alone(points: Points) -> int:
    return _GRID_LEAST_ROWS if points.values.shape[1] < _PRODUCTS_LEAST_WIDTH else _PRODUCTS_LEAST_ROWS


def radius_search(points: Points, reach: Reach) -> RadiusSearch:
    """A grid in few dimensions unless it would be crowded; in many, sketches or products if they pay; else a tree."""
    width = points.values.shape[1]
    if len(points.bounds) == 2 and len(points.values) >= _least_rows_alone(points) and reach.limit < LARGEST:
        if width <= MOST_WIDTH:
            grid = build_grid(points.values, axis_radii(points, reach))
            if mean_candidates(grid) <= _GRID_MOST_CANDIDATES:
                return RadiusByWalk.on_grid(grid, points, reach)
        elif width >= _PRODUCTS_LEAST_WIDTH and is_squared(points.metric) and reach.max_gap is None:
            return search_by_sketches(points, reach.limit) or _tree_or_products(points, reach)
    return RadiusByWalk.on_tree(build_tree(points, LEAF_SIZE), points, reach)


def _tree_or_products(points: Points, reach: Reach) -> RadiusSearch:
    """Products compare a pair for less, but on rows near a flat subspace a tree compares far fewer."""
    width = points.values.shape[1]
    saving = width / (6 + width / 10)  # as measured for one pair
    tree = build_tree(points, LEAF_SIZE)
    break_even = saving * share_in_reach(tree, reach.limit)
    if break_even > _PRODUCTS_LEAST_SHARE:
        del tree  # building it again costs little, and the two are then never in memory together
        blocks = build_blocks(points, reach.limit)
        if blocks.share_compared(reach.limit) < break_even:
            return RadiusByProducts(blocks, reach.limit)
        del blocks
        tree = build_tree(points, LEAF_SIZE)
    return RadiusByWalk.on_tree(tree, points, reach)
