"""What the checks need to know of the rows, as passes. A table in memory is one block."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from dbclust.algorithms.centers.sampling import random_keys
from dbclust.algorithms.primitives.columns import (
    ColumnRanges,
    Spread,
    column_ranges,
    merge_spreads,
    spread_of,
)
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.features import names
from dbclust.features.diagnostics import stray_labels
from dbclust.features.schema import SourceColumn
from dbclust.runtime.jobs import current_job
from dbclust.runtime.passes import Pass, Passes

Spans = Mapping[SourceColumn, slice]

_BYTES_TO_SORT_A_VALUE = 32


class FeatureBlock(Protocol):
    """Some rows in the user's units, with NaN for a gap."""

    @property
    def values(self) -> Floats: ...

    @property
    def ranges(self) -> ColumnRanges: ...


class ColumnStatistics(NamedTuple):
    """Over the rows where the column has a value, so that leaving another column out changes nothing here.

    low, high: for each of its elements.
    has_fractions: looked for only where the name makes it matter.
    label_sizes: how often it holds each number from 0, if it comes last and could be labels.
    """

    rows: int
    missing: int
    low: Floats
    high: Floats
    spread: Spread | None
    has_fractions: bool
    label_sizes: Ints | None

    @property
    def missing_share(self) -> float:
        return self.missing / max(1, self.rows)


def describe(spans: Spans, with_spread: bool) -> Passes[dict[SourceColumn, ColumnStatistics]]:
    found = yield Pass(partial(_describe_block, spans, with_spread), _merge_descriptions, "reading")
    return dict(found or {})


def _describe_block(
    spans: Spans, with_spread: bool, block: FeatureBlock
) -> dict[SourceColumn, ColumnStatistics]:
    return describe_values(spans, with_spread, block.values, block.ranges)


def describe_values(
    spans: Spans, with_spread: bool, values: Floats, ranges: ColumnRanges
) -> dict[SourceColumn, ColumnStatistics]:
    has_gaps, last = not ranges.is_whole.all(), next(reversed(list(spans)), None)
    whole_spread = spread_of(values, ranges) if with_spread and not has_gaps else None
    described = {}
    for column, span in spans.items():
        own, missing, low, high, spread = values[:, span], 0, ranges.low[span], ranges.high[span], None
        if has_gaps:
            own = np.ascontiguousarray(own)
            is_whole, low, high = own_ranges = column_ranges(own)
            missing = len(own) - int(np.count_nonzero(is_whole))
            spread = spread_of(own, own_ranges) if with_spread else None
        elif whole_spread is not None:
            spread = Spread(whole_spread.rows, whole_spread.means[span], whole_spread.deviations[span])
        has_fractions = _has_telling_name(column) and bool((own > np.floor(own)).any())
        may_be_labels = column is last and column.kind == "integer"
        sizes = stray_labels.cluster_sizes(own[:, 0], low[0], high[0]) if may_be_labels else None
        described[column] = ColumnStatistics(len(own), missing, low, high, spread, has_fractions, sizes)
    return described


def _has_telling_name(column: SourceColumn) -> bool:
    tests = (names.is_key, names.is_label, names.is_date)
    return column.kind == "real" and any(test(column.name) for test in tests)


def _merge_descriptions(
    parts: list[dict[SourceColumn, ColumnStatistics]],
) -> dict[SourceColumn, ColumnStatistics]:
    merged = {}
    for column in parts[0]:
        rows, missing, lows, highs, spreads, fractions, sizes = zip(*(p[column] for p in parts), strict=True)
        merged[column] = ColumnStatistics(
            sum(rows),
            sum(missing),
            np.min(lows, 0),
            np.max(highs, 0),
            None if spreads[0] is None else merge_spreads(spreads),
            any(fractions),
            None if any(own is None for own in sizes) else np.sum(sizes, 0),
        )
    return merged


def count_rows_with_gaps(spans: Sequence[slice]) -> Passes[int]:
    count: int = yield Pass(partial(_rows_with_gaps, spans), sum, "counting gaps")
    return count


def _rows_with_gaps(spans: Sequence[slice], block: FeatureBlock) -> int:
    gaps = ~np.isfinite(block.values[~block.ranges.is_whole])
    return int(np.count_nonzero(gaps[:, np.r_[tuple(spans)]].any(axis=1)))


def is_unique(span: slice, count: int) -> Passes[bool]:
    """Takes the values by hash, as many at a time as fit. The first share nearly always shows a repeat."""
    shares = -(-count * _BYTES_TO_SORT_A_VALUE // current_job().memory_budget)
    for share in range(shares):
        if not (
            yield Pass(partial(_values_in_share, span, share, shares), _merge_unique, "looking for keys")
        )[0]:
            return False
    return True


def _values_in_share(span: slice, share: int, shares: int, block: FeatureBlock) -> tuple[bool, Floats]:
    values = block.values[:, span.start]
    values = values[~np.isnan(values)]
    if shares > 1:
        values = values[(random_keys(Points.of(values[:, None]), 0) * shares).astype(np.int64) == share]
    return _merge_unique([(True, values)])


def _merge_unique(parts: list[tuple[bool, Floats]]) -> tuple[bool, Floats]:
    values = np.concatenate([values for _, values in parts])
    values.sort()
    unique = all(unique for unique, _ in parts) and bool((values[1:] != values[:-1]).all())
    return unique, values if unique else np.empty(0)


def ends_in_labels(spans: Spans, described: Mapping[SourceColumn, ColumnStatistics]) -> Passes[bool]:
    """Whether the last of these columns looks like labels that were made from the others."""
    sizes = described[list(spans)[-1]].label_sizes
    if sizes is None or not stray_labels.are_numbered_by_size(np.trim_zeros(sizes, "b")):
        return False
    low = np.concatenate([described[column].low for column in spans])
    high = np.concatenate([described[column].high for column in spans])
    summarize = partial(_label_moments, np.r_[tuple(spans.values())], low, high)
    return stray_labels.follow_a_feature(
        (yield Pass(summarize, stray_labels.merge_moments, "looking for labels"))
    )


def _label_moments(places: Ints, low: Floats, high: Floats, block: FeatureBlock) -> stray_labels.Moments:
    return stray_labels.moments(block.values[:, places], low, high)
