"""HDBSCAN's condensed tree, and the choice of its most stable clusters (Campello, Moulavi and Sander, 2013).

Density is λ = 1 / height. Merges of equal height count as one, so the result does not depend on their order.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.merge_tree import Merges
from dbclust.algorithms.primitives.points import NOISE, Floats, Ints, Labels


class CondensedTree(NamedTuple):
    """Cluster 0 is the root of every group, and a parent comes before its children."""

    parents: Ints
    births: Floats  # the height at which a cluster parts from its parent
    stabilities: Floats
    densest: Floats  # the lowest height above 0 at which anything leaves it
    last_cluster: Ints  # for each point, the last cluster that holds it
    exits: Floats  # and the height at which it leaves that one


def condense(merges: Merges, weights: Floats, core: Floats, min_size: float) -> CondensedTree:
    """`core` is each point's core distance: the height at which its copies part."""
    count = len(weights)
    heights = np.concatenate((core, merges.heights))
    sizes = np.concatenate((weights, merges.sizes))
    branches = np.zeros(len(sizes), np.int32)
    _count_branches(merges, heights, sizes, min_size, branches)
    most = 2 * int(min(count, weights.sum() / min_size)) + 1
    tree = CondensedTree(
        parents=np.zeros(most, np.int64),
        births=np.full(most, np.inf),
        stabilities=np.zeros(most),
        densest=np.full(most, np.inf),
        last_cluster=np.zeros(len(sizes), np.int64),
        exits=heights.copy(),
    )
    made = _descend(merges, heights, sizes, min_size, branches, tree)
    return CondensedTree(
        tree.parents[:made],
        tree.births[:made],
        tree.stabilities[:made],
        tree.densest[:made],
        tree.last_cluster[:count],
        tree.exits[:count],
    )


@kernel(_nrt=False)
def _count_branches(
    merges: Merges, heights: Floats, sizes: Floats, min_size: float, branches: Labels
) -> None:
    """How many parts of at least `min_size` each node falls into just below its height."""
    count = len(sizes) - len(merges.left)
    for merge in range(len(merges.left)):
        node = count + merge
        if sizes[node] < min_size:
            continue
        for child in (merges.left[merge], merges.right[merge]):
            if heights[child] == heights[node]:
                branches[node] += branches[child]
            elif sizes[child] >= min_size:
                branches[node] += 1


@kernel(_nrt=False)
def _descend(
    merges: Merges, heights: Floats, sizes: Floats, min_size: float, branches: Labels, tree: CondensedTree
) -> int:
    """From the root down, with an entry of `last_cluster` and `exits` for every node. Counts the clusters."""
    count = len(sizes) - len(merges.left)
    made = 1
    for merge in range(len(merges.left) - 1, -1, -1):
        node = count + merge
        cluster, height = tree.last_cluster[node], heights[node]
        left, right = np.uint64(merges.left[merge]), np.uint64(merges.right[merge])
        tree.last_cluster[left] = tree.last_cluster[right] = cluster
        if sizes[node] < min_size:  # it left further up
            tree.exits[left] = tree.exits[right] = tree.exits[node]
            continue
        for child in (left, right):
            if sizes[child] < min_size:  # it leaves here
                tree.exits[child] = height
                _leave(tree, cluster, sizes[child], height)
                continue
            if heights[child] == height:  # the same split goes on
                branches[child] = branches[node]
            elif branches[node] >= 2:  # a new cluster
                _leave(tree, cluster, sizes[child], height)
                tree.parents[made], tree.births[made] = cluster, height
                tree.last_cluster[child] = made
                made += 1
            if child < count:  # a point as heavy as a cluster stays until its copies part
                _leave(tree, tree.last_cluster[child], sizes[child], heights[child])
    return made


@inner_kernel
def _leave(tree: CondensedTree, cluster: int, size: float, height: float) -> None:
    tree.stabilities[cluster] += size * (1 / height - 1 / tree.births[cluster])
    if 0 < height < tree.densest[cluster]:
        tree.densest[cluster] = height


def most_stable(tree: CondensedTree) -> Labels:
    """For each cluster, the chosen one that holds it, or NOISE. The root is never chosen."""
    chosen = np.full(len(tree.parents), NOISE, np.int32)
    _choose(tree.parents, tree.stabilities, np.zeros(len(chosen)), chosen)
    return chosen


@kernel
def _choose(parents: Ints, stabilities: Floats, best_below: Floats, chosen: Labels) -> None:
    for cluster in range(len(parents) - 1, 0, -1):
        if stabilities[cluster] >= best_below[cluster]:
            chosen[cluster] = cluster
        best_below[parents[cluster]] += max(stabilities[cluster], best_below[cluster])
    for cluster in range(1, len(parents)):
        if chosen[parents[cluster]] != NOISE:
            chosen[cluster] = chosen[parents[cluster]]
