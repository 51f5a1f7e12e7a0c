"""The `choose_method` table: for each group, a row for each candidate that `auto_cluster` weighs."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from dbclust import runtime
from dbclust.algorithms.primitives.blocks import Group
from dbclust.choosing.auto_cluster import runs_on_all_rows
from dbclust.choosing.preparations import RawTable
from dbclust.choosing.samples import TrialSample, sample_in_passes, sample_of
from dbclust.choosing.trials import Trial, sample_size, weigh
from dbclust.execution.out_of_core import groups
from dbclust.execution.out_of_core.reading import TableReader, read_table
from dbclust.execution.out_of_core.report_stage import Columns, ReportStage
from dbclust.execution.request import Request
from dbclust.features.dataset import Dataset, FeatureSpace, prepare
from dbclust.features.rows import SourceRows
from dbclust.functions.calls import Call
from dbclust.functions.methods.auto_cluster import FUNCTION as AUTO_CLUSTER
from dbclust.functions.spelling import spell_call
from dbclust.runtime.passes import Passes


class _Row(NamedTuple):
    group_row: int
    method: str
    k: int
    score: float
    suggested: bool
    clear: bool
    reason: str
    call: str


def list_candidates(request: Request, rows: SourceRows) -> Columns:
    return _columns(_of_groups(request.call, prepare(request.call, request.selection, rows)))


def in_passes(
    request: Request, count: int, text_samples: Sequence[Sequence[str | None]]
) -> Passes[ReportStage | Columns]:
    reader = yield from read_table(request, count, text_samples)
    layout = yield from groups.lay_out(reader, count)
    fits = yield from groups.for_each_group(reader, layout.large, partial(_of_large_group, request.call))
    return ReportStage(reader, layout, fits, partial(_of_groups, request.call), _combine).or_report()


def _of_groups(call: Call, dataset: Dataset) -> list[_Row]:
    """A group's code is its first row."""
    table, codes = RawTable(call, dataset.encoding), dataset.group_codes().tolist()

    def of_group(group: int) -> list[_Row]:
        return _rows(
            table, sample_of(dataset.points.group(group), sample_size(table), call["seed"]), codes[group]
        )

    return [row for rows in runtime.run_each(of_group, range(len(codes))) for row in rows]


def _of_large_group(call: Call, group: Group, space: FeatureSpace) -> Passes[list[_Row]]:
    table = RawTable(call, space.encoding)
    sample = yield from sample_in_passes(group, sample_size(table), call["seed"])
    return _rows(table, sample, int(space.codes[0]))


def _combine(reader: TableReader, batches: list[Any], large: Mapping[int, groups.GroupFit]) -> Columns:
    return _columns(
        [row for rows in (*batches, *(fit.result or () for fit in large.values())) for row in rows]
    )


def _columns(rows: list[_Row]) -> Columns:
    return {name: [row[place] for row in rows] for place, name in enumerate(_Row._fields)}


def _rows(table: RawTable, sample: TrialSample, group_row: int) -> list[_Row]:
    return [
        _Row(
            group_row,
            trial.candidate.method.name,
            trial.count,
            trial.score,
            rank == 0,
            trial.cuts.are_clear(),
            _reason(trial, sample),
            _call(table, trial, sample),
        )
        for rank, trial in enumerate(weigh(table, sample))
    ]


def _reason(trial: Trial, sample: TrialSample) -> str:
    if trial.count == 1:
        return "one cluster, which stands unless gaps bear out a split"
    ratio, smallest = math.exp(trial.cuts.mean_depth()), trial.cuts.sizes.min() / trial.cuts.sizes.sum()
    borders = f"borders cut {ratio:.1f} times fewer links than the clusters' middles do"
    if not trial.cuts.are_clear():
        borders = "weak evidence, since the borders run through no clear gaps"
    drawn = "" if sample.is_whole else f"; judged on {len(sample.points.values) - 1:,} sampled rows"
    return f"{trial.candidate.finds}: {borders}; the smallest has {smallest:.1%} of the rows{drawn}"


def _call(table: RawTable, trial: Trial, sample: TrialSample) -> str:
    """In SQL, whoever asks. Rows that came as an object are called `data`."""
    caller = table.call.caller._replace(language="sql", in_place=False)
    if caller.source is None:
        caller = caller._replace(source="data", relation="data")
    if runs_on_all_rows(trial, sample):
        call, formats = trial.run().call, table.decisions.number_formats
        casts = {column.name: own.cast(column.name) for column, own in formats.items()}
        return spell_call(call.function, call.arguments, caller, casts)
    settled = {"k": trial.k, "method": trial.candidate.method.name, "scale": trial.preparation.scale}
    return spell_call(AUTO_CLUSTER, {**table.call.arguments, **settled}, caller, {})
