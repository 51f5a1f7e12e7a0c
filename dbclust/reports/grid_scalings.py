"""What `grid_index` asks of Python: the refusals, and each group's scaling."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dbclust.algorithms.primitives.blocks import Group
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.execution.out_of_core import groups
from dbclust.execution.out_of_core import reading as overview
from dbclust.execution.out_of_core.report_stage import Columns, ReportStage
from dbclust.execution.request import Request
from dbclust.features.dataset import Dataset, prepare
from dbclust.features.rows import SourceRows
from dbclust.features.space import Space
from dbclust.runtime.passes import Passes

# Some groups' codes, which are their first rows; their offsets; their divisors.
_Scalings = tuple[Ints, Floats | None, Floats | None]


def fit_in_passes(
    request: Request, count: int, text_samples: Sequence[Sequence[str | None]]
) -> Passes[ReportStage | Columns]:
    reading = yield from overview.read_table(request, count, text_samples)
    if request.call.scale == "none":
        return scaling_columns([], [])
    layout = yield from groups.lay_out(reading, count)
    outcomes = yield from groups.for_each_group(reading, layout.large, _nothing_but_scaling)
    return ReportStage(reading, layout, outcomes, _of_batch, _combine).or_report()


def _nothing_but_scaling(group: Group) -> Passes[None]:
    yield from ()


def _of_batch(dataset: Dataset) -> _Scalings:
    return dataset.group_codes(), dataset.space.offset, dataset.space.divisor


def _combine(
    reading: overview.Reading, batches: list[_Scalings], large: Mapping[int, groups.Outcome]
) -> Columns:
    fitted = [outcome.group for outcome in large.values() if outcome.group]
    codes, spaces = [group.code for group in fitted], [group.space for group in fitted]
    for own_codes, offset, divisor in batches:
        codes += own_codes.tolist()
        spaces.append(Space(reading.call.metric, offset, divisor))
    return scaling_columns(codes, spaces)


def fit_scalings(request: Request, rows: SourceRows) -> Mapping[str, Any]:
    dataset = prepare(request.call, request.selection, rows)
    return scaling_columns(dataset.group_rows().tolist(), [dataset.space])


def scaling_columns(group_rows: Sequence[int], spaces: Sequence[Space]) -> dict[str, Any]:
    """A row for each group that is scaled."""
    scalings = [
        {"origin": origin, "unit": unit}
        for space in spaces
        if space.offset is not None and space.divisor is not None
        for origin, unit in zip(space.offset.tolist(), space.divisor.tolist(), strict=True)
    ]
    return {"group_row": np.array(group_rows[: len(scalings)], np.int64), "grid_scaling": scalings}
