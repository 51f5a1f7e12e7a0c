"""Refusing to measure labelled rows in another space than the one that their `cluster_distance` comes from."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import EUCLIDEAN
from dbclust.algorithms.primitives.points import NOISE, Floats, Ints, Points
from dbclust.algorithms.scores.members import distances_to, means, membership
from dbclust.execution.request import Request
from dbclust.features.choice import Selection
from dbclust.features.dataset import Dataset, prepare
from dbclust.features.rows import SourceRows
from dbclust.features.schema import NUMBERS
from dbclust.functions.calls import Call
from dbclust.functions.spelling import BEFORE_THE_CALL, spell_call
from dbclust.reports.fits import DISTANCE
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show

# The distances differ if their errors' root mean square is over this share of their own.
_TOLERANCE = 0.1
_MOST_CLUSTERS = 5
_MOST_ROWS = 2_000
_MOST_FITTED_FEATURES = 256
_SCALES = ("none", "standard", "minmax", "robust", "auto")


def by_preparation(request: Request, rows: SourceRows) -> Iterable[tuple[Request, SourceRows]]:
    """A method prepares all groups alike, but for `auto_cluster`."""
    if not request.call.function.prepares or not rows.count:
        return [(request, rows)]
    from dbclust.reports.auto_choices import as_chosen  # It imports every method.

    return as_chosen(request, rows)


def prepare_as_fitted(request: Request, rows: SourceRows) -> Dataset:
    """`prepare`, for a report on labels."""
    call, selection, auxiliaries = request.call, request.selection, dict(rows.auxiliaries)
    distances = auxiliaries.pop(DISTANCE.name, None)
    rows = replace(rows, auxiliaries=auxiliaries)
    if distances is None or not selection.features:
        return prepare(call, selection, rows)
    # Distances that agree settle any doubt about the default features.
    trusting = replace(call, function=replace(call.function, refuses_guesses=False))
    dataset = prepare(trusting, selection, rows)
    if (mismatch := _mismatch(dataset, distances)) <= _TOLERANCE:
        return dataset
    if np.isnan(mismatch):
        return prepare(call, selection, rows)
    opening = f"{show(call[DISTANCE.name])} shows that the rows were clustered with"
    otherwise = f"To measure otherwise on purpose, add {_spelt(_options(selection, call.scale))}."
    if not call["columns"]:
        selection, rows = _features_that_count(dataset, selection, rows, distances)
    if scale := _scale_that_fits(trusting, selection, rows, distances):
        found = _options(selection, scale)
        whole_call = spell_call(call.function, {**call.arguments, **found}, call.caller, {})
        raise DataError(f"{opening} {_spelt(found)}, so add those. {otherwise}{BEFORE_THE_CALL}{whole_call}")
    if call["columns"]:  # other columns than the fit's, and named on purpose
        return prepare(call, selection, rows)
    raise DataError(
        f"{opening} other options. Give the fit's own columns, scale, metric, partition_by, missing and "
        f"column_weights, or its model := 'name'. {otherwise}"
    )


def _options(selection: Selection, scale: str) -> dict[str, Any]:
    return {"columns": [column.name for column in selection.features], "scale": scale}


def _spelt(options: dict[str, Any]) -> str:
    return ", ".join(f"{name} := {show(value)}" for name, value in options.items())


def _some_clusters(dataset: Dataset, distances: Floats) -> Iterator[tuple[Ints, Floats]]:
    """The points of the largest group's first clusters, and their stored distances."""
    bounds = dataset.points.bounds
    group = np.diff(bounds).argmax()
    labels = dataset.auxiliaries["output"][bounds[group] : bounds[group + 1]]
    stored = distances[dataset.source_rows(np.arange(bounds[group], bounds[group + 1]))]
    is_known = np.isfinite(stored) & (dataset.points.weights[bounds[group] : bounds[group + 1]] > 0)
    firsts = membership(
        labels, np.array([0, len(labels)]), is_known & (labels < labels.min() + _MOST_CLUSTERS)
    )
    for start, stop in pairwise(firsts.starts):
        yield bounds[group] + firsts.rows[start:stop], stored[firsts.rows[start:stop]]


