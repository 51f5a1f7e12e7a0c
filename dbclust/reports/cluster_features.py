"""What `cluster_features` learns from the rows."""

from typing import Any

import numpy as np

from dbclust.algorithms.primitives.columns import column_ranges, variance_shares
from dbclust.algorithms.primitives.scaling import fit_scaling
from dbclust.execution.request import Request
from dbclust.features.dataset import gather, usable_rows
from dbclust.features.doubts import find_doubts
from dbclust.features.encoding import encode
from dbclust.features.rows import SourceRows
from dbclust.features.space import Space


def describe_features(request: Request, rows: SourceRows) -> dict[str, Any]:
    """One row for each source column, NULL where the rows add nothing to what its name and type say."""
    call, selection = request.call, request.selection
    values, encoding = encode(selection, rows)
    found = column_ranges(values)
    doubts = {
        d.column: d.message for d in find_doubts(call, selection, rows.text_samples, values, encoding, found)
    }

    shares = np.zeros(values.shape[1])
    if selection.features:
        points = gather(
            call, rows, values, encoding, usable_rows(call, selection, rows, values, found)
        ).points
        scaled = points.values
        if call.scale != "none" and len(scaled):
            scaled = Space(call.metric, *fit_scaling(points, call.scale)).scaled(scaled, points.bounds)
        shares = variance_shares(scaled, column_ranges(scaled))

    columns = request.schemas["source"].columns
    spans = [encoding.spans.get(column) for column in columns]
    return {
        "reason": [doubts.get(column) for column in columns],
        "missing_rows": [
            span and rows.count - np.isfinite(values[:, span]).all(axis=1).sum() for span in spans
        ],
        "variance_share": [span and shares[span].sum() for span in spans],
    }
