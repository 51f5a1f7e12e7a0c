"""The splits of a condensed tree that chance does not explain.

Even a table with no clusters has branches, since the distance to a few neighbours varies from row to row. A branch's
depth is the mean logarithm of how much denser its rows are than the level at which it parts. It is real if that is
more than chance gives, and a split is real if two of its sides hold a real branch.
"""

import numpy as np

from dbclust.algorithms.distances.metrics import COSINE
from dbclust.algorithms.distances.rounding import rounding_steps
from dbclust.algorithms.hdbscan.condensed_tree import CondensedTree
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.segments import per_row, sizes_of

NEIGHBORS = 5  # that tell the dimension
LEAST_ROWS = 5  # in a branch, and within a core distance
_COMMON_SHARE = 1 / 50  # of a group: a value that so many rows share is a cluster even with others near it


def choose_min_pts(points: Points) -> Ints:
    """For each group, more where it has more distinct rows, and more copies of each.

    The values are a factor of √2 apart, so that many groups can share a search.
    """
    totals, counts = np.add.reduceat(points.weights, points.bounds[:-1]), sizes_of(points.bounds)
    neighbors = np.select([counts < 2_000, counts < 20_000], [LEAST_ROWS, 7], 10)
    wanted = np.minimum(neighbors * np.maximum(totals / counts, 1), _COMMON_SHARE * totals)
    steps = np.rint(2 * np.log2(np.maximum(wanted / LEAST_ROWS, 1)))
    chosen: Ints = np.rint(LEAST_ROWS * np.sqrt(2**steps)).astype(np.int64)
    return chosen


def without_chance_splits(
    tree: CondensedTree, points: Points, weights: Floats, nearest: Floats, min_pts: int
) -> CondensedTree:
    """`weights` and `nearest`, the true distances to the `NEIGHBORS` nearest others, are in the tree's order."""
    bounds, counts = points.bounds, sizes_of(points.bounds)
    totals = np.add.reduceat(weights, bounds[:-1])
    copies = np.maximum(totals / counts, 1)
    # Copies of a rounded value stand for rows spread around it, and are no denser than that.
    is_common = weights >= per_row(_COMMON_SHARE * totals, bounds)
    steps = per_row(rounding_steps(points), bounds)
    exits = np.maximum(tree.exits, np.maximum(steps, np.where(is_common, 0, nearest[:, 0])))

    groups = np.empty(len(tree.parents), np.int64)
    groups[: len(counts)] = np.arange(len(counts))
    with np.errstate(all="ignore"):
        sizes, logs = np.zeros((2, len(groups)))
        np.add.at(sizes, tree.last_cluster, weights)
        np.add.at(logs, tree.last_cluster, weights * np.log(exits))
        _sum_branches(tree.parents, len(counts), sizes, logs, groups)
        dimensions = _dimensions(np.maximum(nearest, steps[:, None]), points)
        power = dimensions * (0.5 if points.metric == COSINE else 1)  # a cosine distance is a squared length
        depths = (np.log(tree.births) - logs / sizes) * power[groups]
        chance = _chance_depths(
            dimensions[groups], (min_pts / copies)[groups], sizes / copies[groups], counts[groups]
        )
    return _merge_branches(tree._replace(exits=exits), weights, sizes, depths > chance)


def _chance_depths(dimensions: Floats, neighbors: Floats, sizes: Floats, group_sizes: Ints) -> Floats:
    """Fitted to the deepest branches of uniform and Gaussian samples, in 1 to 10 dimensions.

    More dimensions leave more ways round a gap, and more neighbours smooth it. A small branch is the deepest of
    many, the more so in a large group.
    """
    smoothing = (LEAST_ROWS / np.maximum(neighbors, 3)) ** 0.7
    sizes = np.maximum(sizes, 2)
    smallness = (1 + 3 / sizes) * np.maximum(1, (LEAST_ROWS - 1) / (sizes - 1)) - 1
    luck = (1 + smallness * np.maximum(0, 1 - 2 * sizes / group_sizes)) * np.sqrt(np.log1p(group_sizes))
    depths: Floats = (0.12 + 0.48 / dimensions) * smoothing * luck
    return depths


def _dimensions(nearest: Floats, points: Points) -> Floats:
    """How many dimensions each group's rows fill, from how fast their neighbours recede (Levina and Bickel, 2004).

    Evenly spaced rows seem to fill more than they have. That is kept, up to twice, since their density varies less.
    """
    ratios = np.prod(nearest[:, -1:] / nearest[:, :-1], axis=1)
    is_known = np.isfinite(ratios)
    growth, known = (
        np.add.reduceat(term, points.bounds[:-1], dtype=np.float64)
        for term in (np.log(ratios, out=np.zeros(len(ratios)), where=is_known), is_known)
    )
    dimensions = (NEIGHBORS - 1) * known / growth * (2 if points.metric == COSINE else 1)
    clipped: Floats = np.fmin(np.fmax(dimensions, 1), 2 * points.values.shape[1])
    return clipped


def _merge_branches(tree: CondensedTree, weights: Floats, sizes: Floats, is_real: Flags) -> CondensedTree:
    """Every cluster that no real split made becomes part of its parent."""
    owners, deaths = np.arange(len(tree.parents)), np.zeros(len(tree.parents))
    _find_owners(tree, is_real, np.zeros(len(owners), np.int64), owners, deaths)
    is_kept = owners == np.arange(len(owners))
    numbers = (np.cumsum(is_kept) - 1)[owners]
    parents, births, deaths = numbers[tree.parents[is_kept]], tree.births[is_kept], deaths[is_kept]
    last = numbers[tree.last_cluster]
    exits, densest = np.maximum(tree.exits, deaths[last]), np.where(deaths > 0, deaths, np.inf)
    np.minimum.at(densest, last, np.where(exits > 0, exits, np.inf))
    children, stabilities = slice(tree.roots, None), np.zeros(len(parents))
    with np.errstate(divide="ignore"):
        np.add.at(stabilities, last, weights * (1 / exits - 1 / births[last]))
    passed_on = sizes[is_kept][children] * (1 / births[children] - 1 / births[parents[children]])
    np.add.at(stabilities, parents[children], passed_on)
    return CondensedTree(tree.roots, parents, births, stabilities, densest, last, exits)


@kernel(_nrt=False)
def _sum_branches(parents: Ints, roots: int, sizes: Floats, logs: Floats, groups: Ints) -> None:
    for cluster in range(len(parents) - 1, roots - 1, -1):
        sizes[parents[cluster]] += sizes[cluster]
        logs[parents[cluster]] += logs[cluster]
    for cluster in range(roots, len(parents)):
        groups[cluster] = groups[parents[cluster]]


@kernel(_nrt=False)
def _find_owners(
    tree: CondensedTree, is_real: Flags, real_children: Ints, owners: Ints, deaths: Floats
) -> None:
    """The kept cluster that each belongs to, and the height at which a kept one really splits."""
    for cluster in range(len(owners) - 1, tree.roots - 1, -1):
        if is_real[cluster]:
            is_real[tree.parents[cluster]] = True
            real_children[tree.parents[cluster]] += 1
    for cluster in range(tree.roots, len(owners)):
        parent = tree.parents[cluster]
        if is_real[cluster] and real_children[parent] >= 2:
            deaths[owners[parent]] = tree.births[cluster]
        else:
            owners[cluster] = owners[parent]
