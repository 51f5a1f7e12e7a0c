"""What any centre-based fit comes to, in memory or in blocks, and the part of a model that it makes."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.bisecting import method as bisecting
from dbclust.algorithms.primitives.numbering import number_by_size
from dbclust.algorithms.primitives.points import NOISE, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import Centers, bounds_of, per_row
from dbclust.features.space import Space
from dbclust.models.rows import Clusters, Rule


class CenterFit(NamedTuple):
    """nodes, children: as in a `Rule`. The leaves are the centres.

    numbers, sizes: each centre's cluster and its weight.
    members: where the centres are rows, those in the user's units.
    """

    nodes: Centers
    children: Ints | None
    numbers: Labels
    sizes: Floats
    members: Floats | None = None


def numbered(nodes: Centers, children: Ints | None, labels: Labels, points: Points, raw: Floats) -> CenterFit:
    """By size. `labels` count each group's centres."""
    bounds = leaves_of(nodes, children).bounds
    center_of_row = per_row(bounds[:-1], points.bounds) + labels
    numbers = np.zeros(bounds[-1], np.int32)
    numbers[center_of_row] = number_by_size(labels, raw, points.weights, points.bounds)
    sizes = np.bincount(center_of_row, points.weights, bounds[-1]).astype(np.float64)
    return CenterFit(nodes, children, numbers, sizes)


def leaves_of(nodes: Centers, children: Ints | None) -> Centers:
    if children is None:
        return nodes
    is_leaf = children == bisecting.LEAF
    return Centers(nodes.values[is_leaf], bounds_of(is_leaf)[nodes.bounds])


def describe(fit: CenterFit, space: Space) -> tuple[Rule, Clusters]:
    centers, clusters = leaves_of(fit.nodes, fit.children), fit.numbers
    if fit.children is not None:
        clusters = np.full(len(fit.children), NOISE, np.int32)
        clusters[fit.children == bisecting.LEAF] = fit.numbers
    groups = per_row(np.arange(len(centers.bounds) - 1), centers.bounds)
    shown = space.restore(centers.values, groups) if fit.members is None else fit.members
    order = np.lexsort((fit.numbers, groups))
    rule = Rule(space, fit.nodes, clusters, fit.children)
    return rule, Clusters(centers.bounds, fit.numbers[order], fit.sizes[order], shown[order])
