"""The rows on which rules are sought: all of a small table, and a sample of each cluster of a large one.

A hash of its values decides whether a row is drawn, so row order has no say. Equal rows are then drawn together
or not at all, and so their chance must follow their joint weight, which a count-min sketch tells. A drawn row's
weight is divided by its chance.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.sampling import random_keys
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.reports.explaining.survey import ColumnSurvey
from dbclust.runtime.passes import Pass, Passes

SAMPLE_ROWS = 50_000
_FEWEST_A_CLUSTER = 100
_BUCKET_BITS = 18
_BYTES_A_VALUE = 40


class RuleSample(NamedTuple):
    """Distinct rows in the order of their keys. `values` is (columns, rows), and `weights` are those of one copy."""

    keys: Floats
    clusters: Ints
    weights: Floats
    copies: Floats
    values: Floats


class _Sketch(NamedTuple):
    """The weight of each cluster, and of the rows in each bucket of two hash tables."""

    sizes: Floats
    buckets: Floats


def draw_sample(survey: ColumnSurvey) -> Passes[RuleSample]:
    """Each cluster gets its share of `SAMPLE_ROWS` by size, or an equal share if that is more."""
    rows = survey.rows
    equal_share = max(_FEWEST_A_CLUSTER, SAMPLE_ROWS / np.count_nonzero(rows))
    wanted = np.maximum(equal_share, SAMPLE_ROWS * rows / rows.sum())
    runtime.require_memory(
        int(np.minimum(rows, wanted).sum()) * (len(survey.columns) + 4) * _BYTES_A_VALUE,
        f"finding rules for {np.count_nonzero(rows):,} clusters among {len(survey.columns):,} columns",
        "name fewer in columns",
    )
    sketch, rates = None, np.full(len(rows), np.inf)
    if (is_sampled := rows > wanted).any() and rows.sum() > SAMPLE_ROWS:
        sketch = yield Pass(partial(_sketch, survey), _merge_sketches, "weighing rows")
        rates[is_sampled] = wanted[is_sampled] / sketch.sizes[is_sampled]
    sample: RuleSample = yield Pass(partial(_draw, survey, sketch, rates), _merge_samples, "sampling")
    return sample


def _read(survey: ColumnSurvey, block: Any) -> RuleSample:
    clusters, weights = survey.clusters_of(block), survey.weights_of(block)
    values = np.array([clusters, weights, *(survey.values_of(block, p) for p in range(len(survey.columns)))])
    values[np.isnan(values)] = np.nan  # one bit pattern, for the hash
    keys = random_keys(Points.of(np.ascontiguousarray(values.T)), 0)
    return RuleSample(keys, clusters, weights, np.ones(len(keys)), values[2:])


def _buckets(keys: Floats) -> list[Ints]:
    """From the keys' low bits. The high ones decide the draw."""
    bits = (keys * 2.0**52).astype(np.int64)
    return [(bits >> shift) & ((1 << _BUCKET_BITS) - 1) for shift in (0, _BUCKET_BITS)]


def _sketch(survey: ColumnSurvey, block: Any) -> _Sketch:
    rows = _read(survey, block)
    buckets = [np.bincount(own, rows.weights, 1 << _BUCKET_BITS) for own in _buckets(rows.keys)]
    return _Sketch(
        np.bincount(rows.clusters, rows.weights, len(survey.rows)).astype(np.float64), np.array(buckets)
    )


def _merge_sketches(parts: list[_Sketch]) -> _Sketch:
    return _Sketch(*(sum(arrays[1:], arrays[0]) for arrays in zip(*parts, strict=True)))


def _draw(survey: ColumnSurvey, sketch: _Sketch | None, rates: Floats, block: Any) -> RuleSample:
    rows = _read(survey, block)
    if sketch is not None:
        loads = np.min([sums[own] for sums, own in zip(sketch.buckets, _buckets(rows.keys), strict=True)], 0)
        of_other_rows = 2 * sketch.sizes.sum() / (1 << _BUCKET_BITS)
        chances = np.minimum(1, rates[rows.clusters] * np.maximum(rows.weights, loads - of_other_rows))
        rows = _take(rows._replace(weights=rows.weights / chances), np.flatnonzero(rows.keys < chances))
    return _merge_samples([rows])


def _merge_samples(parts: list[RuleSample]) -> RuleSample:
    rows = RuleSample(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))
    _, firsts, places = np.unique(rows.keys, return_index=True, return_inverse=True)
    return _take(rows, firsts)._replace(copies=np.bincount(places, rows.copies).astype(np.float64))


def _take(rows: RuleSample, kept: Ints) -> RuleSample:
    return RuleSample._make(array.take(kept, axis=-1) for array in rows)
