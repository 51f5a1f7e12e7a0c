"""HDBSCAN* (Campello, Moulavi and Sander, 2013): the most stable clusters over all of DBSCAN's radii."""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import true_distances
from dbclust.algorithms.hdbscan.condensed_tree import CondensedTree, condense, select_clusters
from dbclust.algorithms.hdbscan.significance import (
    LEAST_ROWS,
    NEIGHBORS,
    choose_min_pts,
    without_chance_splits,
)
from dbclust.algorithms.neighbors.graph import may_approximate
from dbclust.algorithms.neighbors.queries import NearestRows, nearest_among
from dbclust.algorithms.primitives.gathering import put_rows, take_rows
from dbclust.algorithms.primitives.merge_tree import Edges, by_height, merges_of
from dbclust.algorithms.primitives.points import NOISE, Clustering, Flags, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import per_row, select_groups, subset, within_groups
from dbclust.algorithms.primitives.sorting import value_order
from dbclust.algorithms.spanning.approximate import approximate_tree
from dbclust.algorithms.spanning.rounds import Neighborhoods, forest_bytes, neighborhoods, reachability_forest


class Extraction(NamedTuple):
    """How clusters are taken from the hierarchy. Without `min_size`, the splits that chance explains are dropped."""

    min_size: int | None = None
    allow_single_cluster: bool | None = None
    leaves: bool = False
    min_radius: float = 0.0


class Hierarchy(NamedTuple):
    """Single linkage under mutual reachability. Its points are the positions of the search that made it."""

    min_pts: int
    rows: Ints
    core: Floats
    edges: Edges
    neighbors: Ints  # the nearest few others, or -1
    nearest: Floats  # the distances to those

    @classmethod
    def of(
        cls, around: Neighborhoods, edges: Edges, metric: int, min_pts: int, with_neighbors: bool = True
    ) -> "Hierarchy":
        others = slice(1, 1 + NEIGHBORS * with_neighbors)
        reduced = around.listed.reduced[:, others]
        return cls(
            min_pts,
            around.search.rows,
            true_distances(metric, around.core),
            edges._replace(heights=true_distances(metric, edges.heights)),
            around.listed.positions[:, others].copy(),
            true_distances(metric, reduced.ravel()).reshape(reduced.shape),
        )


def hdbscan(
    points: Points,
    min_cluster_size: int | None = None,
    min_pts: int | None = None,
    allow_single_cluster: bool | None = None,
    selection: str = "eom",
    min_radius: float = 0.0,
    search: str = "exact",
) -> Clustering:
    """`points` are distinct, in any number of groups. O(n) memory; about O(n log n) time in few dimensions."""
    rule = Extraction(min_cluster_size, allow_single_cluster, selection == "leaf", min_radius)
    given, groups = min_pts or min_cluster_size, len(points.bounds) - 1
    by_group = np.full(groups, given) if given else choose_min_pts(subset(points, points.weights > 0)[0])
    is_approximate = may_approximate(points) & (search == "approximate")
    batches = np.where(is_approximate, -1 - np.arange(groups), by_group)  # those of one batch share a search
    labels, strength = np.empty(len(points.values), np.int32), np.empty(len(points.values))
    for batch in np.unique(batches).tolist():
        is_in = batches == batch
        found = _cluster(select_groups(points, is_in), int(by_group[is_in][0]), rule, batch < 0)
        if is_in.all():
            return found
        rows = per_row(is_in, points.bounds)
        labels[rows], strength[rows] = found.labels, found.columns["strength"]
    return Clustering(labels, {"strength": strength})


def _cluster(points: Points, min_pts: int, rule: Extraction, is_approximate: bool) -> Clustering:
    count, weighted = len(points.values), subset(points, points.weights > 0)[0]
    runtime.require_memory(
        forest_bytes(points, min_pts) + (50 if rule.min_size else 130) * count,
        f"hdbscan on {count:,} distinct rows",
        "use dbscan or partition_by, or cluster a sample",
    )
    if is_approximate and (tree := approximate_tree(weighted, min_pts, 1 + NEIGHBORS)):
        around, edges = tree
    else:
        around = neighborhoods(weighted, min_pts)
        edges = reachability_forest(around)
    hierarchy = Hierarchy.of(around, edges, points.metric, min_pts, rule.min_size is None)
    del around, edges, weighted
    clusters, strength = extract_clusters(points, hierarchy, rule)
    return Clustering(within_groups(clusters, points.bounds), {"strength": strength})


