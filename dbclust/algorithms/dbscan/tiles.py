"""DBSCAN's three steps on blocked matrix products. Arrays are by position.

Each step multiplies only the points whose answer is still open, and measures a pair only if it could change one.
"""

import numpy as np

from dbclust.algorithms.atomics import atomic_add
from dbclust.algorithms.dbscan.forest import find, unite
from dbclust.algorithms.jit import kernel
from dbclust.algorithms.metrics import reduced_distance
from dbclust.algorithms.neighbors.lanes import WIDTH, lowest_lane
from dbclust.algorithms.neighbors.products import Blocks, Tile, candidates
from dbclust.algorithms.neighbors.tree import inner_kernel
from dbclust.algorithms.points import NOISE, Flags, Floats, Ints
from dbclust.algorithms.sorting import compare_rows


def weigh(blocks: Blocks, weights: Floats, enough: float) -> Floats:
    """The weight of each point's neighbours, or at least `enough`. A pair is looked at once, for both."""
    totals = weights.copy()

    def weigh_within(block: int) -> None:
        own = blocks.positions(block)
        for tile in blocks.tiles(block, own if weights[own].min() < enough else own[:0], own):
            _weigh_tile(blocks, tile, weights, enough, totals)

    def weigh_between(block: int) -> None:
        own = blocks.positions(block)
        for other in blocks.near(block):
            if other > block:
                others, wanting = blocks.positions(other), totals[own] < enough
                for left, right in (own[wanting], others), (own[~wanting], others[totals[others] < enough]):
                    for tile in blocks.tiles(block, left, right):
                        _weigh_tile(blocks, tile, weights, enough, totals)

    blocks.sweep(weigh_within, "finding core points")
    blocks.sweep(weigh_between, "finding core points")
    return totals


@inner_kernel
def _distance(blocks: Blocks, i: int, j: int) -> float:
    return reduced_distance(blocks.metric, blocks.values, i, blocks.values, j)


@kernel(_nrt=False)
def _weigh_tile(blocks: Blocks, tile: Tile, weights: Floats, enough: float, totals: Floats) -> None:
    for a, i in enumerate(tile.left):
        for first in range(0, len(tile.right), WIDTH):
            lanes = candidates(tile, a, first)
            while lanes:
                j = tile.right[first + lowest_lane(lanes)]
                lanes &= lanes - 1
                if i < j and min(totals[i], totals[j]) < enough and _distance(blocks, i, j) <= blocks.limit:
                    atomic_add(totals, i, weights[j])
                    atomic_add(totals, j, weights[i])


def connect(blocks: Blocks, parent: Ints) -> None:
    core = _core_of_blocks(blocks, parent)

    def connect_within(block: int) -> None:
        for tile in blocks.tiles(block, core[block], core[block]):
            _connect_tile(blocks, tile, parent)

    def connect_between(block: int) -> None:
        for other in blocks.near(block) if len(core[block]) else []:
            if other > block and len(core[other]):
                own, others = core[block], core[other]
                own_roots, other_roots = _roots(parent, own), _roots(parent, others)
                apart = own_roots != (main := np.partition(own_roots, len(own) // 2)[len(own) // 2])
                for left, right in (own[apart], others), (own[~apart], others[other_roots != main]):
                    for tile in blocks.tiles(block, left, right):
                        _connect_tile(blocks, tile, parent)

    blocks.sweep(connect_within, "connecting")
    blocks.sweep(connect_between, "connecting")


def _core_of_blocks(blocks: Blocks, parent: Ints) -> list[Ints]:
    core = np.flatnonzero(parent != NOISE)
    return np.split(core, np.searchsorted(core, blocks.bounds[1:-1]))


@kernel
def _roots(parent: Ints, positions: Ints) -> Ints:
    roots = np.empty(len(positions), np.int64)
    for index, position in enumerate(positions):
        roots[index] = find(parent, position)
    return roots


@kernel(_nrt=False)
def _connect_tile(blocks: Blocks, tile: Tile, parent: Ints) -> None:
    for a, i in enumerate(tile.left):
        root = find(parent, i)
        for first in range(0, len(tile.right), WIDTH):
            lanes = candidates(tile, a, first)
            while lanes:
                j = tile.right[first + lowest_lane(lanes)]
                lanes &= lanes - 1
                if find(parent, j) != root and _distance(blocks, i, j) <= blocks.limit:
                    root = unite(parent, i, j)


def attach(blocks: Blocks, parent: Ints, wanted: Flags, nearest: Ints) -> None:
    core = _core_of_blocks(blocks, parent)
    least = np.full(len(wanted), blocks.limit)

    def attach_block(block: int) -> None:
        own = blocks.positions(block)
        own = own[wanted[own]]
        nearest[own] = NOISE
        for other in blocks.near(block) if len(own) else []:
            for tile in blocks.tiles(block, own, core[other]):
                _attach_tile(blocks, tile, nearest, least)

    blocks.sweep(attach_block, "attaching border points")


@kernel(_nrt=False)
def _attach_tile(blocks: Blocks, tile: Tile, nearest: Ints, least: Floats) -> None:
    for a, i in enumerate(tile.left):
        for first in range(0, len(tile.right), WIDTH):
            lanes = candidates(tile, a, first)
            while lanes:
                j = tile.right[first + lowest_lane(lanes)]
                lanes &= lanes - 1
                reduced = _distance(blocks, i, j)
                if reduced < least[i] or (
                    reduced == least[i]
                    and (nearest[i] == NOISE or compare_rows(blocks.values, j, nearest[i]) < 0)
                ):
                    nearest[i], least[i] = j, reduced
