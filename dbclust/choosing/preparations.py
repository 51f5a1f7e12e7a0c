"""The ways of preparing a group that are worth trying, each as the shared options of a named method's call."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dbclust.algorithms.primitives.blocks import Block
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.features import coordinates
from dbclust.features.dataset import Dataset, transformed
from dbclust.features.encoding import Decisions, Encoding, Form, encoding_for
from dbclust.features.recoding import recoded
from dbclust.features.schema import CATEGORIES, SEQUENCES, SourceColumn
from dbclust.features.transforms.pipeline import Pipeline
from dbclust.functions.calls import Call, check_call
from dbclust.functions.declarations import Function

# How far apart the spreads of columns in one unit are taken to lie: surely, and at most.
_LIKE_SPREADS, _UNLIKE_SPREADS = 5.0, 30.0
_MOST_AXES = 3
_AXIS_MARK = re.compile(r"\d+|(?<![a-z])[xyz]|[xyz]$")
_PASSED_ON = ("source", "partition_by", "weight", "output", "seed", "missing", "metric", "column_weights")


@dataclass(frozen=True)
class RawTable:
    """The deciding function's call, and the encoding of the rows that it gets: unscaled, with codes and gaps."""

    call: Call
    encoding: Encoding

    @property
    def decisions(self) -> Decisions:
        assert self.encoding.decisions is not None
        return self.encoding.decisions

    @property
    def is_embedding(self) -> bool:
        """A method that the call names, other than `leiden`, is tried as on any numbers."""
        is_alone = len(self.encoding.spans) == 1 and set(self.encoding.spans) <= self.decisions.directions
        return is_alone and self.call["method"] in (None, "leiden")

    @property
    def k(self) -> int | None:
        return self.call["k"] if isinstance(self.call["k"], int) else None


@dataclass(frozen=True)
class Preparation:
    table: RawTable
    columns: tuple[SourceColumn, ...]
    scale: str
    metric: str | None

    @property
    def has_categories(self) -> bool:
        return any(column.kind in CATEGORIES for column in self.columns)

    def for_method(self, method: Function, options: Mapping[str, Any]) -> "NamedCall":
        table = self.table
        declared = {option.name for option in method.all_options}
        arguments = {name: table.call.arguments.get(name) for name in _PASSED_ON if name in declared}
        arguments["columns"] = [column.name for column in self.columns]
        arguments["scale"] = None if self.scale == "none" else self.scale
        arguments["metric"] = self.metric
        if table.call.imputes and table.decisions.gapped & {column.position for column in self.columns}:
            arguments["missing"] = "impute"
        return NamedCall(
            self, replace(check_call(method, {**arguments, **options}), caller=table.call.caller)
        )


@dataclass(frozen=True)
class NamedCall:
    """A named method's call, and the way from the table's rows to those that the call itself would see."""

    preparation: Preparation
    call: Call

    @cached_property
    def encoding(self) -> Encoding:
        table = self.preparation.table
        source = table.encoding
        shapes = {
            column: [text for text in source.categories[column] if text is not None]
            if column.kind in CATEGORIES
            else [source.width_of(column)]
            for column in self.preparation.columns
        }
        return encoding_for(self.call, shapes, table.decisions.rows)

    def recoded(self, block: Block) -> Iterator[Block]:
        raw = self._values(block.raw)
        yield block._replace(points=Points.of(raw, block.points.weights, self.call.metric.code), raw=raw)

    def dataset(self, points: Points) -> Dataset:
        raw = self._values(points.values)
        own = Points.of(raw, points.weights, self.call.metric.code)
        unscaled = Dataset(own, raw, {}, None, len(raw), self.encoding, Pipeline(self.call.metric))
        return transformed(self.call, unscaled)

    def gaps(self, points: Points, dataset: Dataset) -> Flags:
        """Which values of the points' `dataset` were filled in."""
        is_gap = ~np.isfinite(self._values(points.values))[dataset.source_rows(np.arange(len(dataset.raw)))]
        if self.call.metric.project:
            return np.broadcast_to(is_gap.any(axis=1, keepdims=True), dataset.points.values.shape)
        return is_gap

    @property
    def turns_points(self) -> bool:
        is_read_flat = not self.preparation.table.call.metric.on_globe
        return self.call.metric.on_globe and is_read_flat and len(self.preparation.columns) == 1

    def _values(self, values: Floats) -> Floats:
        source = self.preparation.table.encoding
        if self.turns_points or any(form is not Form.CODES for form in self.encoding.forms.values()):
            return recoded(values, source, self.encoding, self.turns_points)
        features = source.features_of(self.preparation.columns)
        return values if np.array_equal(features, range(values.shape[1])) else values.take(features, axis=1)


