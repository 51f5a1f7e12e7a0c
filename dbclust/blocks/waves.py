"""A wave of BIRCH over blocks.

The rows near an entry come back as sums. The others come back whole, to be inserted in the order of their
keys. If they are too many to hold, further passes fetch the rest, and the tree is the same.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.centers import cf_growth
from dbclust.algorithms.centers.sampling import Sample, random_keys
from dbclust.algorithms.points import Points
from dbclust.blocks.passes import Block, Group, Pass, Passes

_FEWEST_ROWS = 64


class _Part(NamedTuple):
    """Of the other rows, `summary` holds only those with keys up to `last_key`."""

    summary: cf_growth.Summary
    last_key: float


def add_wave(group: Group, growth: cf_growth.Growth) -> Passes[cf_growth.Growth]:
    # Merging holds several parts at a time, and copies them.
    room = max(_FEWEST_ROWS, int(group.spare_share * group.count) // 6)

    def keys_above(key: float) -> Pass:
        return Pass(partial(_summarize, growth, key, room), partial(_merge, room), "building the tree")

    part = yield keys_above(0.0)
    grown = cf_growth.advance(growth, part.summary)
    while part.last_key < math.inf:
        part = yield keys_above(part.last_key)
        grown = cf_growth.insert_rows(grown, part.summary.others.points, only_near=True)
    return grown


def _summarize(growth: cf_growth.Growth, above: float, room: int, block: Block) -> _Part:
    keys = random_keys(block.points, cf_growth.SEED)
    keys[keys <= above] = 0  # as if of an earlier wave
    return _trimmed(cf_growth.summarize(block.points, keys, growth), math.inf, room)


def _merge(room: int, parts: list[_Part]) -> _Part:
    summaries, last_keys = zip(*parts, strict=True)
    return _trimmed(cf_growth.merge_summaries(summaries), min(last_keys), room)


def _trimmed(summary: cf_growth.Summary, last_key: float, room: int) -> _Part:
    keys, (values, weights, metric, _) = summary.others
    if len(keys) > room:
        last_key = min(last_key, keys[room - 1])
    if len(rows := np.flatnonzero(keys <= last_key)) < len(keys):
        summary = summary._replace(others=Sample(keys[rows], Points.of(values[rows], weights[rows], metric)))
    return _Part(summary, last_key)
