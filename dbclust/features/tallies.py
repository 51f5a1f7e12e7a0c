"""What `doubts` needs to know of the rows. The tallies of several blocks merge into that of the table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.columns import ColumnRanges, Spread, merge_spreads, spread_of
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.features import names, stray_labels
from dbclust.features.choice import Selection
from dbclust.features.encoding import Encoding
from dbclust.features.schema import NUMBERS, SourceColumn
from dbclust.functions.calls import Call


class ColumnTally(NamedTuple):
    """Beyond `missing`, filled in only for a column that might be no measurement."""

    missing: int
    low: float = np.inf
    high: float = -np.inf
    has_fractions: bool = False


class Tally(NamedTuple):
    """spread: None where no feature could be said to drown the rest.
    last_sizes: how often the last feature holds each number from 0, or None if it cannot be labels.
    """

    rows: int
    columns: Mapping[SourceColumn, ColumnTally]
    spread: Spread | None
    low: Floats
    high: Floats
    last_sizes: Ints | None


def tally(call: Call, selection: Selection, values: Floats, encoding: Encoding, found: ColumnRanges) -> Tally:
    all_whole, columns = found.is_whole.all(), {}
    for column, span in encoding.spans.items():
        missing = 0 if all_whole else len(values) - int(np.isfinite(values[:, span]).all(axis=1).sum())
        own, columns[column] = values[:, span.start], ColumnTally(missing)
        if not call.metric.on_globe and (column.kind == "integer" or _has_telling_name(column)):
            low, high = np.fmin.reduce(own, initial=np.inf), np.fmax.reduce(own, initial=-np.inf)
            has_fractions = column.kind == "real" and bool((own > np.floor(own)).any())
            columns[column] = ColumnTally(missing, low, high, has_fractions)
    is_plain = all(column.kind in NUMBERS for column in selection.features)
    may_drown = (
        is_plain
        and call.options.get("scale") is None
        and not (call.metric.on_globe or call.metric.scales_by_range)
    )
    spread, last_sizes = spread_of(values, found) if may_drown else None, None
    if selection.features[1:] and selection.features[-1].kind == "integer" and not call.metric.on_globe:
        last = columns[selection.features[-1]]
        last_sizes = stray_labels.cluster_sizes(values[:, -1], last.low, last.high)
    return Tally(len(values), columns, spread, found.low, found.high, last_sizes)


def _has_telling_name(column: SourceColumn) -> bool:
    return column.kind == "real" and any(
        test(column.name) for test in (names.is_key, names.is_label, names.is_date)
    )


def merge_tallies(parts: Sequence[Tally]) -> Tally:
    columns = {}
    for column in parts[0].columns:
        missing, lows, highs, fractions = zip(*(part.columns[column] for part in parts), strict=True)
        columns[column] = ColumnTally(sum(missing), min(lows), max(highs), any(fractions))
    spreads = [part.spread for part in parts if part.spread is not None]
    low, high = np.min([part.low for part in parts], 0), np.max([part.high for part in parts], 0)
    spread = merge_spreads(spreads) if spreads else None
    sizes = [part.last_sizes for part in parts if part.last_sizes is not None]
    last_sizes = np.sum(sizes, 0) if len(sizes) == len(parts) else None
    return Tally(sum(part.rows for part in parts), columns, spread, low, high, last_sizes)


def may_end_in_labels(counted: Tally) -> bool:
    """Whether the last feature is in doubt if it follows another."""
    if counted.last_sizes is None or counted.low[-1] > counted.high[-1]:
        return False
    return stray_labels.are_numbered_by_size(np.trim_zeros(counted.last_sizes, "b"))


def possible_keys(counted: Tally) -> list[SourceColumn]:
    """The columns that are in doubt if no value in them repeats."""
    return [
        column
        for column, own in counted.columns.items()
        if column.kind == "integer"
        and own.high - own.low >= counted.rows - own.missing - 1
        and (is_gapless(counted, column) or column.name.lower().endswith("id"))
    ]


def is_gapless(counted: Tally, column: SourceColumn) -> bool:
    own = counted.columns[column]
    return own.high - own.low == counted.rows - own.missing - 1
