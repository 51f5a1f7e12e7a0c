"""The radius search in many dimensions, on matrix products between blocks.

Each step asks only about points whose answer is still open, and measures a pair only if it could change one.
Candidates within a block come first, since they often settle the most.
"""

from collections.abc import Callable

import numpy as np

from dbclust.algorithms.distances.metrics import reduced_distance
from dbclust.algorithms.neighbors.products import ProductBlocks
from dbclust.algorithms.neighbors.radius.candidates import CandidateFinder, Candidates
from dbclust.algorithms.neighbors.union_find import find, singletons, unite
from dbclust.algorithms.primitives.atomics import atomic_add, atomic_load
from dbclust.algorithms.primitives.comparison import compare_rows
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import NOISE, Flags, Floats, Ints


class RadiusByProducts:
    """A `RadiusSearch` of one group, without times."""

    def __init__(self, blocks: ProductBlocks, limit: float) -> None:
        self.rows, self._blocks, self._limit = blocks.rows, blocks, limit
        self._finder = CandidateFinder(blocks, limit)

    def find_core(self, row_weights: Floats, min_weight: float) -> tuple[Flags, Flags]:
        """A pair is looked at once, for both its points."""
        blocks, weights, enough = self._blocks, row_weights.take(self.rows), float(min_weight)
        totals = weights.copy()

        def visit(block: int, other: int) -> None:
            own, others = blocks.positions(block), blocks.positions(other)
            unsettled = totals[own] < enough
            questions = (own[unsettled], others), (own[~unsettled], others[totals[others] < enough])
            for pairs in self._finder.between(block, other, *questions):
                _weigh_pairs(blocks, pairs, self._limit, weights, enough, totals)

        self._each_block_pair(visit, "finding core points")
        return totals >= enough, (weights < totals) & (totals < enough)

    def connect(self, core: Flags) -> Ints:
        parent, members = singletons(core), _by_block(self._blocks, core)

        def visit(block: int, other: int) -> None:
            own, others = members[block], members[other]
            if len(own) and len(others):
                roots = _roots(parent, own)
                main = np.partition(roots, len(own) // 2)[len(own) // 2]  # the majority's, if there is one
                questions = (
                    (own[roots != main], others),
                    (own[roots == main], others[_roots(parent, others) != main]),
                )
                for pairs in self._finder.between(block, other, *questions):
                    _connect_pairs(self._blocks, pairs, self._limit, parent)

        self._each_block_pair(visit, "connecting")
        return parent

    def attach(self, parent: Ints, wanted: Flags) -> Ints:
        blocks = self._blocks
        core, asking = _by_block(blocks, parent != NOISE), _by_block(blocks, wanted)
        nearest, least = np.full(len(wanted), NOISE), np.where(wanted, self._limit, -np.inf)

        def attach_block(block: int) -> None:
            for other in blocks.near(block, self._limit) if len(asking[block]) else []:
                for pairs in self._finder.between(block, other, (asking[block], core[other])):
                    _attach_pairs(blocks, pairs, parent, nearest, least)

        blocks.sweep(attach_block, "attaching border points")
        return nearest

    def _each_block_pair(self, visit: Callable[[int, int], None], name: str) -> None:
        def visit_later(block: int) -> None:
            for other in self._blocks.near(block, self._limit):
                if other > block:
                    visit(block, other)

        self._blocks.sweep(lambda block: visit(block, block), name)
        self._blocks.sweep(visit_later, name)


@inner_kernel
def _distance(blocks: ProductBlocks, i: int, j: int) -> float:
    return reduced_distance(blocks.metric, blocks.values, i, blocks.values, j)


@kernel(_nrt=False)
def _weigh_pairs(
    blocks: ProductBlocks, pairs: Candidates, limit: float, weights: Floats, enough: float, totals: Floats
) -> None:
    for pair in range(len(pairs.left)):
        i, j = pairs.left[pair], pairs.right[pair]
        is_open = min(atomic_load(totals, i), atomic_load(totals, j)) < enough
        if i < j and is_open and _distance(blocks, i, j) <= limit:
            atomic_add(totals, i, weights[j])
            atomic_add(totals, j, weights[i])


def _by_block(blocks: ProductBlocks, flags: Flags) -> list[Ints]:
    positions = np.flatnonzero(flags)
    return np.split(positions, np.searchsorted(positions, blocks.bounds[1:-1]))


@kernel
def _roots(parent: Ints, positions: Ints) -> Ints:
    roots = np.empty(len(positions), np.int64)
    for index in range(len(positions)):
        roots[index] = find(parent, positions[index])
    return roots


@kernel(_nrt=False)
def _connect_pairs(blocks: ProductBlocks, pairs: Candidates, limit: float, parent: Ints) -> None:
    for pair in range(len(pairs.left)):
        i, j = pairs.left[pair], pairs.right[pair]
        above_i, above_j = atomic_load(parent, i), atomic_load(parent, j)
        may_join = i < j and above_i != above_j and min(above_i, above_j) != NOISE
        if may_join and find(parent, i) != find(parent, j) and _distance(blocks, i, j) <= limit:
            unite(parent, i, j)


@kernel(_nrt=False)
def _attach_pairs(
    blocks: ProductBlocks, pairs: Candidates, parent: Ints, nearest: Ints, least: Floats
) -> None:
    for pair in range(len(pairs.left)):
        i, j = pairs.left[pair], pairs.right[pair]
        if parent[j] != NOISE and pairs.squares[pair] * pairs.unit <= least[i]:
            reduced = _distance(blocks, i, j)
            if reduced < least[i] or (
                reduced == least[i]
                and (nearest[i] == NOISE or compare_rows(blocks.values, j, nearest[i]) < 0)
            ):
                nearest[i], least[i] = j, reduced
