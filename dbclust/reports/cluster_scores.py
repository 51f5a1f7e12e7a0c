"""The `cluster_scores` table: a row for each group."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.columns import column_ranges
from dbclust.algorithms.primitives.points import NOISE
from dbclust.algorithms.scores.agreement import agreement
from dbclust.algorithms.scores.internal import Scores, score
from dbclust.execution.request import Request
from dbclust.features.checks import check_ranges
from dbclust.features.dataset import Dataset
from dbclust.features.rows import SourceRows
from dbclust.reports.fit_check import by_preparation, prepare_as_fitted
from dbclust.reports.provenance import provenance


def list_scores(request: Request, rows: SourceRows) -> dict[str, Any]:
    parts = [part for own in by_preparation(request, rows) if (part := _scores(*own))] or [{"group_row": []}]
    return {
        name: (pa.concat_arrays if isinstance(first, pa.Array) else np.concatenate)([p[name] for p in parts])
        for name, first in parts[0].items()
    }


def _scores(request: Request, rows: SourceRows) -> dict[str, Any]:
    # A row of unknown class still counts in the scores that need none.
    call, auxiliaries = request.call, dict(rows.auxiliaries)
    truth = auxiliaries.pop("truth", None)
    dataset = prepare_for_scores(request, replace(rows, auxiliaries=auxiliaries))
    if not dataset.group_count:
        return {}
    points, labels = dataset.points, dataset.auxiliaries["output"]
    columns = score_columns(score(points, labels, call["sample_size"], call["seed"]))
    if truth is not None:
        truth = truth[dataset.source_rows(np.arange(len(labels)))]
        is_known = np.isfinite(truth)
        has_noise = bool((labels == NOISE).any())
        clustered = agreement(points, labels, truth, is_known & (labels != NOISE))
        columns["ari"], columns["nmi"] = clustered
        with_noise = agreement(points, labels, truth, is_known) if has_noise else clustered
        columns["ari_with_noise"], columns["nmi_with_noise"] = with_noise
    return {"group_row": dataset.group_rows(), **columns, **provenance(call, dataset, dataset.group_count)}


def prepare_for_scores(request: Request, rows: SourceRows) -> Dataset:
    """The scores built on means square distances whatever the metric, so they have euclidean's range."""
    call, dataset = request.call, prepare_as_fitted(request, rows)
    if not call.metric.is_squared and not dataset.pipeline.steps and dataset.group_count:
        euclidean = call.with_options(metric="euclidean")
        check_ranges(euclidean, dataset.encoding, *column_ranges(dataset.raw)[1:])
    return dataset


def score_columns(scores: Scores) -> dict[str, Any]:
    return scores._asdict() | {"sampled": ~np.isnan(scores.sample_size)}
