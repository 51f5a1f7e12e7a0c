"""HDBSCAN's condensed tree, and the choice of its most stable clusters (Campello, Moulavi and Sander, 2013).

Density is λ = 1 / height. Merges of equal height count as one, so the result does not depend on their order.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.merge_tree import Merges
from dbclust.algorithms.primitives.points import NOISE, Flags, Floats, Ints, Labels


class CondensedTree(NamedTuple):
    """Cluster g is the root of group g, and its own parent. Any other comes after its parent."""

    roots: int
    parents: Ints
    births: Floats  # the height at which a cluster parts from its parent
    stabilities: Floats
    densest: Floats  # the lowest height above 0 at which anything leaves it
    last_cluster: Ints  # for each point, the last cluster that holds it
    exits: Floats  # and the height at which it leaves that one


def condense(merges: Merges, weights: Floats, core: Floats, bounds: Ints, min_size: float) -> CondensedTree:
    """`core` is each point's core distance: the height at which its copies part."""
    count, roots = len(weights), len(bounds) - 1
    heights = np.concatenate((core, merges.heights))
    sizes = np.concatenate((weights, merges.sizes))
    branches = np.zeros(len(sizes), np.int32)
    _count_branches(merges, heights, sizes, min_size, branches)
    most = 2 * int(min(count, weights.sum() / min_size)) + roots
    tree = CondensedTree(
        roots=roots,
        parents=np.arange(most),
        births=np.full(most, np.inf),
        stabilities=np.zeros(most),
        densest=np.full(most, np.inf),
        last_cluster=np.append(np.arange(roots).repeat(np.diff(bounds)), np.empty_like(merges.left)),
        exits=heights.copy(),
    )
    made = _descend(merges, heights, sizes, min_size, branches, tree)
    return CondensedTree(
        roots,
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
    made = tree.roots
    for merge in range(len(merges.left)):  # every node starts in its group's root
        tree.last_cluster[count + merge] = tree.last_cluster[merges.left[merge]]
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


def select_clusters(tree: CondensedTree, may_be_whole: Flags, leaves: bool, min_radius: float) -> Labels:
    """For each cluster, the chosen one that holds it, or NOISE. `may_be_whole` says which roots can be chosen.

    The most stable are chosen, or the leaves. One that parts under `min_radius` gives way to its parent
    (Malzer and Baum, 2020).
    """
    chosen = np.full(len(tree.parents), NOISE, np.int32)
    stabilities = (
        np.ones(len(chosen)) if leaves else tree.stabilities
    )  # two children then outweigh any parent
    _choose(tree._replace(stabilities=stabilities), may_be_whole, min_radius, np.zeros(len(chosen)), chosen)
    return chosen


@kernel(_nrt=False)
def _choose(
    tree: CondensedTree, may_be_whole: Flags, min_radius: float, best_below: Floats, chosen: Labels
) -> None:
    for cluster in range(len(chosen) - 1, -1, -1):
        if tree.stabilities[cluster] >= best_below[cluster]:
            chosen[cluster] = cluster
        if cluster >= tree.roots:
            parent = tree.parents[cluster]
            best_below[parent] += max(tree.stabilities[cluster], best_below[cluster])
            if chosen[cluster] != NOISE and tree.births[cluster] < min_radius:
                chosen[parent] = parent
        elif not may_be_whole[cluster]:
            chosen[cluster] = NOISE
    for cluster in range(tree.roots, len(chosen)):
        if chosen[tree.parents[cluster]] != NOISE:
            chosen[cluster] = chosen[tree.parents[cluster]]
