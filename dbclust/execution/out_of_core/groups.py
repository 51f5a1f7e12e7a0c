"""The groups too large for memory: finding them, and running passes on each as if it were alone."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dbclust.algorithms.primitives.blocks import Block, Group
from dbclust.algorithms.primitives.points import Flags, Ints, Points
from dbclust.execution.out_of_core.reading import Encoded, TableReader
from dbclust.execution.out_of_core.records import split
from dbclust.features.checks import on_exact_grid
from dbclust.features.dataset import FeatureSpace
from dbclust.features.encoding import Encoding
from dbclust.features.rows import SourceBlock
from dbclust.features.transforms.fitting import fit_pipeline
from dbclust.features.transforms.pipeline import Pipeline
from dbclust.functions.calls import Call
from dbclust.runtime.passes import Pass, Passes, through, together

WHOLE_TABLE = 0
LARGE = -1

# About what a method's samples and summaries take. It limits how many groups share a scan.
ROWS_HELD_FOR_A_GROUP = 16_384

_BUCKET_BITS = 16
_MOST_SPARE_ROWS = 1 << 22


class GroupBatches(NamedTuple):
    """Which batch each group is clustered in. Small groups go by the bucket that their code hashes to.

    large: by code, the rows of each group that fits no batch.
    codes: in order, the groups of the buckets that hold too many rows. They are placed one by one.
    """

    large: Mapping[int, int]
    bucket_batches: Ints
    codes: Ints
    code_batches: Ints

    def batches(self, groups: Ints) -> Ints:
        """Each row's batch, or LARGE."""
        batches = self.bucket_batches[_buckets(groups)]
        placed = np.flatnonzero(batches == LARGE)
        batches[placed] = self.code_batches[np.searchsorted(self.codes, groups[placed])]
        return batches


def _buckets(groups: Ints) -> Ints:
    hashes = groups.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (hashes >> np.uint64(64 - _BUCKET_BITS)).view(np.int64)


