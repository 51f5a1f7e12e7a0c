"""Bisecting k-means as a stored model: its tree of splits, down which a new row goes."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from dbclust.algorithms.bisecting import passes
from dbclust.algorithms.bisecting.method import LEAF, SplitTree, fit_bisecting, label_rows
from dbclust.algorithms.centers.model import numbered, numbered_in_a_pass, within_range
from dbclust.algorithms.centers.nearest_point import stored_points
from dbclust.algorithms.primitives.blocks import Block, Group, on_points
from dbclust.algorithms.primitives.model_protocol import (
    ByGroup,
    FittedModel,
    KeptCenters,
    ModelClusters,
    ModelProtocol,
    NewRows,
    Predict,
    State,
)
from dbclust.algorithms.primitives.points import NOISE, Clustering, Labels, Points
from dbclust.algorithms.primitives.segments import Centers, bounds_of, per_row, places_in_group, sizes_of
from dbclust.runtime.passes import Passes


def _fit(block: Block, **options: Any) -> FittedModel:
    tree = fit_bisecting(block.points, **options)
    return _model_of(tree, numbered(_leaves(tree), label_rows(block.points, tree).labels, block))


def _fit_in_passes(group: Group, **options: Any) -> Passes[FittedModel]:
    tree = yield from passes.fit_bisecting(group, **options)
    return _model_of(tree, (yield from numbered_in_a_pass(_leaves(tree), on_points(label_rows, tree))))


def _leaves(tree: SplitTree) -> Centers:
    is_leaf = tree.children == LEAF
    return Centers(tree.nodes.values[is_leaf], bounds_of(is_leaf)[tree.nodes.bounds])


def _model_of(tree: SplitTree, leaves: ModelClusters) -> FittedModel:
    """A node that is split further has the cluster NOISE."""
    clusters = np.full(len(tree.children), NOISE, np.int32)
    clusters[tree.children == LEAF] = leaves.numbers
    arrays: dict[str, Any] = {"points": tree.nodes.values, "clusters": clusters, "children": tree.children}
    return FittedModel({name: ByGroup(array, tree.nodes.bounds) for name, array in arrays.items()}, leaves)


def _centers(state: State) -> KeptCenters:
    tree = SplitTree(Centers(*state["points"]), state["children"].values)
    return KeptCenters(_leaves(tree), state["clusters"].values[tree.children == LEAF])


def _predictor(state: State, metric: int, width: int, options: Mapping[str, Any]) -> Predict:
    nodes, clusters = stored_points(state, width)
    children, sizes = state["children"].values.astype(np.int64).reshape(len(clusters)), sizes_of(nodes.bounds)
    points_down = (children > places_in_group(nodes.bounds)) & (children + 1 < per_row(sizes, nodes.bounds))
    if not sizes.all() or not ((children == LEAF) | points_down).all():
        raise ValueError("the splits are no tree")
    return partial(within_range, partial(_descend, SplitTree(nodes, children), clusters, metric))


def _descend(trees: SplitTree, clusters: Labels, metric: int, new: NewRows) -> Clustering:
    """With the trees of just those groups that the rows are in."""
    rows, bounds, groups = new.by_group()
    labels, distances = np.full(len(new.groups), NOISE, np.int32), np.full(len(new.groups), np.nan)
    if len(rows):
        roots = trees.nodes.bounds[groups]
        node_bounds = bounds_of(trees.nodes.bounds[groups + 1] - roots)
        nodes = per_row(roots, node_bounds) + places_in_group(node_bounds)
        tree = SplitTree(Centers(trees.nodes.values[nodes], node_bounds), trees.children[nodes])
        found = label_rows(Points(new.values.take(rows, axis=0), np.ones(len(rows)), metric, bounds), tree)
        is_leaf = tree.children == LEAF
        leaves = per_row(bounds_of(is_leaf)[node_bounds[:-1]], bounds) + found.labels
        labels[rows], distances[rows] = clusters[nodes[is_leaf]].take(leaves), found.columns["distance"]
    return Clustering(labels, {"distance": distances})


MODEL = ModelProtocol(_fit, _predictor, _fit_in_passes, _centers)
