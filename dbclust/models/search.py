"""Each row's cluster under a model's rule, by the quickest search that gives the fit's own answer."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dbclust.algorithms.bisecting import method as bisecting
from dbclust.algorithms.centers import nearest
from dbclust.algorithms.distances.metrics import CODES, is_squared, reduced_radius, true_distance
from dbclust.algorithms.neighbors.lookup import NONE, Lookup, Queries
from dbclust.algorithms.neighbors.reach import with_reach
from dbclust.algorithms.primitives.points import NOISE, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import Centers, bounds_of, per_row, places_in_group
from dbclust.models.loading import Model
from dbclust.models.rows import Rule

# From rows, their times and their groups (NONE for one to pass over) to clusters and distances.
Search = Callable[[Floats, Floats, Ints], tuple[Labels, Floats]]

# Up to this many features, eps lets a tree pass over enough core rows to beat matrix products with them all.
_WIDEST_TREE = 96
_LEAST_TO_SCREEN = 256


def search_for(model: Model) -> Search:
    rule, metric = model.rule, CODES[model.signature.metric]
    points = Points(rule.points.values, np.ones(len(rule.clusters)), metric, rule.points.bounds)
    if rule.children is not None:
        return partial(_down_the_splits, rule, metric)
    if rule.eps is None:
        limits = np.full(len(points.bounds) - 1, np.inf)
    else:
        radii, places = np.unique(rule.eps, return_inverse=True)
        limits = np.array([reduced_radius(metric, radius) for radius in radii.tolist()])[places]

    max_gap, time_unit = model.options.get("max_gap"), 1.0
    if max_gap is None and _screen_wins(points, has_eps=rule.eps is not None):
        return partial(_by_screen, rule, metric, true_distance(metric, limits[0]))
    if max_gap is not None and rule.eps is not None and len(points.values):
        # A power of two that makes the gap about as long as eps, so that the tree's cells are compact.
        places_only, times = points._replace(values=points.values[:, :-1]), points.values[:, -1]
        points, reach = with_reach(places_only, rule.eps.max(), times, max_gap or 1.0)
        time_unit = (reach.max_gap or 1.0) / (max_gap or 1.0)
    return partial(
        _in_tree, Lookup(points, rule.clusters, limits, max_gap and max_gap * time_unit), time_unit
    )


def _screen_wins(points: Points, has_eps: bool) -> bool:
    """Whether single-precision products with all the points beat a tree."""
    count, width = points.values.shape
    if len(points.bounds) > 2 or not is_squared(points.metric) or count * width < _LEAST_TO_SCREEN:
        return False
    return width > _WIDEST_TREE if has_eps else width > 3 and not nearest.needs_tree(count, width)


def _in_tree(
    lookup: Lookup, time_unit: float, values: Floats, times: Floats, groups: Ints
) -> tuple[Labels, Floats]:
    return lookup.nearest(Queries(values, times * time_unit, groups))


def _by_screen(
    rule: Rule, metric: int, farthest: float, values: Floats, times: Floats, groups: Ints
) -> tuple[Labels, Floats]:
    rows = np.flatnonzero(groups != NONE)
    labels, distances = _nothing_found(len(groups))
    if len(rows):
        found = nearest.label_rows(Points.of(_take(values, rows), metric=metric), rule.points)
        labels[rows], distances[rows] = rule.clusters.take(found.labels), found.columns["distance"]
    too_far = distances > farthest
    labels[too_far], distances[too_far] = NOISE, np.nan
    return labels, distances


def _down_the_splits(
    rule: Rule, metric: int, values: Floats, times: Floats, groups: Ints
) -> tuple[Labels, Floats]:
    """With the trees of just those groups that the rows are in."""
    assert rule.children is not None
    rows = np.argsort(groups, kind="stable")[np.count_nonzero(groups == NONE) :]
    labels, distances = _nothing_found(len(groups))
    if not len(rows):
        return labels, distances
    bounds = np.append(np.flatnonzero(np.diff(groups[rows], prepend=NONE)), len(rows))
    present = groups[rows[bounds[:-1]]]
    roots = rule.points.bounds[present]
    node_bounds = bounds_of(rule.points.bounds[present + 1] - roots)
    nodes = per_row(roots, node_bounds) + places_in_group(node_bounds)
    tree = bisecting.SplitTree(Centers(rule.points.values[nodes], node_bounds), rule.children[nodes])

    found = bisecting.label_rows(Points(values.take(rows, axis=0), np.ones(len(rows)), metric, bounds), tree)
    is_leaf = tree.children == bisecting.LEAF
    leaves = per_row(bounds_of(is_leaf)[node_bounds[:-1]], bounds) + found.labels
    labels[rows], distances[rows] = rule.clusters[nodes[is_leaf]].take(leaves), found.columns["distance"]
    return labels, distances


def _nothing_found(count: int) -> tuple[Labels, Floats]:
    return np.full(count, NOISE, np.int32), np.full(count, np.nan)


def _take(values: Floats, rows: Ints) -> Floats:
    return values if len(rows) == len(values) else values.take(rows, axis=0)
