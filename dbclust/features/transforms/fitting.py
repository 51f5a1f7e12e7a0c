"""Fitting the transforms that a call asks for, as passes over `Points` in the user's units.

Every figure is exact, so it is the same in any row order, and in one block or in many.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dbclust.algorithms.distances.table import EUCLIDEAN
from dbclust.algorithms.primitives import moments, tails
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.quantiles import find_quantiles
from dbclust.features import coordinates
from dbclust.features.encoding import Encoding, Form
from dbclust.features.schema import NUMBERS, SEQUENCES, Schema, SourceColumn
from dbclust.features.transforms.pipeline import Pipeline
from dbclust.features.transforms.steps import FAR_OUT, ROUNDING, Impute, Scale, TameTails, Transform, Weigh
from dbclust.functions.calls import Call
from dbclust.runtime.passes import Passes, Result, through


def fit_pipeline(call: Call, encoding: Encoding, groups: int, in_one_block: bool) -> Passes[Pipeline]:
    """Each step is fitted on what those before it give. Only one block may hold more than one group."""
    if call.function.prepares:
        return Pipeline(EUCLIDEAN)
    pipeline = Pipeline(call.metric, keeps_gaps=call.imputes and call.method.takes_gaps)

    def after(fitted: Pipeline, passes: Passes[Result]) -> Passes[Result]:
        return through(partial(_scaled, fitted), passes)

    step: Transform
    if call.imputes:
        medians = yield from through(_with_nan_gaps, find_quantiles(np.array([0.5]), in_one_block))
        pipeline = pipeline.then(Impute(medians[..., 0]))
    if call.scale == "auto":
        step = yield from after(pipeline, _fit_tails(encoding, groups, in_one_block))
        pipeline = pipeline.then(step)
    if call.metric.scales_by_range:
        pipeline = pipeline.then((yield from after(pipeline, _fit_ranges(encoding))))
    elif call.scale != "none":
        pipeline = pipeline.then((yield from after(pipeline, _fit_scale(call.scale, encoding, in_one_block))))
    if (factors := _factors(call, encoding)) is not None:
        pipeline = pipeline.then(Weigh(np.tile(factors, (groups, 1))))
    return pipeline


def _scaled(pipeline: Pipeline, points: Points) -> Iterator[Points]:
    yield points._replace(values=pipeline.scaled(points.values, pipeline.groups_of(points.bounds)))


def _with_nan_gaps(points: Points) -> Iterator[Points]:
    yield points._replace(values=np.where(np.isinf(points.values), np.nan, points.values))


def _only(features: Ints, points: Points) -> Iterator[Points]:
    is_all = len(features) == points.values.shape[1]
    yield points if is_all else points._replace(values=points.values.take(features, axis=1))


def _fit_tails(encoding: Encoding, groups: int, in_one_block: bool) -> Passes[TameTails]:
    """Only of plain numbers: an embedding or a place has a geometry that must not be bent."""
    place = coordinates.named_pair(list(encoding.spans))
    features = encoding.features_of([c for c in encoding.spans if c.kind in NUMBERS and c not in place])
    curves = np.tile(tails.STRAIGHT, (groups, encoding.width, 1))
    if len(features):
        quantiles = yield from through(partial(_only, features), find_quantiles(tails.LEVELS, in_one_block))
        curves[:, features] = tails.choose_curves(quantiles)
    return TameTails(curves)


def _unless_rounding(spreads: Floats, low: Floats, high: Floats) -> Floats:
    return np.where(high - low > ROUNDING * np.maximum(np.abs(low), np.abs(high)), spreads, 0.0)


def _scale_by(offsets: Floats, divisors: Floats, departure: float) -> Scale:
    return Scale(offsets, np.where(divisors > 0, divisors, np.inf), np.full((len(offsets), 1), departure))


def _fit_ranges(encoding: Encoding) -> Passes[Scale]:
    """Gower's: a number's range is 1, and so is the manhattan distance between two categories."""
    low, high, _ = yield from moments.find_ranges()
    offsets, divisors = low.copy(), _unless_rounding(high - low, low, high)
    for column, form in encoding.forms.items():
        offsets[:, encoding.spans[column]], divisors[:, encoding.spans[column]] = 0, 2 * form.ones
    return _scale_by(offsets, divisors, 1.0)


def _fit_scale(scale: str, encoding: Encoding, in_one_block: bool) -> Passes[Scale]:
    low, high, _ = ranges = yield from moments.find_ranges()
    offsets, divisors = low.copy(), _unless_rounding(high - low, low, high)
    lacks_spread = scale != "minmax"
    if scale == "robust":
        quartiles = yield from find_quantiles(np.arange(1, 4) / 4, in_one_block)
        lower, offsets, upper = np.moveaxis(quartiles, -1, 0).copy()
        between = _unless_rounding(upper - lower, lower, upper) * (divisors > 0)
        lacks_spread, divisors = bool(((between == 0) & (divisors > 0)).any()), between
    if not lacks_spread and not encoding.forms:
        return _scale_by(offsets, divisors, FAR_OUT)

    means, deviations = yield from moments.find_moments(ranges)
    deviations = _unless_rounding(deviations, low, high)
    if scale == "robust":
        divisors = np.where(divisors > 0, divisors, deviations)
    elif scale != "minmax":
        offsets, divisors = means, deviations.copy()
    if scale == "auto":
        _pool_geometries(encoding, means, deviations, divisors)
    _pool_categories(encoding, deviations, offsets, divisors, 1.0 if scale in ("standard", "auto") else None)
    return _scale_by(offsets, divisors, FAR_OUT)


def _pooled(deviations: Floats) -> Floats:
    """(groups, 1): the square root of the features' summed variances."""
    pooled: Floats = np.hypot.reduce(deviations, axis=1, keepdims=True)
    return pooled


