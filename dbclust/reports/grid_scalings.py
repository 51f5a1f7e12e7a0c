"""What `grid_index` asks of Python: the refusals, and each group's scaling."""

from collections.abc import Mapping, Sequence

import numpy as np

from dbclust.algorithms.primitives.blocks import Group
from dbclust.execution.out_of_core import groups
from dbclust.execution.out_of_core.reading import TableReader, read_table
from dbclust.execution.out_of_core.report_stage import Columns, ReportStage
from dbclust.execution.request import Request
from dbclust.features.dataset import Dataset, FeatureSpace, prepare
from dbclust.features.rows import SourceRows
from dbclust.features.transforms.steps import Scale
from dbclust.runtime.passes import Passes


def fit_in_passes(
    request: Request, count: int, text_samples: Sequence[Sequence[str | None]]
) -> Passes[ReportStage | Columns]:
    reader = yield from read_table(request, count, text_samples)
    if request.call.scale == "none":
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
    """A row for each group that is scaled. A group's code is its first row."""
    codes, scalings = [], []
    for _, pipeline, own_codes in spaces:
        if (scale := pipeline.step(Scale)) is not None:
            codes += own_codes.tolist()
            scalings += [
                {"origin": origin, "unit": unit}
                for origin, unit in zip(scale.offsets.tolist(), scale.divisors.tolist(), strict=True)
            ]
    return {"group_row": np.array(codes, np.int64), "grid_scaling": scalings}
