"""Nearest neighbours in so many dimensions that a tree's boxes rule nothing out.

Matrix products put a floor under each distance, and only the pairs that may then matter are measured. Points
are still named by their positions in the tree, and the answers are exactly the tree's.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.metrics import is_squared, reduced_distance
from dbclust.algorithms.neighbors.nearest import Neighbors
from dbclust.algorithms.neighbors.products import Blocks, Singles, build_blocks
from dbclust.algorithms.neighbors.tree import KdTree
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.simd.lanes import SINGLES, lowest_lane, singles_below

_LEAST_WIDTH = 48
_LEAST_ROWS = 1_000  # in the mean group


class LowerBounds(NamedTuple):
    """The reduced distance from `left[a]` to `right[b]` is at least `slack[a, b] * unit`."""

    left: Ints
    right: Ints
    slack: Singles
    unit: float


class WideGroup(NamedTuple):
    blocks: Blocks
    members: list[Ints]  # each block's points, by position in the tree

    def by_gap(self, block: int, most: float) -> list[tuple[int, float]]:
        """The blocks that may be within a reduced distance, nearest first, each with a floor under theirs."""
        centres, radii = self.blocks.centres, self.blocks.radii
        apart = np.linalg.norm(centres - centres[block], axis=1)
        gaps = np.maximum(apart * (1 - 1e-9) - (radii + radii[block]) * (1 + 1e-9), 0) ** 2
        order = np.argsort(apart)
        order = order[~(gaps[order] > most)]
        return list(zip(order.tolist(), gaps[order].tolist(), strict=True))

    def floors(self, block: int, asking: Flags, other: int) -> Iterator[LowerBounds]:
        """From the flagged members of a block, if there are any, to all of another."""
        blocks = self.blocks
        if len(left := np.flatnonzero(asking)):
            for tile in blocks.tiles(block, left + blocks.bounds[block], blocks.positions(other)):
                yield LowerBounds(self.members[block][left], self.members[other], tile.slack, blocks.limit)


@inner_kernel
def within(floors: LowerBounds, a: int, first: int, limit: float) -> int:
    """The mask of the SINGLES points from `right[first]` on that may be within a reduced distance of `left[a]`."""
    lanes = singles_below(floors.slack, (a, first), limit / floors.unit * (1 + 2.0**-22) + 2.0**-22)
    return int(lanes & (1 << min(SINGLES, len(floors.right) - first)) - 1)


def is_wide(points: Points) -> bool:
    """Whether products would beat the tree."""
    count, width = points.values.shape
    return (
        width >= _LEAST_WIDTH
        and count >= _LEAST_ROWS * (len(points.bounds) - 1)
        and is_squared(points.metric)
    )


def wide_groups(tree: KdTree) -> list[WideGroup]:
    groups = []
    for start, stop in zip(tree.start[tree.roots], tree.stop[tree.roots], strict=True):
        values = tree.values[start:stop]
        sample = values[:: max(1, len(values) // 64)]
        # LowerBounds are in units far below the usual distance, so that their margin hides no near pair.
        usual = np.median(np.square(sample - sample[len(sample) // 2]).sum(axis=1))
        blocks = build_blocks(Points.of(values, metric=tree.metric), max(1e-8 * float(usual), 1e-300))
        groups.append(WideGroup(blocks, np.split(blocks.rows + start, blocks.bounds[1:-1])))
    return groups


def search_blocks(
    groups: list[WideGroup], limits: Floats, step: Callable[[LowerBounds], None], name: str
) -> None:
    """Give `step` floors that cover each point's neighbours within its entry of `limits`, which it may lower."""

    def search(group: WideGroup, block: int) -> None:
        members = group.members[block]
        for other, gap in group.by_gap(block, limits[members].max()):
            for floors in group.floors(block, limits[members] >= gap, other):
                step(floors)

    for group in groups:
        group.blocks.sweep(partial(search, group), name)


def wide_k_nearest(tree: KdTree, groups: list[WideGroup], k: int, limit: float = math.inf) -> Neighbors:
    """`k_nearest` among the tree's own points."""
    found = Neighbors(np.full((len(tree.rows), k), -1), np.full((len(tree.rows), k), float(limit)))
    search_blocks(groups, found.reduced[:, -1], partial(_keep_nearest, tree, found), "finding neighbours")
    found.reduced[found.positions < 0] = np.inf
    return found


@kernel
def _keep_nearest(tree: KdTree, found: Neighbors, floors: LowerBounds) -> None:
    """A tile's lowest floors are measured first, which leaves few of the rest in the running."""
    last = found.reduced.shape[1] - 1
    places, slacks = np.empty(last + 2, np.int64), np.empty(last + 2, np.float32)
    for a in range(len(floors.left)):
        i, count, limit = floors.left[a], 0, found.reduced[floors.left[a], last]
        for first in range(0, len(floors.right), SINGLES):
            lanes = within(floors, a, first, limit)
            while lanes:
                b, rank = first + lowest_lane(lanes), count
                lanes &= lanes - 1
                while rank and floors.slack[a, b] < slacks[rank - 1]:
                    places[rank], slacks[rank], rank = places[rank - 1], slacks[rank - 1], rank - 1
                places[rank], slacks[rank], count = b, floors.slack[a, b], min(count + 1, last + 1)
            limit = min(limit, slacks[last] * floors.unit) if count > last else limit
        for rank in range(count):
            if slacks[rank] * floors.unit <= found.reduced[i, last]:
                _insert(tree, found, i, floors.right[places[rank]])
            floors.slack[a, places[rank]] = np.inf
        for first in range(0, len(floors.right) if count > last else 0, SINGLES):
            lanes = within(floors, a, first, found.reduced[i, last])
            while lanes:
                _insert(tree, found, i, floors.right[first + lowest_lane(lanes)])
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
