"""A method on a table over the memory budget, from the first pass to the labels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.blocks import Block, ByBlock, ByTile, Group
from dbclust.algorithms.primitives.numbering import measure_clusters, rank_clusters
from dbclust.algorithms.primitives.points import NOISE, Clustering, Floats, Labels
from dbclust.algorithms.primitives.sorting import value_order
from dbclust.execution import in_memory
from dbclust.execution.out_of_core import groups
from dbclust.execution.out_of_core import reading as overview
from dbclust.execution.out_of_core.final_stage import FinalStage
from dbclust.execution.out_of_core.sizes import too_large
from dbclust.execution.request import Request
from dbclust.functions.calls import Call
from dbclust.functions.declarations import load
from dbclust.runtime.passes import Pass, Passes


def label(request: Request, count: int, text_samples: Sequence[Sequence[str | None]]) -> Passes[FinalStage]:
    """Passes over `SourceBlock`s. Small groups are clustered whole, in batches, and large ones by more passes."""
    call = request.call
    reading = yield from overview.read_table(request, count, text_samples)
    layout = yield from groups.lay_out(reading, count)
    if layout.large and not call.function.blocks:
        raise too_large(call, max(layout.large.values()), sum(reading.widths))
    outcomes = yield from groups.for_each_group(reading, layout.large, partial(_label_group, call))
    return FinalStage(reading, layout, outcomes)


def _label_group(call: Call, group: Group) -> Passes[ByBlock | ByTile]:
    options = in_memory.own_options(call, group.encoding, group.space, 1)
    result: ByBlock | ByTile = yield from load(call.function.blocks)(group, **options)
    if isinstance(result, ByTile) or result.numbered:
        return result
    census = yield from take_census(result.label)
    numbers = np.full(census.labels.max(initial=0) + 2, NOISE, np.int32)
    numbers[census.labels] = census.numbers()
    return ByBlock(partial(_renumbered, result.label, numbers), numbered=True)


class Census(NamedTuple):
    """The clusters that some rows fall in, with their weights and smallest members."""

    labels: Labels
    sizes: Floats
    members: Floats

    def numbers(self) -> Labels:
        return rank_clusters(self.sizes, self.members, np.array([0, len(self.labels)]))


def take_census(label: Callable[[Block], Clustering]) -> Passes[Census]:
    census: Census = yield Pass(partial(_block_census, label), _merge_censuses, "numbering")
    return census


def _block_census(label: Callable[[Block], Clustering], block: Block) -> Census:
    labels, points = label(block).labels.astype(np.int32, copy=False), block.points
    members = in_memory.tie_breakers(block.raw, block.auxiliaries)
    starts = np.array([0, int(labels.max()) + 1])
    sizes, smallest = measure_clusters(labels, members, points.weights, points.bounds, starts)
    used = np.flatnonzero(smallest >= 0)
    return Census(used.astype(np.int32), sizes[used], members[smallest[used]])


def _merge_censuses(parts: list[Census]) -> Census:
    labels, sizes, members = (np.concatenate(column) for column in zip(*parts, strict=True))
    if not len(labels):
        return parts[0]
    order = value_order(np.column_stack([labels, sizes == 0, members]), np.array([0, len(labels)]))
    firsts = np.flatnonzero(np.diff(labels[order], prepend=NOISE))
    return Census(labels[order[firsts]], np.add.reduceat(sizes[order], firsts), members[order[firsts]])


def _renumbered(label: Callable[[Block], Clustering], numbers: Labels, block: Block) -> Clustering:
    found = label(block)
    return Clustering(numbers.take(found.labels), found.columns, numbered=True)
