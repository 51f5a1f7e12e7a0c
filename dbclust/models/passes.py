"""Fitting a model on a table over the memory budget: large groups by passes, and small ones in batches."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from dbclust.algorithms.bisecting import method as bisecting
from dbclust.algorithms.centers import nearest, passes
from dbclust.algorithms.kmedoids import method as kmedoids
from dbclust.algorithms.primitives.blocks import Block, Group
from dbclust.algorithms.primitives.points import NOISE, Clustering, Ints
from dbclust.algorithms.primitives.segments import Centers
from dbclust.execution import in_memory
from dbclust.execution.out_of_core import driver, groups
from dbclust.execution.out_of_core import reading as overview
from dbclust.execution.out_of_core.report_stage import Columns, ReportStage
from dbclust.execution.out_of_core.sizes import too_large
from dbclust.execution.request import Request
from dbclust.features.choice import Selection
from dbclust.functions.calls import Call
from dbclust.models import refit
from dbclust.models.center_fits import CenterFit, describe
from dbclust.models.fitting import fit_groups, method_call
from dbclust.models.rows import joined, model_rows, weightless_rows
from dbclust.models.starts import Starts
from dbclust.runtime.passes import Passes


def fit_model(
    request: Request, count: int, text_samples: Sequence[Sequence[str | None]]
) -> Passes[ReportStage | Columns]:
    call = method_call(request.call)
    reading = yield from overview.read_table(request, count, text_samples)
    layout = yield from groups.lay_out(reading, count)
    if layout.large and call.function.name == "dbscan":
        raise too_large(request.call, max(layout.large.values()), sum(reading.widths))
    outcomes = yield from groups.for_each_group(
        reading, layout.large, partial(_fit_group, call, request.selection)
    )
    fit_batch = partial(fit_groups, request.call, request.selection)
    return ReportStage(reading, layout, outcomes, fit_batch, _combine).or_report()


def _combine(reading: overview.Reading, batches: list[Any], large: Mapping[int, groups.Outcome]) -> Columns:
    call, parts = method_call(reading.call), [part for batch in batches for part in batch]
    for code, outcome in large.items():
        if outcome.is_weightless:
            parts.append(weightless_rows(call, reading.selection, reading.encoding, np.array([code])))
        elif outcome.group is not None:
            parts.append(outcome.result)
    return joined(parts)


def _fit_group(call: Call, selection: Selection, group: Group) -> Passes[Any]:
    options, method = in_memory.own_options(call, group.encoding, group.space, 1), call.function.name
    children: Ints | None = None
    numbers, members = None, None
    if method == "bisecting_kmeans":
        nodes, children = tree = yield from passes.fit_bisecting(group, **options)
        label: Callable[[Block], Clustering] = passes.on_points(bisecting.label_rows, tree)
    else:
        if isinstance(options.get("init"), Starts):
            nodes, numbers = yield from refit.fit_in_passes(group, **options)
        else:
            nodes = yield from getattr(passes, f"fit_{method}")(group, **options)
        label = passes.on_points(nearest.label_rows, nodes)

    census = yield from driver.take_census(label)
    if method == "kmedoids":
        members = (yield from driver.take_census(partial(_medoids_alone, nodes))).members
    fit = CenterFit(nodes, children, census.numbers() if numbers is None else numbers, census.sizes, members)
    return model_rows(call, selection, group.encoding, *describe(fit, group.space), np.array([group.code]))


def _medoids_alone(medoids: Centers, block: Block) -> Clustering:
    found = kmedoids.label_rows(block.points, medoids)
    return Clustering(np.where(found.columns["role"] == kmedoids.MEDOID, found.labels, np.int32(NOISE)))
