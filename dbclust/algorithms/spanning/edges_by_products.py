"""Points' least edges out of their components in many dimensions, by matrix products."""

import numpy as np

from dbclust.algorithms.distances.metrics import reduced_distance
from dbclust.algorithms.neighbors.nearest_by_products import LowerBounds, WideGroup, within
from dbclust.algorithms.neighbors.tree import KdTree
from dbclust.algorithms.primitives.atomics import atomic_load
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats
from dbclust.algorithms.primitives.simd.lanes import SINGLES, lowest_lane
from dbclust.algorithms.spanning.least_edges import UNKNOWN, Forest, lower_ceiling


def search_block(tree: KdTree, forest: Forest, unmeasured: Floats, group: WideGroup, block: int) -> None:
    """`search_tree` for one block's members, by products. `unmeasured` takes a floor under edges passed over."""
    members = group.members[block]
    own = forest.component[members]
    asking = (forest.partner[members] < 0) & (forest.heights[members] <= forest.ceilings[own])
    if not asking.any():
        return
    asked = members[asking]
    known = forest.heights[asked]
    forest.heights[asked] = unmeasured[asked] = np.inf
    for other, gap in group.by_gap(block, np.inf):
        theirs = forest.component[group.members[other]]
        outside = asking & (own != theirs[0]) if (theirs == theirs[0]).all() else asking
        too_far = outside & (forest.ceilings[own] < gap)
        unmeasured[members[too_far]] = np.minimum(unmeasured[members[too_far]], gap)
        for floors in group.floors(block, outside & ~too_far, other):
            _keep_least(floors, tree, forest, unmeasured)
    unsure = unmeasured[asked] <= forest.heights[asked]
    forest.partner[asked[unsure]] = UNKNOWN
    forest.heights[asked[unsure]] = np.maximum(unmeasured[asked], known)[unsure]


@kernel(_nrt=False)
def _keep_least(floors: LowerBounds, tree: KdTree, forest: Forest, unmeasured: Floats) -> None:
    core, component = forest.core, forest.component
    for a in range(len(floors.left)):
        i = floors.left[a]
        own, partner, height, length = component[i], forest.partner[i], forest.heights[i], forest.lengths[i]
        highest = min(height, unmeasured[i])
        for first in range(0, len(floors.right), SINGLES):
            lanes = within(floors, a, first, highest)
            while lanes:
                b = first + lowest_lane(lanes)
                lanes &= lanes - 1
                floor, j = floors.slack[a, b] * floors.unit, floors.right[b]
                reach = max(floor, core[i], core[j])
                if component[j] == own or reach > highest or (reach == height and floor > length):
                    continue
                if reach > atomic_load(forest.ceilings, own):
                    highest = unmeasured[i] = reach
                    continue
                distance = reduced_distance(tree.metric, tree.values, i, tree.values, j)
                reach = max(reach, distance)
                if (reach, distance, tree.rows[j]) < (height, length, tree.rows[max(partner, 0)]):
                    partner, height, length, highest = j, reach, distance, min(highest, reach)
                    lower_ceiling(forest, own, height)
        forest.partner[i], forest.heights[i], forest.lengths[i] = partner, height, length
