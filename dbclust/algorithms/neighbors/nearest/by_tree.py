"""The nearest-neighbour search on a k-d tree."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.neighbors.core_distances import core_distances_among
from dbclust.algorithms.neighbors.interface import Components, Neighbors, Pairs
from dbclust.algorithms.neighbors.nearest import core_pairs, ranked
from dbclust.algorithms.neighbors.nearest.density import densities
from dbclust.algorithms.neighbors.nearest.k_nearest import k_nearest
from dbclust.algorithms.neighbors.nearest.leaf_bounds import raise_lower_bounds
from dbclust.algorithms.neighbors.nearest.least_edges import NodeComponents, label_nodes, search_tree
from dbclust.algorithms.neighbors.nearest.packets import least_in_nodes
from dbclust.algorithms.neighbors.nearest.shells import shell_core_distances
from dbclust.algorithms.neighbors.tree import KdTree, build_tree
from dbclust.algorithms.primitives.gathering import take_rows
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.simd.lanes import WIDTH

# For `raise_lower_bounds` to pay: the rows in a mean group, and in a mean component.
_LEAST_ROWS_FOR_LEAVES = 2_000
_LEAST_MEAN_SIZE = 64


class NearestByTree:
    """A `NearestSearch`. Queries get a tree of their own, so that those which walk together lie together."""

    copies = 2.5  # of the values, at the peak
    shortest_list = 6

    @classmethod
    def longest_list(cls, count: int, width: int) -> int:
        """Past so many neighbours, selecting beats keeping sorted lists, or the lists would take much of the memory."""
        affordable = runtime.current_job().memory_budget // (64 * count + 1)
        return max(cls.shortest_list, min(cls._quickest_list(width), affordable))

    @staticmethod
    def _quickest_list(width: int) -> int:
        return 48 if width <= 3 else 64

    def __init__(self, points: Points) -> None:
        self._tree = build_tree(points)
        self.rows, self.weights, self.bounds = self._tree.rows, self._tree.weights, points.bounds

    def k_nearest(self, k: int, limit: float = math.inf, queries: Points | None = None) -> Neighbors:
        asking = self._tree_of(queries)
        return Neighbors(*self._by_query(asking, *k_nearest(self._tree, k, asking, limit)))

    def core_distances(self, min_weight: float, limit: float = math.inf) -> Floats:
        lightest = self.weights.min(initial=math.inf)
        if min_weight > lightest * self.longest_list(*self._tree.values.shape):
            return shell_core_distances(self._tree, min_weight, limit)
        listed = self.k_nearest(max(1, math.ceil(min_weight / lightest)), limit)
        return core_distances_among(listed, self.weights, float(min_weight))

    def count_inside(self, core: Floats, limit: float) -> Ints:
        return core_pairs.count_inside(self._tree, core, limit)

    def pairs_inside(self, core: Floats, limit: float, counts: Ints) -> Pairs:
        return core_pairs.pairs_inside(self._tree, core, limit, counts)

    def densities(self, gaussian: bool, radii: Floats, queries: Points | None = None) -> Floats:
        asking = self._tree_of(queries)
        return self._by_query(asking, densities(self._tree, asking, gaussian, radii))[0]

    def nearest_of_lower_rank(
        self, ranks: Ints, queries: Points | None = None, query_ranks: Ints | None = None
    ) -> tuple[Ints, Floats]:
        asking = self._tree_of(queries)
        found, reduced = self._lower_rank(
            ranks, asking, ranks if query_ranks is None else query_ranks[asking.rows]
        )
        lowest = np.flatnonzero(found < 0)
        reduced[lowest] = ranked.farthest(self._tree, asking, lowest)
        found, reduced = self._by_query(asking, found, reduced)
        return found, reduced

    def _lower_rank(self, ranks: Ints, asking: KdTree, query_ranks: Ints) -> tuple[Ints, Floats]:
        return ranked.nearest_of_lower_rank(self._tree, ranks, asking, query_ranks)

    def highest_foreign(self, limits: Floats, labels: Ints, scores: Floats) -> Floats:
        return ranked.highest_foreign(self._tree, limits, labels, scores)

    def isolation(self, count: int) -> Floats:
        """Sparse places are the leaves with the widest boxes."""
        tree = self._tree
        leaves = tree.leaves[np.argsort((tree.low - tree.high)[tree.leaves].sum(axis=1), kind="stable")]
        leaves = np.sort(leaves[: np.searchsorted(np.cumsum((tree.stop - tree.start)[leaves]), count) + 1])
        is_asked = np.repeat(np.isin(tree.leaves, leaves), (tree.stop - tree.start)[tree.leaves])
        return k_nearest(tree, 2, tree._replace(leaves=leaves), math.inf).reduced[is_asked, 1]

    def edge_finder(self, components: Components) -> Callable[[int], None]:
        tree, (count, width) = self._tree, self._tree.values.shape
        nodes = NodeComponents(np.empty(len(tree.right), np.int64), least_in_nodes(tree, components.core))
        chunk = max(WIDTH, min(1 << 13, 10**9 // max(1, width * min(count, 64 << min(width, 40)))))
        arguments = (tree, nodes, components)

        def find_edges(left: int) -> None:
            label_nodes(*arguments)
            if count >= _LEAST_ROWS_FOR_LEAVES * len(tree.roots) and count >= _LEAST_MEAN_SIZE * left:
                runtime.run_chunks(
                    raise_lower_bounds, len(tree.leaves), *arguments, chunk=max(WIDTH, chunk // 16)
                )
            runtime.run_chunks(search_tree, count, *arguments, chunk=chunk, name="joining components")

        return find_edges

    def _tree_of(self, queries: Points | None) -> KdTree:
        return self._tree if queries is None else build_tree(queries)

    def _by_query(self, asking: KdTree, *answers: NDArray[Any]) -> list[NDArray[Any]]:
        """Answers for the search's own points stay by position. Those for other queries are put in row order."""
        if asking is self._tree:
            return list(answers)
        positions = np.empty_like(asking.rows)
        positions[asking.rows] = np.arange(len(positions))
        return [take_rows(answer, positions) for answer in answers]
