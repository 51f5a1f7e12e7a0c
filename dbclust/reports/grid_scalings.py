"""What `grid_index` asks of Python: the refusals, and each group's fitted transforms."""

from collections.abc import Mapping, Sequence

import numpy as np

from dbclust.algorithms.primitives.blocks import Group
from dbclust.execution.out_of_core import groups
from dbclust.execution.out_of_core.reading import TableReader, read_table
from dbclust.execution.out_of_core.report_stage import Columns, ReportStage
from dbclust.execution.request import Request
from dbclust.features.dataset import Dataset, FeatureSpace, prepare
from dbclust.features.rows import SourceRows
from dbclust.features.transforms.steps import Impute, Scale, TameTails, Weigh
from dbclust.runtime.passes import Passes

# What the index calls each transform's first arrays.
_FIELDS: dict[type, tuple[str, ...]] = {
    Impute: ("median",),
    TameTails: ("curve",),
    Scale: ("origin", "unit"),
    Weigh: ("factor",),
}


def fit_in_passes(
    request: Request, count: int, text_samples: Sequence[Sequence[str | None]]
) -> Passes[ReportStage | Columns]:
    reader = yield from read_table(request, count, text_samples)
    if request.call.scale == "none" and not (request.call.imputes or request.call["column_weights"]):
        return _scaling_columns([])
    layout = yield from groups.lay_out(reader, count)
    outcomes = yield from groups.for_each_group(reader, layout.large, _space_alone)
    return ReportStage(reader, layout, outcomes, _of_batch, _combine).or_report()


def _space_alone(group: Group, space: FeatureSpace) -> Passes[FeatureSpace]:
    yield from ()
    return space


def _of_batch(dataset: Dataset) -> FeatureSpace:
    return dataset.space


def _combine(
    reader: TableReader, batches: list[FeatureSpace], large: Mapping[int, groups.GroupFit]
) -> Columns:
    return _scaling_columns([*(fit.result for fit in large.values() if fit.pipeline), *batches])


def fit_scalings(request: Request, rows: SourceRows) -> Columns:
    return _scaling_columns([prepare(request.call, request.selection, rows).space])


def _scaling_columns(spaces: Sequence[FeatureSpace]) -> Columns:
    """A row for each group that has transforms. A group's code is its first row."""
    codes, scalings = [], []
    for encoding, pipeline, own_codes in spaces:
        if not pipeline.steps:
            continue
        widths = [span.stop - span.start for span in encoding.spans.values()]
        fields = {
            field: array.tolist()
            for step in pipeline.steps
            for field, array in zip(_FIELDS[type(step)], step, strict=False)
        }
        codes += own_codes.tolist()
        scalings += [
            dict(zip(fields, own, strict=True), width=widths) for own in zip(*fields.values(), strict=True)
        ]
    return {"group_row": np.array(codes, np.int64), "grid_scaling": scalings}
