"""The `dendrogram` table: for each group, its merges and then its leaves."""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.hierarchy.tree_table import row_tree
from dbclust.algorithms.points import Floats
from dbclust.features.dataset import Dataset, prepare
from dbclust.features.rows import SourceRows
from dbclust.request import Request

_MERGE_FIELDS = ("left_id", "right_id", "height", "size")
_FIELDS = ("step", *_MERGE_FIELDS, "node_id", "leaf_count", "source_row", "group_row")


def list_nodes(request: Request, rows: SourceRows) -> dict[str, Floats]:
    """NaN is NULL. A row that cannot be clustered has no leaf."""
    dataset = prepare(request.call, request.selection, rows)
    starts = 2 * dataset.points.bounds - np.arange(dataset.group_count + 1)  # n leaves make 2n - 1 nodes
    table = np.full((len(_FIELDS), starts[-1]), np.nan)
    for group in range(dataset.group_count):
        runtime.checkpoint()
        nodes = dict(zip(_FIELDS, table[:, starts[group] : starts[group + 1]], strict=True))
        _fill_group(nodes, dataset, group, request.call["linkage"])
    columns = dict(zip(_FIELDS, table, strict=True))
    return columns | {"row_number": columns["source_row"] + 1}


def _fill_group(nodes: dict[str, Floats], dataset: Dataset, group: int, linkage: str) -> None:
    points = dataset.points.group(group)
    tree, count = row_tree(points, linkage), len(points.values)
    source_rows = dataset.source_rows(dataset.points.bounds[group] + tree.rows)
    merges, leaves = slice(count - 1), slice(count - 1, None)
    nodes["group_row"][:] = source_rows[0]
    nodes["step"][merges], nodes["node_id"][merges] = np.arange(1, count), np.arange(count, 2 * count - 1)
    for field, values in zip(_MERGE_FIELDS, tree.merges, strict=True):
        nodes[field][merges] = values
    nodes["leaf_count"][merges], nodes["leaf_count"][leaves] = tree.leaf_counts, 1
    nodes["node_id"][leaves], nodes["source_row"][leaves] = np.arange(count), source_rows
    nodes["size"][leaves] = points.weights[tree.rows]
