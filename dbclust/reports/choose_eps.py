"""The `choose_eps` table: each group's k-distance curve."""

from typing import Any

import numpy as np

from dbclust.algorithms.dbscan.k_distances import Curve, k_distance_curve
from dbclust.algorithms.primitives.points import Floats
from dbclust.algorithms.primitives.segments import per_row, places_in_group
from dbclust.execution.request import Request
from dbclust.features.dataset import prepare
from dbclust.features.rows import SourceRows


def list_distances(request: Request, rows: SourceRows) -> dict[str, Any]:
    dataset = prepare(request.call, request.selection, rows)
    if not dataset.group_count:
        return {"group_row": []}
    curve = k_distance_curve(dataset.points, request.call["min_pts"])
    suggested = np.zeros(len(curve.distances), np.bool_)
    suggested[curve.knees[curve.knees >= 0]] = True
    is_reached = np.isfinite(curve.distances)
    return {
        "group_row": per_row(dataset.group_rows(), curve.bounds),
        "rank": places_in_group(curve.bounds) + 1,
        "distance": np.where(is_reached, curve.distances, np.nan),
        "suggested": suggested,
        "core_share": np.where(is_reached, _core_shares(curve), np.nan),
        "sampled": per_row(curve.sampled, curve.bounds),
    }


def _core_shares(curve: Curve) -> Floats:
    """The share of the group's weight that lies at each distance or under it."""
    is_last = np.append(curve.distances[1:] != curve.distances[:-1], True)
    is_last[curve.bounds[1:] - 1] = True
    ends = np.flatnonzero(is_last) + 1
    reached = np.append(0, np.cumsum(curve.weights))
    before, after = (per_row(reached[edge], curve.bounds) for edge in (curve.bounds[:-1], curve.bounds[1:]))
    shares: Floats = (reached[ends].repeat(np.diff(ends, prepend=0)) - before) / (after - before)
    return shares
