"""What `cluster_features` learns from the rows."""

from typing import Any

import numpy as np

from dbclust.algorithms.primitives import tails
from dbclust.algorithms.primitives.columns import column_ranges, variance_shares
from dbclust.execution.request import Request
from dbclust.features.checks import Matrix, check_weights, weight_step
from dbclust.features.dataset import gather
from dbclust.features.diagnostics.diagnosis import diagnose
from dbclust.features.encoding import Encoding, Form, fit_encoding
from dbclust.features.rows import SourceRows
from dbclust.features.schema import SourceColumn
from dbclust.features.transforms.fitting import feature_weights, fit_pipeline
from dbclust.features.transforms.pipeline import Pipeline
from dbclust.features.transforms.steps import Impute, Scale, TameTails
from dbclust.functions.calls import Call
from dbclust.runtime.passes import over_one

_SCALED_BY = {
    "standard": "standardised",
    "auto": "standardised",
    "minmax": "scaled to its range",
    "robust": "scaled by its quartiles",
}


def describe_features(request: Request, rows: SourceRows) -> dict[str, Any]:
    """One row for each source column, NULL where the rows add nothing to what its name and type say."""
    call, selection = request.call, request.selection
    encoding = over_one(rows, fit_encoding(call, selection, rows.count))
    matrix = Matrix.of(call, selection, rows, encoding)
    findings = over_one(matrix, diagnose(call, selection, rows.count, rows.text_samples, encoding.spans))
    reasons = {column: finding.message for finding in reversed(findings) for column in finding.columns}

    shares, pipeline = np.zeros(encoding.width), Pipeline(call.metric)
    if selection.features:
        weights = rows.auxiliaries.get("weight", np.empty(0))
        check_weights(selection, weights)
        step = weight_step(rows.count, weights.max(initial=0, where=np.isfinite(weights)))
        dataset = gather(call, rows, matrix.values, encoding, matrix.usable, step)
        if dataset.group_count:
            points = dataset.points
            pipeline = over_one(points, fit_pipeline(call, encoding, dataset.group_count, in_one_block=True))
            scaled = pipeline.scaled(points.values, pipeline.groups_of(points.bounds))
            shares = variance_shares(scaled, column_ranges(scaled))

    texts = {part[0]: values for part, values in zip(selection.parts, rows.parts, strict=True)}
    gaps = {
        column: texts[column].null_count
        if column in encoding.forms
        else rows.count - np.isfinite(matrix.values[:, span]).all(axis=1).sum()
        for column, span in encoding.spans.items()
    }
    columns = request.schemas["source"].columns
    return {
        "reason": [reasons.get(column) for column in columns],
        "missing_rows": [gaps.get(column) for column in columns],
        "variance_share": [shares[encoding.spans[c]].sum() if c in gaps else None for c in columns],
        "preparation": [
            _preparation(call, encoding, pipeline, c, gaps[c]) if c in gaps else None for c in columns
        ],
    }


def _preparation(call: Call, encoding: Encoding, pipeline: Pipeline, column: SourceColumn, gaps: int) -> str:
    """What is done to a feature column, in the order in which it is done."""
    span, form, steps = encoding.spans[column], encoding.forms.get(column), []
    if form:
        values = sum(text is not None for text in encoding.categories[column])
        how = "one-hot" if form is Form.ONE_HOT else f"folded into {encoding.width_of(column)} features"
        steps.append(f"{values:,} categor{'y' if values == 1 else 'ies'}, {how}")
    if gaps and (impute := pipeline.step(Impute)):
        is_one = impute.medians[:, span].size == 1
        median = f"the median, {impute.medians[0, span.start]:.6g}" if is_one else "the medians"
        steps.append("gaps are one more category" if form else f"gaps take {median}")
    elif gaps:
        steps.append("rows with a gap get NULL")
    if (tame := pipeline.step(TameTails)) and (bent := tame.curves[:, span.start, tails.BEND] > 0).any():
        steps.append(
            "long tail tamed by a logarithm"
            + ("" if bent.all() else f" in {bent.sum():,} of {len(bent):,} groups")
        )
    if scale := pipeline.step(Scale):
        if np.isinf(scale.divisors[:, span]).all():
            steps.append("constant, so it adds nothing")
        elif call.metric.scales_by_range:
            steps.append("compared by mismatch" if form else _SCALED_BY["minmax"])
        else:
            is_pooled = form or (call.scale == "auto" and encoding.width_of(column) > 1)
            steps.append("scaled as one column" if is_pooled else _SCALED_BY[call.scale])
    if (weight := feature_weights(call, encoding)[column]) != 1:
        steps.append(f"weight {weight:g}")
    return "; ".join(steps) or "used as it is"
