"""From source rows to points: missing rows set aside, groups gathered, features scaled."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.blocks import Block
from dbclust.algorithms.primitives.gathering import order_by_group, take_rows
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.features.checks import Matrix, check_rows, on_exact_grid
from dbclust.features.choice import Selection
from dbclust.features.encoding import Encoding, fit_encoding
from dbclust.features.overwriting import embed_in_place, ranks_of, take_in_place
from dbclust.features.rows import SourceRows, as_numpy, can_overwrite
from dbclust.features.transforms.fitting import fit_pipeline
from dbclust.features.transforms.pipeline import Pipeline
from dbclust.functions.calls import Call
from dbclust.runtime.passes import over_one


class FeatureSpace(NamedTuple):
    """What some groups' points stand for. `codes` are those that the groups' rows have, or 0 for a whole table."""

    encoding: Encoding
    pipeline: Pipeline
    codes: Ints


@dataclass(frozen=True)
class Dataset:
    """The rows that can be clustered, by group. There may be none, and then `points.bounds` is [0].

    raw: the points in the user's units, with any gaps filled. Where those were overwritten, their `ranks_of`.
    auxiliaries: by option, a value for each point; `weight` is in `points`.
    positions: each point's source row, or None if the points are all the rows, in order.
    weightless: the source rows of groups whose weights are all 0.
    groups: each source row's group code, or None without `partition_by`.
    is_private: one run of a method is all that uses the points, so it may reorder them meanwhile.
    """

    points: Points
    raw: Floats
    auxiliaries: Mapping[str, Floats]
    positions: Ints | None
    source_count: int
    encoding: Encoding
    pipeline: Pipeline
    weightless: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    groups: Ints | None = None
    is_private: bool = False

    @property
    def group_count(self) -> int:
        return len(self.points.bounds) - 1

    def source_rows(self, points: Ints) -> Ints:
        return points if self.positions is None else self.positions[points]

    def group_rows(self) -> Ints:
        """A source row of each group."""
        return self.source_rows(self.points.bounds[:-1])

    @property
    def space(self) -> FeatureSpace:
        return FeatureSpace(self.encoding, self.pipeline, self.group_codes())

    def as_block(self) -> Block:
        return Block(self.points, self.raw, self.auxiliaries, np.empty(0, np.int64))

    def group_codes(self) -> Ints:
        return np.zeros(self.group_count, np.int64) if self.groups is None else self.groups[self.group_rows()]


def prepare(call: Call, selection: Selection, rows: SourceRows, overwrite: bool = False) -> Dataset:
    """The passes that a table over the memory budget takes, here on one block.

    overwrite: the caller is done with `rows`, and needs of `raw` only the order that it gives.
    """
    encoding = over_one(rows, fit_encoding(call, selection, rows.count))
    matrix = Matrix.of(call, selection, rows, encoding)
    checked = over_one(matrix, check_rows(call, selection, encoding, rows.count, rows.text_samples))
    overwrite = overwrite and can_overwrite(call, encoding.width)
    dataset = gather(
        call, matrix.rows, matrix.values, encoding, matrix.usable, checked.weight_step, overwrite
    )
    return replace(
        transformed(call, dataset, overwrite), is_private=overwrite and not call.leaves_k_to_choose
    )


def arrange(
    call: Call, rows: SourceRows, values: Floats, encoding: Encoding, usable: Flags, step: float
) -> Dataset:
    """Gather the groups, and fit and apply their transforms. `step` is the whole table's `weight_step`."""
    return transformed(call, gather(call, rows, values, encoding, usable, step))


def transformed(call: Call, dataset: Dataset, overwrite: bool = False) -> Dataset:
    """From one whose points are still in the user's units."""
    if not dataset.group_count:
        return dataset
    points, encoding = dataset.points, dataset.encoding
    pipeline = over_one(points, fit_pipeline(call, encoding, dataset.group_count, in_one_block=True))
    groups = pipeline.groups_of(points.bounds)
    if overwrite and (pipeline.steps or call.metric.project):
        raw = ranks_of(points.values, points.bounds)
        embed_in_place(pipeline, points.values, groups)
    else:
        points = points._replace(values=pipeline.embed(dataset.raw, groups))
        raw = pipeline.filled(dataset.raw, groups)
    dataset = replace(dataset, points=points, raw=raw, pipeline=pipeline)
    keep = pipeline.measurable(points.values)
    return dataset if keep is None else only(dataset, keep)


def gather(
    call: Call,
    rows: SourceRows,
    values: Floats,
    encoding: Encoding,
    usable: Flags,
    step: float,
    overwrite: bool = False,
) -> Dataset:
    """The usable rows of the groups that have weight, group by group, still in the user's units."""
    weightless = np.empty(0, np.int64)
    if "weight" in rows.auxiliaries:
        groups = np.zeros(rows.count, np.int64) if rows.groups is None else rows.groups
        has_weight = np.isin(groups, groups[usable & (rows.auxiliaries["weight"] > 0)])
        weightless = np.flatnonzero(usable & ~has_weight)
        usable = usable & has_weight

    positions = None if usable.all() else np.flatnonzero(usable)
    count = rows.count if positions is None else len(positions)
    bounds = np.array([0, count] if count else [0], np.int64)
    if rows.groups is not None and count:
        positions, bounds = _sort_by_group(rows.groups, positions)

    auxiliaries = {
        option: auxiliary if positions is None else take_rows(auxiliary, positions)
        for option, auxiliary in rows.auxiliaries.items()
    }
    take = take_in_place if overwrite else take_rows
    raw = values if positions is None else take(values, positions)
    weights = auxiliaries.pop("weight", None)
    if weights is None:
        weights = np.ones(count)
    else:
        weights = on_exact_grid(weights, step)
    points = Points(raw, weights, call.metric.code, bounds)
    return Dataset(
        points,
        raw,
        auxiliaries,
        positions,
        rows.count,
        encoding,
        Pipeline(call.metric),
        weightless,
        rows.groups,
    )


def _sort_by_group(groups: Ints, positions: Ints | None) -> tuple[Ints, Ints]:
    """By rising code. Codes that lie far apart give way to their ranks."""
    codes = np.ascontiguousarray(groups) if positions is None else groups[positions]
    low, high = int(codes.min()), int(codes.max())
    if high - low < len(codes):
        order, bounds = order_by_group(codes - low, high - low + 1)
    else:
        coded = pa.Array.from_buffers(pa.int64(), len(codes), [None, pa.py_buffer(codes)]).dictionary_encode()
        ranks = as_numpy(coded.dictionary).argsort().argsort()
        order, bounds = order_by_group(ranks.take(as_numpy(coded.indices)), len(ranks))
    return order if positions is None else positions[order], bounds


def only(dataset: Dataset, keep: Flags) -> Dataset:
    """Those points, less any group that is left without weight."""
    points = dataset.points
    has_weight = np.add.reduceat(points.weights * keep, points.bounds[:-1]) > 0
    keep = keep & has_weight.repeat(np.diff(points.bounds))
    kept = np.flatnonzero(keep)
    bounds = np.unique(np.searchsorted(kept, points.bounds))
    return replace(
        dataset,
        points=Points(points.values[kept], points.weights[kept], points.metric, bounds),
        raw=dataset.raw[kept],
        auxiliaries={option: auxiliary[kept] for option, auxiliary in dataset.auxiliaries.items()},
        positions=dataset.source_rows(kept),
        pipeline=dataset.pipeline.of_groups(has_weight),
    )
