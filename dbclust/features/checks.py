"""Which rows can be clustered, and the passes that refuse a table for which no answer would be right."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.columns import ColumnRanges, column_ranges
from dbclust.algorithms.primitives.points import Flags, Floats
from dbclust.features.choice import Selection
from dbclust.features.diagnostics.diagnosis import refuse_guesses
from dbclust.features.encoding import Encoding, encode
from dbclust.features.rows import SourceRows
from dbclust.features.times import with_float_times
from dbclust.features.transforms.pipeline import LARGEST_VALUE
from dbclust.functions.calls import Call
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show
from dbclust.runtime.passes import Pass, Passes

_LEAST_SPREAD = 1e-130
_LARGEST_WEIGHT = 1e15
_LEAST_WEIGHT = 1e-100


class Matrix:
    """Some rows, with their features as one matrix in the user's units."""

    def __init__(self, call: Call, rows: SourceRows, values: Floats) -> None:
        self.call, self.rows, self.values = call, rows, values
        self._ranges: ColumnRanges | None = (
            None  # Python 3.11's cached_property would make all threads take turns
        )

    @classmethod
    def of(cls, call: Call, selection: Selection, rows: SourceRows, encoding: Encoding) -> "Matrix":
        return cls(call, with_float_times(rows, encoding.time_scale), encode(selection, rows, encoding))

    @property
    def ranges(self) -> ColumnRanges:
        if self._ranges is None:
            self._ranges = column_ranges(self.values)
        return self._ranges

    @property
    def usable(self) -> Flags:
        """The rows that get a label, if their group has weight."""
        is_whole = self.call.imputes or (self._ranges is None and np.isfinite(self.values).all())
        usable = np.ones(len(self.values), np.bool_) if is_whole else self.ranges.is_whole.copy()
        for option, auxiliary in self.rows.auxiliaries.items():
            if option != "previous":  # a new row has no old number
                usable &= np.isfinite(auxiliary)
        if self.call.metric.needs_direction:
            suspects = np.flatnonzero(self.values[:, 0] == 0)
            usable[suspects] &= self.values[suspects].any(axis=1)
        return usable

    def extremes(self) -> tuple[Floats, Floats]:
        """Each feature's least and greatest value among those that will be measured."""
        is_whole, low, high = self.ranges
        if not self.call.imputes or is_whole.all():
            return low, high
        rest = self.values[~is_whole]
        present = np.isfinite(rest)
        return (
            np.minimum(low, rest.min(axis=0, initial=np.inf, where=present)),
            np.maximum(high, rest.max(axis=0, initial=-np.inf, where=present)),
        )


class Checked(NamedTuple):
    """weight_step: the grid that weights are rounded to."""

    weight_step: float
    usable_count: int


class _Overview(NamedTuple):
    """weighted: the usable rows with weight. heaviest: among those."""

    low: Floats
    high: Floats
    usable: int
    weighted: int
    heaviest: float


def check_rows(
    call: Call,
    selection: Selection,
    encoding: Encoding,
    count: int,
    text_samples: Sequence[Sequence[str | None]],
) -> Passes[Checked]:
    """Passes over `Matrix` blocks."""
    yield from refuse_guesses(call, selection, count, text_samples, encoding.spans)
    found: _Overview = yield Pass(partial(_overview, selection), _merge_overviews, "reading")
    if call.imputes:
        _refuse_empty_columns(encoding, found)
    check_ranges(call, encoding, found.low, found.high)
    return Checked(weight_step(found.weighted, found.heaviest), found.usable)


def _overview(selection: Selection, block: Matrix) -> _Overview:
    (low, high), usable = block.extremes(), block.usable
    weights = block.rows.auxiliaries.get("weight", np.empty(0))
    if len(weights):
        check_weights(selection, weights)
        weights = weights[usable]
    return _Overview(
        low, high, int(np.count_nonzero(usable)), int(np.count_nonzero(weights)), weights.max(initial=0)
    )


def _merge_overviews(parts: list[_Overview]) -> _Overview:
    lows, highs, usable, weighted, heaviest = zip(*parts, strict=True)
    return _Overview(np.min(lows, 0), np.max(highs, 0), sum(usable), sum(weighted), max(heaviest))


def check_weights(selection: Selection, weights: Floats) -> None:
    odd = weights[np.isfinite(weights) & ((weights < 0) | (weights > _LARGEST_WEIGHT))]
    if len(odd):
        fault = "cannot be negative" if odd.min() < 0 else f"must be at most {_LARGEST_WEIGHT:g}"
        raise DataError(
            f"weight {show(selection.auxiliaries['weight'].column.name)} holds {odd.min():g}, but a weight "
            f"{fault}. Mend or filter those rows in a query as the source."
        )


def _refuse_empty_columns(encoding: Encoding, found: _Overview) -> None:
    empty = [
        column.name
        for column, span in encoding.spans.items()
        if (found.low[span] > found.high[span]).all() or encoding.categories.get(column) == [None]
    ]
    if empty:
        raise DataError(
            f"there is no value at all in {show(empty)}, so there is nothing to fill the gaps with. "
            f"Leave {'them' if empty[1:] else 'it'} out of columns and include, or add exclude := {show(empty)}."
        )


def check_ranges(call: Call, encoding: Encoding, low: Floats, high: Floats) -> None:
    """Refuse values for which the arithmetic would give no right answer."""
    if not (low <= high).any():
        return
    metric, sizes = call.metric, np.maximum(-low, high)
    if metric.on_globe:
        name = encoding.feature_names()[0]
        if len(sizes) != 2:
            raise DataError(
                f"{metric.name} needs a latitude and a longitude, but the rows have {len(sizes)} values."
            )
        if sizes[0] > 90:
            raise DataError(
                f"the latitude {show(name)} reaches {max(low[0], high[0], key=abs):g}, outside ±90. "
                "Haversine takes degrees, latitude first: check the order in columns, or filter out bad rows."
            )
    elif call.scale != "none" or metric.scales_by_range:
        if sizes.max() > 1e300:
            name = encoding.feature_names()[sizes.argmax()]
            raise DataError(
                f"{show(name)} reaches {sizes.max():g}, too large to scale. Divide it in a query."
            )
    elif not metric.needs_direction and (metric.is_squared or sizes.max() > 1e250):
        spreads = high / 2 - low / 2
        if sizes.max() > LARGEST_VALUE or 0 < spreads.max() < _LEAST_SPREAD:
            feature = sizes.argmax() if sizes.max() > LARGEST_VALUE else spreads.argmax()
            raise DataError(
                f"{show(encoding.feature_names()[feature])} runs from {low[feature]:g} to "
                f"{high[feature]:g}, and such distances leave the range of float64. "
                "Add scale := 'standard', or rescale it in a query as the source."
            )


def weight_step(count: int, largest: float) -> float:
    """The grid on which any sum of `count` weights is exact, and so cannot depend on row order."""
    if 0 < largest < _LEAST_WEIGHT:
        raise DataError(
            f"the largest weight is {largest:g}, too small for exact sums. Multiply the weights in a query as the "
            "source."
        )
    return min(1.0, math.ldexp(1.0, max(-1000, math.frexp(count * largest)[1] - 52)))


def on_exact_grid(weights: Floats, step: float) -> Floats:
    """Rounds up by about what one addition would. Whole weights stay as they are."""
    return np.ceil(weights / step) * step