def rounded_features(call: Call, encoding: Encoding) -> Ints:
    """Those of the points that are plain numbers, and so may be rounded."""
    plain = [c for c in encoding.spans if c.kind not in CATEGORIES and encoding.width_of(c) <= _MOST_AXES]
    return encoding.features_of([] if call.metric.project else plain)


def preparations(table: RawTable, sample: Points) -> list[Preparation]:
    """The measurements alone, and then with the categories. A column that the call names is in all of them."""
    call, columns = table.call, tuple(table.encoding.spans)
    named = {
        name.lower() for option in ("columns", "include", "column_weights") for name in call[option] or ()
    }
    measured = tuple(c for c in columns if c.kind not in CATEGORIES or c.name.lower() in named)
    choices = [columns] if call.metric.scales_by_range else dict.fromkeys(filter(None, (measured, columns)))
    return [preparation for own in choices for preparation in _of_columns(table, own, sample)]


def _of_columns(table: RawTable, columns: tuple[SourceColumn, ...], sample: Points) -> list[Preparation]:
    call, metric = table.call, table.call["metric"]
    place = coordinates.named_pair(columns) or list(filter(coordinates.is_geographic, columns))
    values = sample.values[:, table.encoding.features_of(columns)]
    if metric is None and call.scale == "none" and not call["column_weights"]:
        if len(place) == len(columns) and values.shape[1] == 2:
            latitudes = values[:, columns.index(place[0]) if place[1:] else 1]
            if not (np.abs(latitudes) > 90).any():
                return [Preparation(table, tuple(place), "none", "haversine")]
        if len(columns) == 1 and columns[0] in table.decisions.directions:
            return [Preparation(table, columns, "none", "cosine")]
    if call["scale"] is not None:
        scales = [call.scale]
    elif call.metric.project or call.metric.scales_by_range:
        scales = ["auto" if call.metric.needs_direction and _is_mixed(columns) else "none"]
    else:
        scales = _scales(columns, values, sample.weights)
    # A named method must be told that degrees are meant as plain numbers.
    plain = metric or ("euclidean" if place else None)
    return [Preparation(table, columns, scale, metric if scale == "auto" else plain) for scale in scales]


def _is_mixed(columns: Sequence[SourceColumn]) -> bool:
    kinds = [column.kind for column in columns]
    return any(kind in CATEGORIES or (kind in SEQUENCES and len(kinds) > 1) for kind in kinds)


def _scales(columns: Sequence[SourceColumn], values: Floats, weights: Floats) -> list[str]:
    """Scaling would distort axes that share a unit. Where names and spreads leave that open, both ways are tried."""
    if _is_mixed(columns):
        return ["auto"]
    if columns[0].kind in SEQUENCES:
        return ["none"]
    spreads = sorted(filter(None, (_spread(column, weights) for column in values.T))) or [1.0]
    ratio = spreads[-1] / spreads[(len(spreads) - 1) // 4]
    are_axes = len({_AXIS_MARK.sub("", column.name.lower()) for column in columns}) == 1 < len(columns)
    if are_axes:
        return (
            ["none"] if ratio <= _LIKE_SPREADS else ["none", "auto"] if ratio <= _UNLIKE_SPREADS else ["auto"]
        )
    return ["auto", "none"] if ratio <= _LIKE_SPREADS and len(columns) <= _MOST_AXES else ["auto"]


def _spread(values: Floats, weights: Floats) -> float:
    """The standard deviation of those that are present."""
    values, weights = values[present := np.isfinite(values)], weights[present]
    if not len(values) or values.min() == values.max():
        return 0.0
    shares = weights / math.fsum(weights)
    return math.sqrt(math.fsum(shares * (values - math.fsum(shares * values)) ** 2))
