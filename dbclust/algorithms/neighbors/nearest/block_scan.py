"""Nearest neighbours in so many dimensions that a tree's boxes rule nothing out.

Matrix products give a lower bound on each distance, and only the pairs that may then matter are measured. Points
are still named by their positions in the tree, and the answers are exactly the tree's.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.metrics import reduced_distance
from dbclust.algorithms.neighbors.interface import Neighbors
from dbclust.algorithms.neighbors.products import LowerBounds, ProductBlocks, build_blocks, within
from dbclust.algorithms.neighbors.tree import KdTree
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.simd.lanes import SINGLES, lowest_lane


class GroupBlocks(NamedTuple):
    blocks: ProductBlocks
    members: list[Ints]  # each block's points, by position in the tree

    def lower_bounds(self, block: int, asking: Flags, other: int) -> Iterator[LowerBounds]:
        """From the flagged members of a block, if there are any, to all of another."""
        blocks, left = self.blocks, np.flatnonzero(asking)
        for bounds in blocks.lower_bounds(block, left + blocks.bounds[block], blocks.positions(other)):
            yield bounds._replace(left=self.members[block][left], right=self.members[other])


def blocks_by_group(tree: KdTree) -> list[GroupBlocks]:
    groups = []
    for start, stop in zip(tree.start[tree.roots], tree.stop[tree.roots], strict=True):
        if start == stop:
            continue
        values = tree.values[start:stop]
        sample = values[:: max(1, len(values) // 64)]
        usual = np.median(np.square(sample - sample[len(sample) // 2]).sum(axis=1))
        blocks = build_blocks(Points.of(values, metric=tree.metric), 1e-8 * float(usual) or 1.0)
        groups.append(GroupBlocks(blocks, np.split(blocks.rows + start, blocks.bounds[1:-1])))
    return groups


def search_blocks(
    groups: list[GroupBlocks], limits: Floats, step: Callable[[LowerBounds], None], name: str
) -> None:
    """Give `step` lower bounds that cover each point's neighbours within its entry of `limits`, which it may lower."""

    def search(group: GroupBlocks, block: int) -> None:
        members = group.members[block]
        for other, gap in group.blocks.near(block, limits[members].max()).items():
            for bounds in group.lower_bounds(block, limits[members] >= gap, other):
                step(bounds)

    for group in groups:
        group.blocks.sweep(partial(search, group), name)


def k_nearest_by_products(tree: KdTree, groups: list[GroupBlocks], k: int, limit: float) -> Neighbors:
    """`k_nearest` among the tree's own points."""
    found = Neighbors(np.full((len(tree.rows), k), -1), np.full((len(tree.rows), k), float(limit)))
    search_blocks(groups, found.reduced[:, -1], partial(_keep_nearest, tree, found), "finding neighbours")
    found.reduced[found.positions < 0] = np.inf
    return found


@kernel
def _keep_nearest(tree: KdTree, found: Neighbors, bounds: LowerBounds) -> None:
    """The pairs with the least bounds are measured first, which rules out most of the rest."""
    last = found.reduced.shape[1] - 1
    places, squares = np.empty(last + 2, np.int64), np.empty(last + 2, np.float32)
    for a in range(len(bounds.left)):
        i, count, limit = bounds.left[a], 0, found.reduced[bounds.left[a], last]
        for first in range(0, len(bounds.right), SINGLES):
            lanes = within(bounds, a, first, limit)
            while lanes:
                b, rank = first + lowest_lane(lanes), count
                lanes &= lanes - 1
                while rank and bounds.squares[a, b] < squares[rank - 1]:
                    places[rank], squares[rank], rank = places[rank - 1], squares[rank - 1], rank - 1
                places[rank], squares[rank], count = b, bounds.squares[a, b], min(count + 1, last + 1)
            limit = min(limit, squares[last] * bounds.unit) if count > last else limit
        for rank in range(count):
            if squares[rank] * bounds.unit <= found.reduced[i, last]:
                _insert(tree, found, i, bounds.right[places[rank]])
            bounds.squares[a, places[rank]] = np.inf
        for first in range(0, len(bounds.right) if count > last else 0, SINGLES):
            lanes = within(bounds, a, first, found.reduced[i, last])
            while lanes:
                _insert(tree, found, i, bounds.right[first + lowest_lane(lanes)])
                lanes &= lanes - 1


@kernel(_nrt=False)
def _insert(tree: KdTree, found: Neighbors, i: int, j: int) -> None:
    positions, reduced = found.positions, found.reduced
    rank = last = reduced.shape[1] - 1
    distance = reduced_distance(tree.metric, tree.values, i, tree.values, j)
    while rank >= 0 and distance <= reduced[i, rank]:
        held = positions[i, rank]
        if distance == reduced[i, rank] and held >= 0 and tree.rows[held] < tree.rows[j]:
            break
        if rank < last:
            positions[i, rank + 1], reduced[i, rank + 1] = held, reduced[i, rank]
        positions[i, rank], reduced[i, rank] = j, distance
        rank -= 1