def lay_out(reader: TableReader, count: int) -> Passes[GroupBatches]:
    """Takes the same memory for any number of groups."""
    none = np.empty(0, np.int64)
    if not reader.selection.partition:
        return GroupBatches({WHOLE_TABLE: count}, none, none, none)
    most_rows, batch_rows, _ = reader.sizes
    bucket_sizes = yield Pass(_bucket_sizes, sum, "counting groups")
    crowded = bucket_sizes > batch_rows
    codes, sizes = none, none
    if crowded.any():
        codes, sizes = yield Pass(partial(_group_sizes, crowded), _merge_group_sizes, "counting groups")
    # Quiet buckets, and then the groups of the crowded ones, fill batches in turn. A larger group has its own.
    sizes_in_turn = np.r_[bucket_sizes * ~crowded, sizes]
    alone = sizes_in_turn > batch_rows
    batches = (np.cumsum(sizes_in_turn * ~alone) // batch_rows).astype(np.int32)
    batches[alone] = batches[-1] + 1 + np.arange(alone.sum())
    batches[np.r_[crowded, sizes > most_rows]] = LARGE
    large = dict(zip(codes[sizes > most_rows].tolist(), sizes[sizes > most_rows].tolist(), strict=True))
    return GroupBatches(large, batches[: len(crowded)], codes, batches[len(crowded) :])


def _bucket_sizes(block: SourceBlock) -> Ints:
    assert block.rows.groups is not None
    return np.bincount(_buckets(block.rows.groups), minlength=1 << _BUCKET_BITS)


def _group_sizes(crowded: Flags, block: SourceBlock) -> tuple[Ints, Ints]:
    groups = block.rows.groups
    assert groups is not None
    return np.unique(groups[crowded[_buckets(groups)]], return_counts=True)


def _merge_group_sizes(parts: list[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    codes, places = np.unique(np.concatenate([codes for codes, _ in parts]), return_inverse=True)
    sizes = np.bincount(places, np.concatenate([sizes for _, sizes in parts]), len(codes))
    return codes, sizes.astype(np.int64)


def blocks_by_group(reader: TableReader, codes: Sequence[int], encoded: Encoded) -> dict[int, Block]:
    """The usable rows of each of those groups, still in the user's units."""
    values, auxiliaries, groups, numbers, usable = encoded
    members: Iterable[tuple[int, Any]]
    if groups is None:
        members = [(WHOLE_TABLE, slice(None) if usable is None else np.flatnonzero(usable))]
    else:
        rows = np.flatnonzero(np.isin(groups, codes) & (True if usable is None else usable))
        members = ((codes[place], own) for place, own in split(np.searchsorted(codes, groups[rows]), rows))
    blocks = {}
    for code, own in members:
        raw = values[own] if isinstance(own, slice) else values.take(own, axis=0)
        own_auxiliaries = {option: auxiliary[own] for option, auxiliary in auxiliaries.items()}
        weights = own_auxiliaries.pop("weight", None)
        weights = None if weights is None else on_exact_grid(weights, reader.weight_step)
        if len(raw):
            points = Points.of(raw, weights, reader.call.metric.code)
            blocks[code] = Block(points, raw, own_auxiliaries, numbers[own])
    return blocks


def embedded(pipeline: Pipeline, block: Block) -> Iterator[Block]:
    """The block's points as the method measures them, less those that cannot be measured."""
    values, weights, metric, _ = block.points
    values, block = pipeline.embed(values, None), block._replace(raw=pipeline.filled(block.raw, None))
    if (keep := pipeline.measurable(values)) is not None:
        values, weights = values[keep], weights[keep]
        auxiliaries = {option: auxiliary[keep] for option, auxiliary in block.auxiliaries.items()}
        block = Block(block.points, block.raw[keep], auxiliaries, block.rows[keep])
    if len(values):
        yield block._replace(points=Points.of(values, weights, metric))


class GroupFit(NamedTuple):
    """Without `pipeline` there was nothing to cluster: no weight at all, or none left once scaled."""

    pipeline: Pipeline | None
    result: Any = None
    is_weightless: bool = False


# From a large group and what its points stand for to its passes over `Block`s.
GroupSteps = Callable[[Group, FeatureSpace], Passes[Any]]


def for_each_group(
    reader: TableReader, large: Mapping[int, int], steps: GroupSteps
) -> Passes[dict[int, GroupFit]]:
    """Fit each large group's transforms, and run `steps` on its `Block`s. The passes are over `SourceBlock`s."""
    outcomes: dict[int, GroupFit] = {}
    codes, at_once = sorted(large), max(1, reader.sizes.most_rows // ROWS_HELD_FOR_A_GROUP)
    for first in range(0, len(codes), at_once):
        own = codes[first : first + at_once]
        runs = {code: _run_group(reader, code, large[code], steps) for code in own}
        outcomes |= yield from through(partial(_cut_by_group, reader, own), together(runs))
    return outcomes


def _cut_by_group(
    reader: TableReader, codes: Sequence[int], block: SourceBlock
) -> Iterator[dict[int, Block]]:
    return (blocks_by_group(reader, codes, encoded) for encoded in reader.encoded(block))


def _run_group(reader: TableReader, code: int, count: int, steps: GroupSteps) -> Passes[GroupFit]:
    if not reader.all_usable or "weight" in reader.selection.auxiliaries:
        count = yield from _count_if_weighty()
        if not count:
            return GroupFit(None, is_weightless=True)
    spare_share = min(reader.sizes.most_rows, _MOST_SPARE_ROWS) / reader.count
    return (yield from run_transformed(reader.call, reader.encoding, code, count, spare_share, steps))


def run_transformed(
    call: Call, encoding: Encoding, code: int, count: int, spare_share: float, steps: GroupSteps
) -> Passes[GroupFit]:
    """Over one group's `Block`s in the user's units: fit its transforms, and run `steps` on what they give."""
    pipeline = yield from through(_points, fit_pipeline(call, encoding, 1, in_one_block=False))
    if pipeline.steps and call.metric.needs_direction:
        count = yield from through(partial(embedded, pipeline), _count_if_weighty())
        if not count:
            return GroupFit(None)
    raw_width = encoding.width if pipeline.steps or call.metric.project else 0
    group = Group(
        count, call.metric.code, pipeline.metric.projected_width or encoding.width, spare_share, raw_width
    )
    space = FeatureSpace(encoding, pipeline, np.array([code]))
    return GroupFit(pipeline, (yield from through(partial(embedded, pipeline), steps(group, space))))


def _points(block: Block) -> Iterator[Points]:
    yield block.points


def _count_if_weighty() -> Passes[int]:
    """The rows, or 0 if none of them has weight."""
    counts = yield Pass(_count, sum, "weighing")
    return int(counts[0]) if counts is not None and counts[1] else 0


def _count(block: Block) -> Ints:
    return np.array([len(block.rows), np.count_nonzero(block.points.weights)])
