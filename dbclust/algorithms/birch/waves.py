"""BIRCH's waves over blocks. They give the tree that they give in memory.

The first pass keeps the rows with the smallest keys, and the early waves run on those. A later wave is a pass:
the rows near an entry come back as sums, and the others come back whole, to be inserted in the order of their
keys. If they are too many to hold, further passes fetch the rest.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.birch import cf_growth
from dbclust.algorithms.birch.cf_growth import FIRST_WAVE, SEED, Growth, WaveSummary
from dbclust.algorithms.birch.cf_tree import CFTree
from dbclust.algorithms.centers.sampling import (
    Sample,
    Sieve,
    in_key_order,
    join_samples,
    merge_samples,
    random_keys,
)
from dbclust.algorithms.primitives.blocks import Block, Group
from dbclust.algorithms.primitives.points import Points
from dbclust.runtime.passes import Pass, Passes

_FEWEST_ROWS = 64


class _HeldSample(NamedTuple):
    """Of some rows, all those with keys up to `last_key`. They stay in pieces, since most merges need no copy."""

    pieces: list[Sample]
    last_key: float


def grow_tree(
    group: Group, k: int | None, threshold: float | None, branching: int, leaf_size: int
) -> Passes[tuple[CFTree, Points]]:
    """The tree, and the rows of its first wave."""
    room = max(_FEWEST_ROWS, int(group.spare_share * group.count) // 2)
    first_pass = partial(_smallest, Sieve(FIRST_WAVE), 0.9 * room / group.count)
    first, held = yield Pass(first_pass, partial(_merge_smallest, room), "sampling")
    growth = _early_waves(cf_growth.first_wave(first, k, threshold, branching, leaf_size), held)
    while growth.reached < 1:
        growth = yield from _add_wave(growth, room)
    return growth.tree, first.points


def _smallest(sieve: Sieve, share: float, block: Block) -> tuple[Sample, _HeldSample]:
    points, keys = block.points, random_keys(block.points, SEED)
    rows = np.flatnonzero((keys <= share) & (points.weights > 0))
    return sieve(points, keys), _HeldSample([in_key_order(points, keys, rows)], share)


def _merge_smallest(room: int, parts: list[tuple[Sample, _HeldSample]]) -> tuple[Sample, _HeldSample]:
    samples, held = zip(*parts, strict=True)
    return merge_samples(samples, FIRST_WAVE), _merge_held(held, room)


def _early_waves(growth: Growth, held: _HeldSample) -> Growth:
    """Run the waves whose rows are all in `held`, and then empty it."""
    while growth.reached < 1 and cf_growth.wave_end(growth) <= held.last_key:
        parts = [cf_growth.summarize(piece.points, piece.keys, growth) for piece in held.pieces]
        growth = cf_growth.advance(growth, cf_growth.merge_summaries(parts))
    held.pieces.clear()
    return growth


def _add_wave(growth: Growth, room: int) -> Passes[Growth]:
    grown, last_key = growth, 0.0
    while last_key < math.inf:
        step = partial(_summarize, growth, last_key, room)
        near, others = yield Pass(step, partial(_merge_wave, room), "building the tree")
        if not last_key:
            grown = cf_growth.advance(growth._replace(tree=growth.tree.copy()), near)
        grown, last_key = (
            cf_growth.insert_rows(grown, join_samples(others.pieces).points, only_near=True),
            others.last_key,
        )
        others.pieces.clear()
    return grown


def _summarize(growth: Growth, above: float, room: int, block: Block) -> tuple[WaveSummary, _HeldSample]:
    keys = random_keys(block.points, SEED)
    keys[keys <= above] = 0  # as if of an earlier wave
    summary = cf_growth.summarize(block.points, keys, growth)
    return summary._replace(others=_up_to(summary.others, 0.0)), _merge_held(
        [_HeldSample([summary.others], math.inf)], room
    )


def _merge_wave(room: int, parts: list[tuple[WaveSummary, _HeldSample]]) -> tuple[WaveSummary, _HeldSample]:
    near, others = zip(*parts, strict=True)
    return cf_growth.merge_summaries(near), _merge_held(others, room)


def _merge_held(parts: Sequence[_HeldSample], room: int) -> _HeldSample:
    last_key = min(part.last_key for part in parts)
    pieces = [_up_to(piece, last_key) for part in parts for piece in part.pieces]
    if sum(len(piece.keys) for piece in pieces) <= room:
        return _HeldSample(pieces, last_key)
    rows, kept = join_samples(pieces), 3 * room // 4
    last_key = float(rows.keys[kept - 1]) if len(rows.keys) > kept else last_key
    return _HeldSample([_up_to(rows, last_key)], last_key)


def _up_to(sample: Sample, key: float) -> Sample:
    """A copy if any rows go, so that their memory goes too."""
    if not len(sample.keys) or sample.keys[-1] <= key:
        return sample
    rows, (values, weights, metric, _) = np.flatnonzero(sample.keys <= key), sample.points
    return Sample(sample.keys[rows], Points.of(values[rows], weights[rows], metric))
