"""A whole hierarchy with one leaf for every row."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.hierarchy.clusters import linkage_edges, with_weight
from dbclust.algorithms.merge_tree import Edges, Merges, merges_of
from dbclust.algorithms.points import Floats, Ints, Points
from dbclust.algorithms.sorting import distinct_points, value_order


class RowTree(NamedTuple):
    """rows: the row at each leaf. Leaves are in value order, so the tree is the same in any row order."""

    rows: Ints
    merges: Merges
    leaf_counts: Floats


def row_tree(points: Points, linkage: str) -> RowTree:
    """Equal rows merge first, at height 0. So does a row without weight, with the nearest that has some."""
    rows = value_order(np.column_stack((points.values, points.weights)), points.bounds)
    weights = points.weights[rows]
    distinct = distinct_points(Points.of(points.values[rows], weights, points.metric))
    weighted, stand_in = with_weight(distinct.points)
    first_leaves = distinct.first_row[distinct.points.weights > 0]
    host = first_leaves[distinct.of_row if stand_in is None else stand_in[distinct.of_row]]
    guests = np.flatnonzero(host != np.arange(len(rows)))
    upper = linkage_edges(weighted, linkage)
    edges = Edges(
        np.concatenate((host[guests], first_leaves[upper.first])),
        np.concatenate((guests, first_leaves[upper.second])),
        np.concatenate((np.zeros(len(guests)), upper.heights)),
    )
    return RowTree(rows, merges_of(edges, weights), merges_of(edges, np.ones(len(rows))).sizes)
