"""The rows on which a mixture is chosen: each group's distinct rows, or a sample drawn by their values."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.mixture.components import FeatureLayout
from dbclust.algorithms.mixture.floors import describe_numbers
from dbclust.algorithms.primitives.blocks import Block
from dbclust.algorithms.primitives.points import Flags, Floats, Points
from dbclust.algorithms.primitives.segments import per_row, select_groups, sizes_of

# Sampling sorts rows and measures distances, which NaN would spoil. This stands in for it there.
_GAP = math.pi * 2.0**-400


class MixtureSample(NamedTuple):
    """points: with weights that add up to 1 in each group.

    facts: (groups, numbers, facts), from `describe_numbers`.
    sizes: (groups, 3), as `maximize` takes them.
    """

    points: Points
    layout: FeatureLayout
    facts: Floats
    sizes: Floats

    def of_groups(self, keep: Flags) -> "MixtureSample":
        return MixtureSample(
            select_groups(self.points, keep), self.layout, self.facts[keep], self.sizes[keep]
        )


def sample_size(k: int) -> int:
    return max(8_192, 256 * k)


def with_gaps_marked(points: Points) -> Points:
    is_known = np.isfinite(points.values)
    return points if is_known.all() else points._replace(values=np.where(is_known, points.values, _GAP))


def marked_block(block: Block) -> Iterator[Block]:
    yield block._replace(points=with_gaps_marked(block.points))


def with_gaps_restored(points: Points) -> Points:
    return points._replace(values=np.where(points.values == _GAP, np.nan, points.values))


def prepare_sample(drawn: Points, size: int, layout: FeatureLayout) -> MixtureSample:
    """From up to `size` representatives of each group, with their gaps marked.

    A group that is all there counts as its weight in rows, and as at least its distinct rows. A true sample
    counts as its own size: it holds no more evidence than that.
    """
    values, weights, distinct = drawn.values, drawn.weights, sizes_of(drawn.bounds)
    if (gaps := values == _GAP).any():
        # Rows with the same gaps share work when they lie together.
        order = np.lexsort((*np.packbits(gaps, axis=1).T, per_row(np.arange(len(distinct)), drawn.bounds)))
        values, weights = np.where(gaps, np.nan, values)[order], weights[order]
    totals = np.add.reduceat(weights, drawn.bounds[:-1])
    rows = np.where(distinct < size, np.maximum(totals, distinct), distinct)
    facts = describe_numbers(drawn._replace(values=values, weights=weights), layout.numbers)
    points = drawn._replace(values=values, weights=weights / per_row(totals, drawn.bounds))
    # With a parameter for each of thousands of categories, BIC would allow no second component.
    return MixtureSample(points, layout, facts, np.column_stack([rows, distinct, np.sqrt(rows)]))
