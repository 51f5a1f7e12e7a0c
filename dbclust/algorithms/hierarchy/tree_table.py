"""Each group's whole hierarchy, with one leaf for every row."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.hierarchy.clusters import edge_bounds, linkage_edges, with_weight
from dbclust.algorithms.primitives.merge_tree import Edges, Merges, merges_of
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.segments import group_starts
from dbclust.algorithms.primitives.sorting import distinct_points, value_order


class RowTrees(NamedTuple):
    """The merges come group by group, and node numbers restart in each.

    rows: the row at each leaf. Leaves are in value order, so a tree is the same in any row order.
    """

    rows: Ints
    merges: Merges
    leaf_counts: Floats


def row_trees(points: Points, linkage: str) -> RowTrees:
    """Equal rows merge first, at height 0. So does a row without weight, with the nearest that has some."""
    rows = value_order(np.column_stack((points.values, points.weights)), points.bounds)
    leaves = points._replace(values=points.values.take(rows, axis=0), weights=points.weights[rows])
    edges = _leaf_edges(leaves, linkage)
    merges = merges_of(edges, leaves.weights)

    merge_counts = np.diff(points.bounds) - 1
    first_leaf = np.repeat(points.bounds[:-1], merge_counts)
    first_merge = len(rows) + np.repeat(edge_bounds(points)[:-1] - (merge_counts + 1), merge_counts)
    left, right = (ids - np.where(ids < len(rows), first_leaf, first_merge) for ids in merges[:2])
    return RowTrees(rows, merges._replace(left=left, right=right), merges_of(edges, np.ones(len(rows))).sizes)


def _leaf_edges(leaves: Points, linkage: str) -> Edges:
    distinct = distinct_points(leaves)
    weighted, stand_in = with_weight(distinct.points)
    first_leaves = distinct.first_row[distinct.points.weights > 0]
    host = first_leaves[distinct.of_row if stand_in is None else stand_in[distinct.of_row]]
    guests = np.flatnonzero(host != np.arange(len(host)))
    upper = linkage_edges(weighted, linkage)
    edges = Edges(
        np.concatenate((host[guests], first_leaves[upper.first])),
        np.concatenate((guests, first_leaves[upper.second])),
        np.concatenate((np.zeros(len(guests)), upper.heights)),
    )
    return edges.take(np.argsort(group_starts(leaves.bounds)[edges.first], kind="stable"))
