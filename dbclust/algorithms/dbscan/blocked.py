"""DBSCAN's three steps on blocked matrix products. Arrays are by position.

Each step asks only about points whose answer is still open, and measures a pair only if it could change one.
Pairs within a block come first, since they often settle the most.
"""

from collections.abc import Callable

import numpy as np

from dbclust.algorithms.dbscan.forest import find, unite
from dbclust.algorithms.distances.metrics import reduced_distance
from dbclust.algorithms.neighbors.pairs import PairFinder, Pairs
from dbclust.algorithms.neighbors.products import Blocks
from dbclust.algorithms.primitives.atomics import atomic_add, atomic_load
from dbclust.algorithms.primitives.comparison import compare_rows
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import NOISE, Flags, Floats, Ints


def _each_block_pair(blocks: Blocks, visit: Callable[[int, int], None], name: str) -> None:
    def visit_later(block: int) -> None:
        for other in blocks.near(block):
            if other > block:
                visit(block, other)

    blocks.sweep(lambda block: visit(block, block), name)
    blocks.sweep(visit_later, name)


@inner_kernel
def _distance(blocks: Blocks, i: int, j: int) -> float:
    return reduced_distance(blocks.metric, blocks.values, i, blocks.values, j)


def weigh(finder: PairFinder, weights: Floats, enough: float) -> Floats:
    """The weight of each point's neighbours, or at least `enough`. A pair is looked at once, for both."""
    blocks, totals = finder.blocks, weights.copy()

    def visit(block: int, other: int) -> None:
        own, others = blocks.positions(block), blocks.positions(other)
        wanting = totals[own] < enough
        questions = (own[wanting], others), (own[~wanting], others[totals[others] < enough])
        for pairs in finder.between(block, other, *questions):
            _weigh_pairs(blocks, pairs, weights, enough, totals)

    _each_block_pair(blocks, visit, "finding core points")
    return totals


@kernel(_nrt=False)
def _weigh_pairs(blocks: Blocks, pairs: Pairs, weights: Floats, enough: float, totals: Floats) -> None:
    for pair in range(len(pairs.left)):
        i, j = pairs.left[pair], pairs.right[pair]
        is_open = min(atomic_load(totals, i), atomic_load(totals, j)) < enough
        if i < j and is_open and _distance(blocks, i, j) <= blocks.limit:
            atomic_add(totals, i, weights[j])
            atomic_add(totals, j, weights[i])


def connect(finder: PairFinder, parent: Ints) -> None:
    core = _by_block(finder.blocks, parent != NOISE)

    def visit(block: int, other: int) -> None:
        own, others = core[block], core[other]
        if len(own) and len(others):
            roots = _roots(parent, own)
            main = np.partition(roots, len(own) // 2)[len(own) // 2]  # the majority's, if there is one
            questions = (
                (own[roots != main], others),
                (own[roots == main], others[_roots(parent, others) != main]),
            )
            for pairs in finder.between(block, other, *questions):
                _connect_pairs(finder.blocks, pairs, parent)

    _each_block_pair(finder.blocks, visit, "connecting")


def _by_block(blocks: Blocks, flags: Flags) -> list[Ints]:
    positions = np.flatnonzero(flags)
    return np.split(positions, np.searchsorted(positions, blocks.bounds[1:-1]))


@kernel
def _roots(parent: Ints, positions: Ints) -> Ints:
    roots = np.empty(len(positions), np.int64)
    for index in range(len(positions)):
        roots[index] = find(parent, positions[index])
    return roots


@kernel(_nrt=False)
def _connect_pairs(blocks: Blocks, pairs: Pairs, parent: Ints) -> None:
    for pair in range(len(pairs.left)):
        i, j = pairs.left[pair], pairs.right[pair]
        above_i, above_j = atomic_load(parent, i), atomic_load(parent, j)
        may_join = i < j and above_i != above_j and min(above_i, above_j) != NOISE
        if may_join and find(parent, i) != find(parent, j) and _distance(blocks, i, j) <= blocks.limit:
            unite(parent, i, j)


def attach(finder: PairFinder, parent: Ints, wanted: Flags, nearest: Ints) -> None:
    blocks = finder.blocks
    core, asking = _by_block(blocks, parent != NOISE), _by_block(blocks, wanted)
    least = np.where(wanted, blocks.limit, -np.inf)
    nearest[:] = NOISE

    def attach_block(block: int) -> None:
        for other in blocks.near(block) if len(asking[block]) else []:
            for pairs in finder.between(block, other, (asking[block], core[other])):
                _attach_pairs(blocks, pairs, parent, nearest, least)

    blocks.sweep(attach_block, "attaching border points")


@kernel(_nrt=False)
def _attach_pairs(blocks: Blocks, pairs: Pairs, parent: Ints, nearest: Ints, least: Floats) -> None:
    for pair in range(len(pairs.left)):
        i, j = pairs.left[pair], pairs.right[pair]
        if parent[j] != NOISE and (pairs.slack[pair] + 1.0) * blocks.limit <= least[i]:
            reduced = _distance(blocks, i, j)
            if reduced < least[i] or (
                reduced == least[i]
                and (nearest[i] == NOISE or compare_rows(blocks.values, j, nearest[i]) < 0)
            ):
                nearest[i], least[i] = j, reduced
