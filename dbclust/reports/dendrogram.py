"""The `dendrogram` table: for each group, its merges and then its leaves."""

from typing import Any

import numpy as np

from dbclust.algorithms.hierarchy.tree_table import row_trees
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.segments import group_starts
from dbclust.execution.request import Request
from dbclust.features.dataset import prepare
from dbclust.features.resolution import check_resolution
from dbclust.features.rows import SourceRows


def list_nodes(request: Request, rows: SourceRows) -> dict[str, Floats | Ints]:
    """NaN is NULL. A row that cannot be clustered has no leaf."""
    dataset = prepare(request.call, request.selection, rows)
    if not dataset.group_count:
        return {"node_id": np.empty(0)}
    check_resolution(request.call, dataset)
    points, trees = dataset.points, row_trees(dataset.points, request.call["linkage"])
    leaf_counts = np.diff(points.bounds)
    is_leaf = np.tile([False, True], dataset.group_count).repeat(
        np.column_stack((leaf_counts - 1, leaf_counts)).ravel()
    )
    is_merge = ~is_leaf

    def column(of_merges: Any = np.nan, of_leaves: Any = np.nan) -> Floats:
        values = np.empty(len(is_leaf))
        values[is_merge], values[is_leaf] = of_merges, of_leaves
        return values

    leaf_ids = np.arange(len(trees.rows)) - group_starts(points.bounds)
    steps = leaf_ids[leaf_ids > 0]
    source_rows = column(of_leaves=dataset.source_rows(trees.rows))
    return {
        "step": column(steps),
        "left_id": column(trees.merges.left),
        "right_id": column(trees.merges.right),
        "height": column(trees.merges.heights),
        "size": column(trees.merges.sizes, points.weights[trees.rows]),
        "node_id": column(leaf_counts.repeat(leaf_counts - 1) + steps - 1, leaf_ids),
        "leaf_count": column(trees.leaf_counts, 1),
        "row_number": source_rows + 1,
        "source_row": source_rows,
        "group_row": dataset.group_rows().repeat(2 * leaf_counts - 1),
    }
