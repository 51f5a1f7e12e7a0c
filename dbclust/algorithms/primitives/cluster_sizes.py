"""The pass that numbers a large group's clusters by size, as `numbering` does in memory."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.blocks import Block
from dbclust.algorithms.primitives.numbering import measure_clusters, rank_clusters
from dbclust.algorithms.primitives.points import NOISE, Clustering, Floats, Labels
from dbclust.algorithms.primitives.sorting import value_order
from dbclust.runtime.passes import Pass, Passes


class ClusterSizes(NamedTuple):
    """The clusters that some rows fall in, with their weights and smallest members."""

    labels: Labels
    sizes: Floats
    members: Floats

    def numbers(self) -> Labels:
        return rank_clusters(self.sizes, self.members, np.array([0, len(self.labels)]))


def count_clusters(label: Callable[[Block], Clustering]) -> Passes[ClusterSizes]:
    counted: ClusterSizes = yield Pass(partial(_count_block, label), _merge_counts, "numbering")
    return counted


def _count_block(label: Callable[[Block], Clustering], block: Block) -> ClusterSizes:
    labels, points = label(block).labels.astype(np.int32, copy=False), block.points
    members = block.tie_breakers()
    starts = np.array([0, int(labels.max()) + 1])
    sizes, smallest = measure_clusters(labels, members, points.weights, points.bounds, starts)
    used = np.flatnonzero(smallest >= 0)
    return ClusterSizes(used.astype(np.int32), sizes[used], members[smallest[used]])


def _merge_counts(parts: list[ClusterSizes]) -> ClusterSizes:
    labels, sizes, members = (np.concatenate(column) for column in zip(*parts, strict=True))
    if not len(labels):
        return parts[0]
    order = value_order(np.column_stack([labels, sizes == 0, members]), np.array([0, len(labels)]))
    firsts = np.flatnonzero(np.diff(labels[order], prepend=NOISE))
    return ClusterSizes(labels[order[firsts]], np.add.reduceat(sizes[order], firsts), members[order[firsts]])
