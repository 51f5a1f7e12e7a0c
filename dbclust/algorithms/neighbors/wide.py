"""Nearest neighbours in so many dimensions that a tree's boxes rule nothing out.

Matrix products put a floor under each distance, and only the pairs that may then matter are measured. Points
are still named by their positions in the tree, and the answers are exactly the tree's.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.jit import kernel
from dbclust.algorithms.metrics import is_squared, reduced_distance
from dbclust.algorithms.neighbors.nearest import Neighbors
from dbclust.algorithms.neighbors.products import Blocks, Singles, build_blocks
from dbclust.algorithms.neighbors.tree import Tree
from dbclust.algorithms.points import Flags, Ints, Points

_LEAST_WIDTH = 48
_LEAST_ROWS = 1_000  # in the mean group


class Floors(NamedTuple):
    """The reduced distance from `left[a]` to `right[b]` is at least `slack[a, b] * unit`."""

    left: Ints
    right: Ints
    slack: Singles
    unit: float


class WideGroup(NamedTuple):
    blocks: Blocks
    positions: Ints  # in the tree, for each of the blocks' own

    def members(self, block: int) -> Ints:
        return self.positions[self.blocks.positions(block)]

    def by_gap(self, block: int) -> list[tuple[int, float]]:
        """All blocks, nearest first, each with a floor under its reduced distances to this one."""
        centres, radii = self.blocks.centres, self.blocks.radii
        apart = np.linalg.norm(centres - centres[block], axis=1)
        gaps = np.maximum(apart * (1 - 1e-9) - (radii + radii[block]) * (1 + 1e-9), 0) ** 2
        return [(other, gaps[other]) for other in np.argsort(apart).tolist()]

    def floors(self, block: int, asking: Flags, other: int) -> Iterator[Floors]:
        """From the flagged members of a block, if there are any, to all of another."""
        blocks = self.blocks
        for tile in blocks.tiles(block, blocks.positions(block)[asking], blocks.positions(other)):
            yield Floors(self.positions[tile.left], self.positions[tile.right], tile.slack, blocks.limit)


def is_wide(points: Points) -> bool:
    """Whether products would beat the tree."""
    count, width = points.values.shape
    return (
        width >= _LEAST_WIDTH
        and count >= _LEAST_ROWS * (len(points.bounds) - 1)
        and is_squared(points.metric)
    )


def wide_groups(tree: Tree) -> list[WideGroup]:
    groups = []
    for start, stop in zip(tree.start[tree.roots], tree.stop[tree.roots], strict=True):
        values = tree.values[start:stop]
        sample = values[:: max(1, len(values) // 64)]
        # Floors are in units far below the usual distance, so that their margin hides no near pair.
        usual = np.median(np.square(sample - sample[len(sample) // 2]).sum(axis=1))
        blocks = build_blocks(Points.of(values, metric=tree.metric), max(1e-8 * float(usual), 1e-300))
        groups.append(WideGroup(blocks, blocks.rows + start))
    return groups


def wide_k_nearest(tree: Tree, groups: list[WideGroup], k: int, limit: float = math.inf) -> Neighbors:
    """`k_nearest` among the tree's own points."""
    found = Neighbors(np.full((len(tree.rows), k), -1), np.full((len(tree.rows), k), float(limit)))

    def search(group: WideGroup, block: int) -> None:
        members = group.members(block)
        for other, gap in group.by_gap(block):
            for floors in group.floors(block, found.reduced[members, -1] >= gap, other):
                _keep_nearest(floors, tree, found)

    for group in groups:
        group.blocks.sweep(partial(search, group), "finding neighbours")
    found.reduced[found.positions < 0] = np.inf
    return found


@kernel(_nrt=False)
def _keep_nearest(floors: Floors, tree: Tree, found: Neighbors) -> None:
    positions, reduced, last = found.positions, found.reduced, found.reduced.shape[1] - 1
    for a in range(len(floors.left)):
        i = floors.left[a]
        most_slack = reduced[i, last] / floors.unit
        for b in range(len(floors.right)):
            if floors.slack[a, b] > most_slack:
                continue
            j, rank = floors.right[b], last
            distance = reduced_distance(tree.metric, tree.values, i, tree.values, j)
            while rank >= 0 and distance <= reduced[i, rank]:
                held = positions[i, rank]
                if distance == reduced[i, rank] and held >= 0 and tree.rows[held] < tree.rows[j]:
                    break
                if rank < last:
                    positions[i, rank + 1], reduced[i, rank + 1] = held, reduced[i, rank]
                positions[i, rank], reduced[i, rank] = j, distance
                rank -= 1
            most_slack = reduced[i, last] / floors.unit