def extract_clusters(
    points: Points,
    hierarchy: Hierarchy,
    rule: Extraction,
    least_size: int | None = None,
    hanging: NearestRows | None = None,
) -> tuple[Labels, Floats]:
    """Each point's cluster, numbered across the groups, and its strength. The hierarchy is of those with weight.

    least_size: of a branch, where the rule has no `min_size`.
    hanging: for each weightless point, the nearest of the `points` with weight, where their values do not tell.
    """
    weighted, rows = subset(points, points.weights > 0)
    bounds, weights = weighted.bounds, take_rows(weighted.weights, hierarchy.rows)
    merges = merges_of(by_height(hierarchy.edges), weights)
    runtime.checkpoint()
    min_size = float(rule.min_size or least_size or max(hierarchy.min_pts, LEAST_ROWS))
    tree = condense(merges, weights, hierarchy.core, bounds, min_size)
    weighs_chance = rule.min_size is None and hierarchy.nearest.size > 0
    if weighs_chance:
        tree = without_chance_splits(tree, weighted, weights, hierarchy.nearest, hierarchy.min_pts)
    runtime.checkpoint()
    may_be_whole = _may_be_whole(tree, weighted, rule, max(min_size, hierarchy.min_pts))
    chosen = select_clusters(tree, may_be_whole, rule.leaves, rule.min_radius)
    found, exits, births = chosen[tree.last_cluster], tree.exits, tree.births
    if (chosen[: tree.roots] != NOISE).any():
        births[: tree.roots] = np.nextafter(
            np.maximum(_fences(exits, weights, bounds), rule.min_radius), np.inf
        )
        found[exits >= births[found]] = NOISE
    if weighs_chance:
        _add_borders(hierarchy, births, found, exits)

    count, placed = len(points.values), take_rows(rows, hierarchy.rows)
    clusters, heights = np.empty(count, np.int32), np.empty(count)
    put_rows(clusters, placed, found)
    put_rows(heights, placed, exits)
    if len(rows) < count:
        # A weightless row hangs from the nearest other, and drops off when the height falls below that gap.
        weightless, extra = subset(points, points.weights == 0)
        if hanging is None:
            nearest, gaps = nearest_among(weighted, weightless)
            hanging = NearestRows(rows[nearest], gaps)
        anchors, gaps = np.where(hanging.rows < 0, rows[0], hanging.rows), hanging.distances
        heights[extra] = np.maximum(heights[anchors], gaps)
        clusters[extra] = np.where(heights[extra] < births[clusters[anchors]], clusters[anchors], NOISE)

    densest = tree.densest[clusters]
    strength = np.divide(densest, heights, out=np.ones(count), where=heights > densest)
    strength[clusters == NOISE] = 0
    return clusters, strength


def _may_be_whole(tree: CondensedTree, points: Points, rule: Extraction, least_weight: float) -> Flags:
    """For each group, whether it may be one cluster. Copies of one row are a cluster by any measure."""
    is_allowed = (np.diff(points.bounds) == 1) | bool(rule.allow_single_cluster)
    if rule.allow_single_cluster is None and rule.min_size is None:
        is_allowed |= ~np.isin(np.arange(tree.roots), tree.parents[tree.roots :])
    may_be_whole: Flags = is_allowed & (np.add.reduceat(points.weights, points.bounds[:-1]) >= least_weight)
    return may_be_whole


def _fences(exits: Floats, weights: Floats, bounds: Ints) -> Floats:
    """A whole group has no height at which it parts. Its outliers lie past Tukey's fence on the logarithms."""
    order = value_order(exits[:, None], bounds)
    running = np.append(0, np.cumsum(weights[order]))
    before, totals = running[bounds[:-1]], np.diff(running[bounds])
    low, high = (
        exits[order[np.searchsorted(running, before + share * totals) - 1]] for share in (0.25, 0.75)
    )
    with np.errstate(all="ignore"):
        spread = high / low
        fences: Floats = np.where(high > 0, high * np.fmax(2, spread * np.sqrt(spread)), 0)
    return fences


def _add_borders(hierarchy: Hierarchy, births: Floats, clusters: Labels, exits: Floats) -> None:
    """As in DBSCAN at the radius where a cluster parts, a noise row within that radius of a member joins it."""
    noise = np.flatnonzero(clusters == NOISE)
    neighbors, gaps = hierarchy.neighbors[noise], hierarchy.nearest[noise]
    theirs = clusters[neighbors]
    reaches = (theirs != NOISE) & (gaps < births[theirs])
    joining = np.flatnonzero(reaches.any(axis=1))
    first = (joining, reaches[joining].argmax(axis=1))
    clusters[noise[joining]] = theirs[first]
    exits[noise[joining]] = np.maximum(exits[neighbors[first]], gaps[first])
