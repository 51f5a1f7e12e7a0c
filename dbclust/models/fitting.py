"""Fitting a model through its method's protocol: in memory, or large groups by passes and small ones in batches."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dbclust.algorithms.primitives.blocks import Group
from dbclust.algorithms.primitives.model_protocol import FittedModel
from dbclust.choosing.best_k import by_suggested_k, with_sampled_k
from dbclust.execution.out_of_core import groups
from dbclust.execution.out_of_core.reading import TableReader, read_table
from dbclust.execution.out_of_core.report_stage import Columns, ReportStage
from dbclust.execution.out_of_core.sizes import too_large
from dbclust.execution.request import Request
from dbclust.features.choice import Selection
from dbclust.features.dataset import Dataset, FeatureSpace, prepare
from dbclust.features.rows import SourceRows
from dbclust.functions.calls import Call
from dbclust.functions.stored.cluster_model import METHODS
from dbclust.models import auto_fits, method_fits
from dbclust.models.loading import protocol_of
from dbclust.models.placing import Placer
from dbclust.models.refit import noting_replaced
from dbclust.models.renumbering import with_kept_numbers
from dbclust.models.rows import joined, model_rows, weightless_rows
from dbclust.runtime.passes import Passes, over_one


def method_call(call: Call) -> Call:
    """The call of the method that a `cluster_model` names."""
    method = METHODS.chosen(call.options)
    defaults = {option.name: option.default for option in method.all_options}
    given = {name: value for name, value in METHODS.arguments(call.options).items() if value is not None}
    of_a_refit = {name: call.options[name] for name in ("refit", "known_ks") if name in call.options}
    return replace(call, function=method, options=defaults | given | of_a_refit)


def fit_model(request: Request, rows: SourceRows) -> Columns:
    call, dataset = method_call(request.call), prepare(request.call, request.selection, rows)
    return noting_replaced(call, joined(_fit_groups(call, request.selection, dataset)))


def _fit_groups(call: Call, selection: Selection, dataset: Dataset) -> list[Any]:
    """The `model_rows` of whole groups."""
    parts = []
    if call.function.prepares:
        for group, code in enumerate(dataset.group_codes()[:, None]):
            parts.append(
                auto_fits.fit_in_memory(call, selection, dataset.encoding, dataset.points.group(group), code)
            )
    elif dataset.group_count:
        for own, part in by_suggested_k(call, dataset) if call.leaves_k_to_choose else [(call, dataset)]:
            fitted = method_fits.fit_in_memory(own, part)
            parts.append(over_one(part.as_block(), _finished(own, selection, part.space, fitted)))
    if len(dataset.weightless):
        codes = (
            np.zeros(1, np.int64) if dataset.groups is None else np.unique(dataset.groups[dataset.weightless])
        )
        parts.append(weightless_rows(call, selection, dataset.encoding, codes))
    return parts


def fit_model_in_passes(
    request: Request, count: int, text_samples: Sequence[Sequence[str | None]]
) -> Passes[ReportStage | Columns]:
    call, selection = method_call(request.call), request.selection
    reader = yield from read_table(request, count, text_samples)
    layout = yield from groups.lay_out(reader, count)
    if layout.large and not (call.function.prepares or protocol_of(call.function.name).fit_in_passes):
        raise too_large(request.call, max(layout.large.values()), reader.encoding.width)
    fits = yield from groups.for_each_group(reader, layout.large, partial(_fit_large_group, call, selection))
    return ReportStage(reader, layout, fits, partial(_fit_groups, call, selection), _combine).or_report()


def _fit_large_group(call: Call, selection: Selection, group: Group, space: FeatureSpace) -> Passes[Any]:
    if call.function.prepares:
        return (yield from auto_fits.fit_in_passes(call, selection, group, space))
    if call.leaves_k_to_choose:
        call = yield from with_sampled_k(call, group, space)
    fitted = yield from method_fits.fit_in_passes(call, group, space)
    return (yield from _finished(call, selection, space, fitted))


def _finished(call: Call, selection: Selection, space: FeatureSpace, fitted: FittedModel) -> Passes[Any]:
    """The `model_rows` of a fit. A refit may need a pass over its `Block`s."""
    if (starts := call.options.get("refit")) is not None:
        fitted = yield from with_kept_numbers(starts, space.encoding, space.codes, Placer.of(call, fitted))
    return model_rows(call, selection, space, fitted)


def _combine(reader: TableReader, batches: list[Any], large: Mapping[int, groups.GroupFit]) -> Columns:
    call, parts = method_call(reader.call), [part for batch in batches for part in batch]
    for code, fit in large.items():
        if fit.is_weightless:
            parts.append(weightless_rows(call, reader.selection, reader.encoding, np.array([code])))
        elif fit.pipeline is not None:
            parts.append(fit.result)
    return noting_replaced(call, joined(parts))
