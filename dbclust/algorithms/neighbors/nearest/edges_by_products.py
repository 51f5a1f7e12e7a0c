"""Points' least edges out of their components in many dimensions, by matrix products."""

import numpy as np

from dbclust.algorithms.distances.metrics import reduced_distance
from dbclust.algorithms.neighbors.components import tighten
from dbclust.algorithms.neighbors.interface import UNKNOWN, Components
from dbclust.algorithms.neighbors.nearest.block_scan import GroupBlocks
from dbclust.algorithms.neighbors.products import LowerBounds, within
from dbclust.algorithms.neighbors.tree import KdTree
from dbclust.algorithms.primitives.atomics import atomic_load
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats
from dbclust.algorithms.primitives.simd.lanes import SINGLES, lowest_lane


def search_block(
    tree: KdTree, components: Components, unmeasured: Floats, group: GroupBlocks, block: int
) -> None:
    """`search_tree` for one block's members, by products. `unmeasured` takes a lower bound on the edges passed over."""
    members = group.members[block]
    own = components.component[members]
    asking = (components.partner[members] < 0) & (components.heights[members] <= components.upper_bounds[own])
    if not asking.any():
        return
    asked = members[asking]
    known = components.heights[asked]
    components.heights[asked] = unmeasured[asked] = np.inf
    for other, gap in group.blocks.near(block, np.inf).items():
        theirs = components.component[group.members[other]]
        outside = asking & (own != theirs[0]) if (theirs == theirs[0]).all() else asking
        too_far = outside & (components.upper_bounds[own] < gap)
        unmeasured[members[too_far]] = np.minimum(unmeasured[members[too_far]], gap)
        for bounds in group.lower_bounds(block, outside & ~too_far, other):
            _keep_least(bounds, tree, components, unmeasured)
    unsure = unmeasured[asked] <= components.heights[asked]
    components.partner[asked[unsure]] = UNKNOWN
    components.heights[asked[unsure]] = np.maximum(unmeasured[asked], known)[unsure]


@kernel(_nrt=False)
def _keep_least(bounds: LowerBounds, tree: KdTree, components: Components, unmeasured: Floats) -> None:
    core, component = components.core, components.component
    for a in range(len(bounds.left)):
        i = bounds.left[a]
        own, partner, height, length = (
            component[i],
            components.partner[i],
            components.heights[i],
            components.lengths[i],
        )
        highest = min(height, unmeasured[i])
        for first in range(0, len(bounds.right), SINGLES):
            lanes = within(bounds, a, first, highest)
            while lanes:
                b = first + lowest_lane(lanes)
                lanes &= lanes - 1
                lower_bound, j = bounds.squares[a, b] * bounds.unit, bounds.right[b]
                reach = max(lower_bound, core[i], core[j])
                if component[j] == own or reach > highest or (reach == height and lower_bound > length):
                    continue
                if reach > atomic_load(components.upper_bounds, own):
                    highest = unmeasured[i] = reach
                    continue
                distance = reduced_distance(tree.metric, tree.values, i, tree.values, j)
                reach = max(reach, distance)
                if (reach, distance, tree.rows[j]) < (height, length, tree.rows[max(partner, 0)]):
                    partner, height, length, highest = j, reach, distance, min(highest, reach)
                    tighten(components, own, height)
        components.partner[i], components.heights[i], components.lengths[i] = partner, height, length
