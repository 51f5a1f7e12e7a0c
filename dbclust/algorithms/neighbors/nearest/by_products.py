"""The nearest-neighbour search in many dimensions."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from dbclust.algorithms.neighbors.interface import Components, Neighbors
from dbclust.algorithms.neighbors.nearest.block_scan import (
    GroupBlocks,
    blocks_by_group,
    k_nearest_by_products,
)
from dbclust.algorithms.neighbors.nearest.by_tree import NearestByTree
from dbclust.algorithms.neighbors.nearest.edges_by_products import search_block
from dbclust.algorithms.neighbors.nearest.ranked_by_products import (
    foreign_by_products,
    lower_rank_by_products,
)
from dbclust.algorithms.neighbors.tree import KdTree
from dbclust.algorithms.primitives.points import Floats, Ints, Points


class NearestByProducts(NearestByTree):
    """Matrix products answer the costly questions about the search's own points, and its tree the rest."""

    copies = 3.5
    shortest_list = 16

    @staticmethod
    def _quickest_list(width: int) -> int:
        return 128

    @cached_property
    def _groups(self) -> list[GroupBlocks]:
        return blocks_by_group(self._tree)

    def k_nearest(self, k: int, limit: float = math.inf, queries: Points | None = None) -> Neighbors:
        if queries is not None:
            return super().k_nearest(k, limit, queries)
        return k_nearest_by_products(self._tree, self._groups, k, limit)

    def _lower_rank(self, ranks: Ints, asking: KdTree, query_ranks: Ints) -> tuple[Ints, Floats]:
        if asking is not self._tree:
            return super()._lower_rank(ranks, asking, query_ranks)
        return lower_rank_by_products(self._tree, self._groups, ranks)

    def highest_foreign(self, limits: Floats, labels: Ints, scores: Floats) -> Floats:
        return foreign_by_products(self._tree, self._groups, limits, labels, scores)

    def edge_finder(self, components: Components) -> Callable[[int], None]:
        search = partial(search_block, self._tree, components, np.empty(len(self.rows)))

        def find_edges(_: int) -> None:
            for group in self._groups:
                group.blocks.sweep(partial(search, group), "joining components")

        return find_edges
