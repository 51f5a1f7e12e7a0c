"""The `cluster_summary` table: a row for each cluster of each group, and one for its noise."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.algorithms.distances.sphere import to_degrees
from dbclust.algorithms.primitives.points import NOISE, Flags, Floats, Ints
from dbclust.algorithms.primitives.segments import bounds_of
from dbclust.algorithms.scores.members import Membership, membership, owners, totals
from dbclust.algorithms.scores.profiles import overall_moments, profile_clusters, reach_of
from dbclust.execution.request import Request
from dbclust.features.checks import weight_step
from dbclust.features.dataset import Dataset, gather
from dbclust.features.encoding import Encoding, Form, encode
from dbclust.features.rows import SourceRows
from dbclust.reports.fit_check import by_preparation, prepare_as_fitted
from dbclust.reports.provenance import provenance

_MOST_DISTINCTIVE = 3
_LEAST_CONTRAST = 0.25
# A part of the answer has about so many entries in each kind of map.
_ENTRIES_A_PART = 1 << 14


def list_clusters(request: Request, rows: SourceRows) -> Iterator[dict[str, Any]]:
    for prepared in by_preparation(request, rows):
        yield from _clusters(*prepared)


def _clusters(request: Request, rows: SourceRows) -> Iterator[dict[str, Any]]:
    """Distances need whole rows, or filled ones. All else comes from the values that the labelled rows have."""
    call = request.call
    request = replace(request, call=call.with_options(missing=call["missing"] or "skip"))
    measured = prepare_as_fitted(request, rows)
    labelled = _labelled_rows(request, rows, measured)
    if not labelled.group_count:
        return
    points, labels = labelled.points, labelled.auxiliaries["output"]
    clustered = membership(labels, points.bounds, points.weights > 0)
    groups, group_sizes = owners(clustered.bounds), totals(points.weights, points.bounds)
    overall = [overall_moments(points, features) for features in _by_gaps(labelled)]
    places = _places_among(measured, labelled)
    maps = _Maps(measured.encoding)

    step = max(1, _ENTRIES_A_PART // measured.encoding.width)
    for first in range(0, len(groups), step):
        part = _some(clustered, first, first + step)
        members, own_groups = part.gather(points), groups[first : first + step]
        found, sizes = profile_clusters(members, own_groups, overall), totals(members.weights, part.starts)
        if places is None and measured.points.values is points.values:
            reach = reach_of(members)
        else:
            reach = reach_of(
                (part if places is None else _among(part, places[part.rows])).gather(measured.points)
            )
        first_members = part.rows[part.starts[:-1]]
        is_noise = labels[first_members] == NOISE
        yield {
            "group_row": labelled.source_rows(first_members),
            "size": sizes,
            "share": sizes / group_sizes[own_groups],
            "center": maps.of_all(
                _on_globe(reach.centers) if call.metric.on_globe else found.means, is_noise
            ),
            "radius": np.where(is_noise, np.nan, reach.radii),
            "mean_distance": np.where(is_noise, np.nan, reach.mean_distances),
            "low": maps.of_all(found.low),
            "high": maps.of_all(found.high),
            "distinctive": maps.of_leading(found.contrasts, is_noise),
            **provenance(call, measured, len(sizes)),
        }


def _labelled_rows(request: Request, rows: SourceRows, measured: Dataset) -> Dataset:
    """In the user's units, with their gaps."""
    if len(measured.raw) == rows.count and not request.call.imputes:
        return replace(measured, points=measured.points._replace(values=measured.raw))
    encoding = measured.encoding
    auxiliaries = {name: rows.auxiliaries[name] for name in ("output", "weight") if name in rows.auxiliaries}
    counts = np.logical_and.reduce([np.isfinite(values) for values in auxiliaries.values()])
    weights = auxiliaries["weight"][counts] if "weight" in auxiliaries else np.empty(0)
    step = weight_step(int(np.count_nonzero(weights)), weights.max(initial=0))
    values = encode(request.selection, rows, encoding)
    return gather(request.call, replace(rows, auxiliaries=auxiliaries), values, encoding, counts, step)


def _places_among(measured: Dataset, labelled: Dataset) -> Ints | None:
    """Each labelled row's place among the measured ones, or -1. None where they are the same rows."""
    if labelled.positions is measured.positions:
        return None
    places = np.full(measured.source_count, -1)
    places[measured.source_rows(np.arange(len(measured.raw)))] = np.arange(len(measured.raw))
    return places if labelled.positions is None else places[labelled.positions]


def _by_gaps(labelled: Dataset) -> list[Ints]:
    """The features of all columns without gaps, and then those of each other column."""
    encoding, is_known = labelled.encoding, np.isfinite(labelled.raw)
    gappy = [] if is_known.all() else [c for c, span in encoding.spans.items() if not is_known[:, span].all()]
    whole = [column for column in encoding.spans if column not in gappy]
    return [encoding.features_of(columns) for columns in (whole, *([column] for column in gappy)) if columns]


def _some(clustered: Membership, first: int, last: int) -> Membership:
    starts = clustered.starts[first : last + 1]
    return Membership(
        clustered.rows[starts[0] : starts[-1]], starts - starts[0], np.array([0, len(starts) - 1])
    )


def _among(part: Membership, places: Ints) -> Membership:
    """The same clusters among other points. `places` has each member's, or -1 if it is not there."""
    kept = np.flatnonzero(places >= 0)
    return part._replace(rows=places[kept], starts=np.searchsorted(kept, part.starts))


def _on_globe(centers: Floats) -> Floats:
    return to_degrees(centers) if centers.shape[1] == 3 else np.full((len(centers), 2), np.nan)


class _Maps:
    """Makes columns of maps from features' names. The digits of a folded column mean nothing, and are left out."""

    def __init__(self, encoding: Encoding) -> None:
        self._names = pa.array(encoding.feature_names())
        self._shown = encoding.features_of(
            [c for c in encoding.spans if encoding.forms.get(c) is not Form.FOLDED]
        )
        self._categories = [encoding.spans[c] for c, form in encoding.forms.items() if form is Form.ONE_HOT]

    def of_all(self, values: Floats, is_null: Flags | None = None) -> Any:
        features = np.broadcast_to(self._shown, (len(values), len(self._shown)))
        return self._maps(features, values[:, self._shown], np.ones(features.shape, np.bool_), is_null)

    def of_leading(self, contrasts: Floats, is_null: Flags) -> Any:
        """A text column has one say, since more of one value is less of the others. On a tie, more wins."""
        strengths = np.nan_to_num(np.abs(contrasts)) * np.where(contrasts > 0, 1 + 1e-9, 1)
        for span in self._categories:
            own = strengths[:, span]
            own *= np.arange(own.shape[1]) == own.argmax(axis=1, keepdims=True)
        leading = self._shown[
            np.argsort(-strengths[:, self._shown], axis=1, kind="stable")[:, :_MOST_DISTINCTIVE]
        ]
        is_telling = np.take_along_axis(strengths, leading, axis=1) >= _LEAST_CONTRAST
        return self._maps(leading, np.take_along_axis(contrasts, leading, axis=1), is_telling, is_null)

    def _maps(self, features: Ints, values: Floats, kept: Flags, is_null: Flags | None) -> Any:
        offsets = pa.array(bounds_of(kept.sum(axis=1)), pa.int32())
        items = pa.array(values[kept], mask=np.isnan(values[kept]))
        mask = None if is_null is None else pa.array(is_null)
        return pa.MapArray.from_arrays(offsets, self._names.take(features[kept]), items, mask=mask)
