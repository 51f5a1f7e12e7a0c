"""The searches of `ranked` in many dimensions, by matrix products."""

from functools import partial

import numpy as np

from dbclust.algorithms.distances.metrics import reduced_distance
from dbclust.algorithms.neighbors.nearest.block_scan import GroupBlocks, search_blocks
from dbclust.algorithms.neighbors.products import LowerBounds, within
from dbclust.algorithms.neighbors.tree import KdTree
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lanes import SINGLES, lowest_lane


def lower_rank_by_products(tree: KdTree, groups: list[GroupBlocks], ranks: Ints) -> tuple[Ints, Floats]:
    """As `nearest_of_lower_rank`."""
    parents, reduced = np.full(len(ranks), -1), np.full(len(ranks), np.inf)
    search_blocks(
        groups, reduced, partial(_keep_lower_rank, tree, ranks, parents, reduced), "finding denser rows"
    )
    return parents, reduced


@kernel(_nrt=False)
def _keep_lower_rank(tree: KdTree, ranks: Ints, parents: Ints, reduced: Floats, bounds: LowerBounds) -> None:
    for a in range(len(bounds.left)):
        i = bounds.left[a]
        for first in range(0, len(bounds.right), SINGLES):
            lanes = within(bounds, a, first, reduced[i])
            while lanes:
                j = bounds.right[first + lowest_lane(lanes)]
                lanes &= lanes - 1
                if ranks[j] < ranks[i]:
                    distance = reduced_distance(tree.metric, tree.values, i, tree.values, j)
                    if distance < reduced[i] or (distance == reduced[i] and ranks[j] < parents[i]):
                        parents[i], reduced[i] = ranks[j], distance
                        lanes &= within(bounds, a, first, distance)


def foreign_by_products(
    tree: KdTree, groups: list[GroupBlocks], limits: Floats, labels: Ints, scores: Floats
) -> Floats:
    """As `highest_foreign`."""
    reach, highest_found = (
        np.repeat(limits, (tree.stop - tree.start)[tree.roots]),
        np.full(len(scores), -np.inf),
    )
    search_blocks(
        groups, reach, partial(_keep_foreign, tree, reach, labels, scores, highest_found), "finding borders"
    )
    return highest_found


@kernel(_nrt=False)
def _keep_foreign(
    tree: KdTree, reach: Floats, labels: Ints, scores: Floats, highest_found: Floats, bounds: LowerBounds
) -> None:
    for a in range(len(bounds.left)):
        i = bounds.left[a]
        for first in range(0, len(bounds.right), SINGLES):
            lanes = within(bounds, a, first, reach[i])
            while lanes:
                j = bounds.right[first + lowest_lane(lanes)]
                lanes &= lanes - 1
                matters = labels[j] != labels[i] and scores[j] > highest_found[i]
                if matters and reduced_distance(tree.metric, tree.values, i, tree.values, j) <= reach[i]:
                    highest_found[i] = scores[j]