def _pool_geometries(encoding: Encoding, means: Floats, deviations: Floats, divisors: Floats) -> None:
    """The features of an embedding, a point, or a latitude and longitude share one divisor, and a variance of 1."""
    columns: list[Sequence[SourceColumn]] = [[c] for c in encoding.spans if c.kind in SEQUENCES]
    place = coordinates.named_pair(list(encoding.spans))[::-1]  # longitude first, as in a point
    for own in filter(None, [*columns, place]):
        features = encoding.features_of(own)
        lengths = np.ones((len(means), len(features)))
        if own is place or coordinates.is_geographic(own[0]):  # a degree of longitude is shorter
            lengths[:, 0] = [max(0.01, abs(math.cos(math.radians(mean)))) for mean in means[:, features[1]]]
        divisors[:, features] = _pooled(deviations[:, features] * lengths) / lengths


def _pool_categories(
    encoding: Encoding, deviations: Floats, offsets: Floats, divisors: Floats, wanted: Floats | float | None
) -> None:
    """A text column's features together get the `wanted` deviation: by default, that of an average scaled number."""
    if wanted is None:
        numbers = encoding.features_of([column for column in encoding.spans if column not in encoding.forms])
        varies = divisors[:, numbers] > 0
        scaled = deviations[:, numbers] / np.where(varies, divisors[:, numbers], np.inf)
        counts = varies.sum(axis=1, keepdims=True)
        wanted = np.where(
            counts > 0, _pooled(np.pad(scaled, ((0, 0), (0, 1)))) / np.sqrt(counts.clip(1)), 1.0
        )
    for column, form in encoding.forms.items():
        span = encoding.spans[column]
        if form is Form.CODES:
            offsets[:, span], divisors[:, span] = 0, 1
        else:
            divisors[:, span] = _pooled(deviations[:, span]) / wanted


def _factors(call: Call, encoding: Encoding) -> Floats | None:
    """What each feature's differences count for, unless that is 1 for all."""
    factors, weights = np.ones(encoding.width), feature_weights(call, encoding)
    for column, span in encoding.spans.items():
        form, factor = encoding.forms.get(column), weights[column]
        if call.metric.scales_by_range:
            factor /= sum(weights.values()) * (1 if form else span.stop - span.start)
        elif form is Form.FOLDED and call.scale == "none":  # as far apart as one-hot values would be
            factor /= (
                math.sqrt(2) if call.metric.is_squared else 2 if call.metric.kernel == "manhattan" else 1
            )
        factors[span] = 1 if form is Form.CODES else factor
    return None if (factors == 1).all() else factors


def feature_weights(call: Call, encoding: Encoding) -> dict[SourceColumn, float]:
    features, given = Schema(tuple(encoding.spans)), call.options.get("column_weights") or {}
    named = {features.find(name, "column_weights"): weight for name, weight in given.items() if weight}
    return dict.fromkeys(features.columns, 1.0) | named
