"""Pieces of a walk down the k-d tree by a *packet*: eight queries together, one to a lane."""

import numpy as np

from dbclust.algorithms.jit import inner_kernel, kernel
from dbclust.algorithms.neighbors.lanes import count_lanes, store
from dbclust.algorithms.neighbors.tree import LEAF, Tree, lane_box_distances
from dbclust.algorithms.points import Floats, Ints


@inner_kernel
def push_children(
    tree: Tree, columns: Floats, packet: int, wanted: int, stack: Ints, gaps: Floats, top: int
) -> None:
    """Replace `stack[top]` by its two children, with the one that most `wanted` lanes are nearer on top.

    `gaps` gets each lane's reduced distance to their boxes.
    """
    near, far = stack[top] + 1, tree.right[stack[top]]
    to_near = lane_box_distances(tree, near, columns, packet)
    to_far = lane_box_distances(tree, far, columns, packet)
    if 2 * count_lanes(wanted & (to_far < to_near)) > count_lanes(wanted):
        near, far, to_near, to_far = far, near, to_far, to_near
    stack[top], stack[top + 1] = far, near
    store(gaps, (top, 0), to_far)
    store(gaps, (top + 1, 0), to_near)


def least_in_nodes(tree: Tree, values: Floats) -> Floats:
    """For each node, the least of its positions' values."""
    least = np.empty(len(tree.right))
    _fill_least(tree.start, tree.stop, tree.right, values, least)
    return least


@kernel(_nrt=False)
def _fill_least(start: Ints, stop: Ints, right: Ints, values: Floats, least: Floats) -> None:
    for node in range(len(least) - 1, -1, -1):
        value = np.inf
        if right[node] == LEAF:
            for i in range(start[node], stop[node]):
                value = min(value, values[i])
        else:
            value = min(least[node + 1], least[right[node]])
        least[node] = value