def _mismatch(dataset: Dataset, distances: Floats) -> float:
    """NaN where they are not distances to centres: a DBSCAN model gives noise, and 0 for every core row."""
    if not dataset.group_count or (dataset.auxiliaries["output"] == NOISE).any():
        return np.nan
    points = dataset.points
    clusters = list(_some_clusters(dataset, distances))
    # Too few rows cannot tell where their centre is, if others are filtered out or lie in other groups.
    telling = [(members, stored) for members, stored in clusters if len(members) > points.values.shape[1] + 1]
    found = runtime.run_each(
        partial(_errors, points), telling or (clusters if dataset.group_count == 1 else [])
    )
    errors, squares, zeros, count = np.reshape(found, (-1, 4)).sum(axis=0)
    with np.errstate(all="ignore"):
        return float(np.sqrt(errors / squares)) if squares > 0 and 2 * zeros < count else np.nan


def _errors(points: Points, cluster: tuple[Ints, Floats]) -> tuple[float, float, int, int]:
    """The least sum of squared errors that a centre gives; and the stored distances' squares, zeros and count."""
    members, stored = cluster
    own = Points.of(points.values.take(members, axis=0), points.weights.take(members), points.metric)
    with np.errstate(all="ignore"):
        least = min(np.square(distances_to(center, own) - stored).sum() for center in _centers(own, stored))
        return least, np.square(stored).sum(), int((stored == 0).sum()), len(stored)


def _centers(members: Points, stored: Floats) -> Iterator[Floats]:
    """Where the centre may be: at the mean, at a medoid or, if rows have come and gone, where the distances meet."""
    mean = means(members.values, members.weights, members.bounds, members.metric)
    yield mean
    yield members.values[[stored.argmin()]]
    count, width = members.values.shape
    if members.metric == EUCLIDEAN and width < min(count - 1, _MOST_FITTED_FEATURES):
        some = _spread_out(stored)
        offsets = members.values[some] - mean
        excess = np.square(offsets).sum(axis=1) - np.square(stored[some])
        if np.isfinite(excess).all():
            yield mean + np.linalg.lstsq(np.column_stack([2 * offsets, np.ones(len(some))]), excess)[0][:-1]


def _spread_out(stored: Floats) -> Ints:
    return np.argsort(stored)[:: 1 + len(stored) // _MOST_ROWS]


def _features_that_count(
    dataset: Dataset, selection: Selection, rows: SourceRows, distances: Floats
) -> tuple[Selection, SourceRows]:
    """Only the features whose squared differences from the means add up to the squared distances."""
    features = selection.features
    if len(features) > _MOST_FITTED_FEATURES or any(column.kind not in NUMBERS for column in features):
        return selection, rows
    terms, totals = [], []
    for members, stored in _some_clusters(dataset, distances):
        raw, some = dataset.raw[members], _spread_out(stored)
        terms.append(raw[some] - np.average(raw, axis=0, weights=dataset.points.weights[members]))
        totals.append(stored[some])
    squares, total = (
        np.square(v / np.abs(v).max(axis=0).clip(1e-300)) for v in map(np.concatenate, (terms, totals))
    )
    shares = np.linalg.lstsq(squares, total)[0] * squares.sum(axis=0) / total.sum()
    kept = np.flatnonzero(shares > min(0.005, shares.max() / 2))
    if not len(kept):
        return selection, rows
    fewer = replace(selection, features=tuple(features[place] for place in kept), by_default=False)
    return fewer, replace(rows, parts=[rows.parts[0].take(kept, axis=1)])


def _scale_that_fits(call: Call, selection: Selection, rows: SourceRows, distances: Floats) -> str | None:
    mismatches = {}
    for scale in _SCALES[: 1 if call.metric.on_globe else None]:
        scaled = call.with_options(**_options(selection, scale))
        with suppress(DataError):
            dataset = prepare(scaled, replace(selection, by_default=False), rows)
            mismatches[scale] = _mismatch(dataset, distances)
            if mismatches[scale] < 1e-6:
                break
    return min(
        (s for s in mismatches if mismatches[s] < _TOLERANCE / 5), key=mismatches.__getitem__, default=None
    )
