"""The `cluster_summary` table: a row for each cluster of each group, and one for its noise."""

from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.points import NOISE, Flags, Floats, Ints
from dbclust.algorithms.primitives.segments import bounds_of
from dbclust.algorithms.scores.members import membership
from dbclust.algorithms.scores.profiles import profile_clusters
from dbclust.execution.request import Request
from dbclust.features.dataset import prepare
from dbclust.features.rows import SourceRows
from dbclust.reports.provenance import provenance

_MOST_DISTINCTIVE = 3
_LEAST_CONTRAST = 0.25


def list_clusters(request: Request, rows: SourceRows) -> dict[str, Any]:
    dataset = prepare(request.call, request.selection, rows)
    if not dataset.group_count:
        return {"group_row": []}
    points, labels = dataset.points, dataset.auxiliaries["output"]
    clustered = membership(labels, points.bounds, points.weights > 0)
    found = profile_clusters(points, dataset.raw, clustered)
    first_members = clustered.rows[clustered.starts[:-1]]
    is_noise = labels[first_members] == NOISE

    names = pa.array(dataset.encoding.feature_names())
    features = np.broadcast_to(np.arange(len(names)), found.centers.shape)
    every = np.ones(features.shape, np.bool_)
    leading = np.argsort(-np.abs(found.contrasts), axis=1, kind="stable")[:, :_MOST_DISTINCTIVE]
    contrasts = np.take_along_axis(found.contrasts, leading, axis=1)
    return {
        "group_row": dataset.source_rows(first_members),
        "size": found.sizes,
        "share": found.shares,
        "center": _maps(names, features, found.centers, every, is_noise),
        "radius": np.where(is_noise, np.nan, found.radii),
        "mean_distance": np.where(is_noise, np.nan, found.mean_distances),
        "low": _maps(names, features, found.low, every),
        "high": _maps(names, features, found.high, every),
        "distinctive": _maps(names, leading, contrasts, np.abs(contrasts) >= _LEAST_CONTRAST, is_noise),
        **provenance(request.call, dataset, len(is_noise)),
    }


def _maps(names: Any, features: Ints, values: Floats, kept: Flags, is_null: Flags | None = None) -> Any:
    """For each row of the matrices, a map from the kept features' names to their values."""
    offsets = pa.array(bounds_of(kept.sum(axis=1)), pa.int32())
    mask = None if is_null is None else pa.array(is_null)
    return pa.MapArray.from_arrays(offsets, names.take(features[kept]), pa.array(values[kept]), mask=mask)
