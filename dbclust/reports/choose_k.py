"""The `choose_k` table: for each group, a row for each k."""

from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.sampling import random_keys
from dbclust.algorithms.primitives.points import Flags, Ints, Points
from dbclust.algorithms.primitives.segments import per_row, sizes_of
from dbclust.algorithms.scores.best_k import CLEAR_SHARPNESS
from dbclust.algorithms.scores.gaps import neighbor_graph
from dbclust.algorithms.scores.internal import Scores
from dbclust.choosing.best_k import KSweep, sweep
from dbclust.choosing.k_sweeps import is_sequence
from dbclust.choosing.preparations import rounded_features
from dbclust.execution.request import Request
from dbclust.features.dataset import Dataset, prepare
from dbclust.features.rows import SourceRows
from dbclust.functions.calls import Call, check_call
from dbclust.functions.reports.choose_k import METHODS, ks_to_try, method_arguments
from dbclust.reports.cluster_scores import prepare_for_scores, score_columns
from dbclust.reports.provenance import provenance

_GRAPH_ROWS = 5_000


def list_trials(request: Request, rows: SourceRows) -> dict[str, Any]:
    call = request.call
    dataset = prepare_for_scores(request, rows)
    if not dataset.group_count:
        return {"group_row": []}
    ks, method = ks_to_try(call.options), METHODS[call["method"]]
    own = check_call(method, method_arguments(call.options, ks[-1]))
    # The scores need categories and gaps as plain numbers, and such a method does not.
    fitted = (
        prepare(own, request.selection, rows) if method.takes_categories or method.takes_gaps else dataset
    )
    watched = _rows_for_graphs(dataset.points, call["seed"])
    found = sweep(own, fitted, dataset.points, ks, call["sample_size"], call["seed"], watched)
    if is_sequence(own, dataset):
        is_clear = found.merits.max(axis=1) >= CLEAR_SHARPNESS
    else:
        is_clear = _follow_gaps(call, dataset, watched, found)
    return {
        "group_row": dataset.group_rows().repeat(len(ks)),
        "k": np.tile(ks, dataset.group_count),
        "suggested": (np.arange(len(ks)) == found.best[:, None]).ravel(),
        "smallest_share": found.smallest_shares.ravel(),
        "clear": is_clear.repeat(len(ks)),
        **score_columns(Scores._make(column.ravel() for column in found.scores)),
        **provenance(call, dataset, dataset.group_count * len(ks)),
    }


def _rows_for_graphs(points: Points, seed: int) -> Ints:
    """Those with weight; of a large group, a share of them drawn by value."""
    shares = per_row(_GRAPH_ROWS / sizes_of(points.bounds), points.bounds)
    keys = np.where(points.weights > 0, random_keys(points, seed), np.inf)
    least = per_row(np.minimum.reduceat(keys, points.bounds[:-1]), points.bounds)
    return np.flatnonzero((keys <= shares + least) & (points.weights > 0))


def _follow_gaps(call: Call, dataset: Dataset, watched: Ints, found: KSweep) -> Flags:
    """For each group, whether the suggested clusters are set apart by gaps."""
    (values, weights, metric, _), best = dataset.points, found.best
    bounds, rounded = (
        np.searchsorted(watched, dataset.points.bounds),
        rounded_features(call, dataset.encoding),
    )

    def is_clear(group: int) -> bool:
        own = slice(*bounds[group : group + 2])
        points = Points.of(values[watched[own]], weights[watched[own]], metric)
        cuts = neighbor_graph(points, rounded, call["seed"]).cuts(found.labels[best[group], own])
        return bool(found.merits[group, best[group]] > 0) and cuts.are_clear()

    return np.array(runtime.run_each(is_clear, range(dataset.group_count)))
