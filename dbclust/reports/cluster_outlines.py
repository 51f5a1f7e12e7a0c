"""The `cluster_outlines` table: a row for each cluster of each group. Noise has none."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust import runtime
from dbclust.algorithms.distances.sphere import to_degrees
from dbclust.algorithms.outlines.shapes import flat_outlines, globe_outlines
from dbclust.algorithms.primitives.points import NOISE, Floats
from dbclust.algorithms.primitives.sorting import value_order
from dbclust.algorithms.scores.members import means, membership, totals
from dbclust.execution.request import Request
from dbclust.features.coordinates import has_one_place, is_geographic, named_pair
from dbclust.features.rows import SourceRows
from dbclust.reports import fits
from dbclust.reports.fit_check import prepare_as_fitted
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

_ROWS_A_TASK = 1 << 13


def complete(request: Request) -> Request:
    """Unless the call or the fit names two coordinates, a source's one place on the Earth has them."""
    given, columns = request.call, request.schemas["source"].columns
    request = fits.complete(request)
    if request.call.function.prepares:  # An outline is in the source's units, whatever `auto_cluster` chose.
        request = replace(request, call=replace(request.call, function=given.function))
    fitted, place = request.call["columns"], named_pair(columns) or list(filter(is_geographic, columns))
    if given["columns"] or given["exclude"] or (fitted and len(fitted) <= 2):
        return request
    if not (place and has_one_place(columns)):
        return request
    unprepared = {"include": None, "exclude": None, "column_weights": None, "scale": "none"}
    names, metric = [column.name for column in place], given["metric"] or "haversine"
    return replace(request, call=request.call.with_options(**unprepared, columns=names, metric=metric))


def outline_clusters(request: Request, rows: SourceRows) -> dict[str, Any]:
    call, dataset = request.call, prepare_as_fitted(request, rows)
    if not dataset.group_count:
        return {"group_row": []}
    features, names, points = request.selection.features, dataset.encoding.feature_names(), dataset.points
    if len(names) != 2 or dataset.encoding.forms:
        raise ArgumentError(
            f"an outline needs two coordinates, but the features are {show(names[:12])}. "
            "Name the two, as in columns := ['x', 'y']."
        )
    labels = dataset.auxiliaries["output"]
    clusters = membership(labels, points.bounds, labels != NOISE)
    if not len(clusters.rows):
        return {"group_row": []}
    members, starts, raw = clusters.gather(points), clusters.starts, dataset.raw[clusters.rows]

    pair = named_pair(features)
    is_latitude_first = call.metric.on_globe or (pair and pair[0] == features[0])
    places = np.ascontiguousarray(raw[:, ::-1]) if is_latitude_first else raw
    places = places[value_order(places, starts)]  # a triangulation settles ties by position
    outline = globe_outlines if call.metric.on_globe else flat_outlines
    cuts = [*np.flatnonzero(np.diff(starts[:-1] // _ROWS_A_TASK, prepend=-1)), len(starts) - 1]

    def outline_some(task: int) -> tuple[Any, Floats]:
        own = starts[cuts[task] : cuts[task + 1] + 1]
        return outline(places[own[0] : own[-1]], own - own[0], call["shape"] == "concave")

    outlines, areas = map(
        np.concatenate, zip(*runtime.run_each(outline_some, range(len(cuts) - 1)), strict=True)
    )
    if call.metric.on_globe:
        centers = to_degrees(means(members.values, members.weights, starts, members.metric))
    else:
        centers = means(raw, members.weights, starts)
    return {
        "group_row": dataset.source_rows(clusters.rows[starts[:-1]]),
        "outline": outlines,
        "center": pa.MapArray.from_arrays(
            pa.array(range(0, centers.size + 1, 2), pa.int32()),
            pa.array(list(names) * len(centers)),
            pa.array(centers.ravel(), mask=np.isnan(centers.ravel())),
        ),
        "area": areas,
        "size": totals(members.weights, starts),
    }
