"""The `choose_k` table: for each group, a row for each k."""

from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.points import Floats, Points
from dbclust.algorithms.scores.best_k import separation, sharpness
from dbclust.algorithms.scores.internal import Scores, score
from dbclust.algorithms.scores.members import copy_weights, totals
from dbclust.execution.request import Request
from dbclust.features.dataset import Dataset
from dbclust.features.rows import SourceRows
from dbclust.reports.cluster_scores import prepare_for_scores, score_columns
from dbclust.reports.k_sweeps import is_sequence, labels_for_each
from dbclust.reports.provenance import provenance


def list_trials(request: Request, rows: SourceRows) -> dict[str, Any]:
    call = request.call
    dataset = prepare_for_scores(request, rows)
    if not dataset.group_count:
        return {"group_row": []}
    ks = range(call["k_min"], call["k_max"] + 1)
    if is_sequence(request):
        scores, merits = _try_sequence(request, rows, dataset, ks)
    else:
        scores = _try_each(request, rows, dataset, ks)
        merits = separation(scores, _row_counts(dataset.points), dataset.points.values.shape[1])
    columns = score_columns(Scores._make(column.ravel() for column in scores))
    return {
        "group_row": dataset.group_rows().repeat(len(ks)),
        "k": np.tile(ks, dataset.group_count),
        "suggested": (np.arange(len(ks)) == merits.argmax(axis=1)[:, None]).ravel(),
        **columns,
        **provenance(call, dataset, dataset.group_count * len(ks)),
    }


def _try_each(request: Request, rows: SourceRows, dataset: Dataset, ks: range) -> Scores:
    """Each score as (groups, ks)."""
    call, found = request.call, []
    with runtime.stage("trying each k", len(ks)) as advance:
        for labels in labels_for_each(request, rows, dataset, ks):
            found.append(
                score(dataset.points, labels.astype(float), call["sample_size"], call["seed"], len(ks))
            )
            advance(1)
    return Scores._make(map(np.column_stack, zip(*found, strict=True)))


def _try_sequence(request: Request, rows: SourceRows, dataset: Dataset, ks: range) -> tuple[Scores, Floats]:
    """Runs far apart in a sequence may be alike, which the silhouette would hold against them. The error
    decides instead, and it is needed one step beyond each end of the range."""
    wider, points = range(max(1, ks.start - 1), ks.stop + 1), dataset.points
    scores, asked = _try_each(request, rows, dataset, wider), slice(ks.start - wider.start, -1)
    merits = sharpness(scores.sse, _row_counts(points), points.values.shape[1])
    return Scores._make(column[:, asked] for column in scores), merits[:, asked]


def _row_counts(points: Points) -> Floats:
    return totals(points.weights, points.bounds) / copy_weights(points)
