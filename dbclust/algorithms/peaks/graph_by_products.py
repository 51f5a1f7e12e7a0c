"""The searches of `graph` in many dimensions, by matrix products, among the tree's own points."""

from functools import partial

import numpy as np

from dbclust.algorithms.distances.metrics import reduced_distance
from dbclust.algorithms.neighbors.nearest_by_products import LowerBounds, WideGroup, search_blocks, within
from dbclust.algorithms.neighbors.tree import KdTree
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lanes import SINGLES, lowest_lane


def wide_denser(tree: KdTree, groups: list[WideGroup], ranks: Ints) -> tuple[Ints, Floats]:
    """As `nearest_denser`."""
    parents, reduced = np.full(len(ranks), -1), np.full(len(ranks), np.inf)
    search_blocks(
        groups, reduced, partial(_keep_denser, tree, ranks, parents, reduced), "finding denser rows"
    )
    return parents, reduced


@kernel(_nrt=False)
def _keep_denser(tree: KdTree, ranks: Ints, parents: Ints, reduced: Floats, floors: LowerBounds) -> None:
    for a in range(len(floors.left)):
        i = floors.left[a]
        for first in range(0, len(floors.right), SINGLES):
            lanes = within(floors, a, first, reduced[i])
            while lanes:
                j = floors.right[first + lowest_lane(lanes)]
                lanes &= lanes - 1
                if ranks[j] < ranks[i]:
                    distance = reduced_distance(tree.metric, tree.values, i, tree.values, j)
                    if distance < reduced[i] or (distance == reduced[i] and ranks[j] < parents[i]):
                        parents[i], reduced[i] = ranks[j], distance
                        lanes &= within(floors, a, first, distance)


def wide_foreign(tree: KdTree, groups: list[WideGroup], limits: Floats, labels: Ints, rho: Floats) -> Floats:
    """As `densest_foreign`."""
    reach, densest = np.repeat(limits, (tree.stop - tree.start)[tree.roots]), np.full(len(rho), -np.inf)
    search_blocks(groups, reach, partial(_keep_foreign, tree, reach, labels, rho, densest), "finding borders")
    return densest


@kernel(_nrt=False)
def _keep_foreign(
    tree: KdTree, reach: Floats, labels: Ints, rho: Floats, densest: Floats, floors: LowerBounds
) -> None:
    for a in range(len(floors.left)):
        i = floors.left[a]
        for first in range(0, len(floors.right), SINGLES):
            lanes = within(floors, a, first, reach[i])
            while lanes:
                j = floors.right[first + lowest_lane(lanes)]
                lanes &= lanes - 1
                matters = labels[j] != labels[i] and rho[j] > densest[i]
                if matters and reduced_distance(tree.metric, tree.values, i, tree.values, j) <= reach[i]:
                    densest[i] = rho[j]
