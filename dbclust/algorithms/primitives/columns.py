"""One pass over a matrix that may hold NaN and infinity: which rows are whole, and how each column spreads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats

CHUNK_VALUES = 1 << 18


class ColumnRanges(NamedTuple):
    """is_whole: for each row, whether all its values are finite. low, high: each column's, over those rows."""

    is_whole: Flags
    low: Floats
    high: Floats


def rows_per_chunk(values: Floats) -> int:
    return max(1, CHUNK_VALUES // max(1, values.shape[1]))


def column_ranges(values: Floats) -> ColumnRanges:
    is_whole = np.empty(len(values), np.bool_)
    ranges = runtime.run_chunks(_survey_chunk, len(values), values, is_whole, chunk=rows_per_chunk(values))
    return ColumnRanges(
        is_whole, np.min([low for low, _ in ranges], 0), np.max([high for _, high in ranges], 0)
    )


def _survey_chunk(start: int, stop: int, values: Floats, is_whole: Flags) -> tuple[Floats, Floats]:
    low, high = np.full(values.shape[1], np.inf), np.full(values.shape[1], -np.inf)
    _survey(values[start:stop], is_whole[start:stop], low, high)
    return low, high


@kernel
def _survey(values: Floats, is_whole: Flags, low: Floats, high: Floats) -> None:
    for row in range(len(values)):
        whole = True
        for feature in range(values.shape[1]):
            whole &= abs(values[row, feature]) < np.inf
        is_whole[row] = whole
        if whole:
            for feature in range(values.shape[1]):
                value = values[row, feature]
                low[feature] = value if value < low[feature] else low[feature]
                high[feature] = value if value > high[feature] else high[feature]


class Spread(NamedTuple):
    """Of the whole rows, by column. For advice only: the last digits follow the row order."""

    rows: int
    means: Floats
    deviations: Floats

    def variance_shares(self) -> Floats:
        variances: Floats = np.square(self.deviations / (self.deviations.max(initial=0) or 1.0))
        return variances / (variances.sum() or 1.0)


def variance_shares(values: Floats, found: ColumnRanges) -> Floats:
    return spread_of(values, found).variance_shares()


def spread_of(values: Floats, found: ColumnRanges) -> Spread:
    count = int(np.count_nonzero(found.is_whole))
    if not count:
        return Spread(0, np.zeros(values.shape[1]), np.zeros(values.shape[1]))
    unit = float(np.max(found.high / 2 - found.low / 2, initial=0))
    origin = values[found.is_whole.argmax()]
    if unit == 0:
        return Spread(count, origin.copy(), np.zeros(values.shape[1]))
    unit = max(unit, 1e-300)

    def moments(start: int, stop: int) -> Floats:
        sums = np.zeros((2, values.shape[1]))
        _add_moments(values[start:stop], found.is_whole[start:stop], origin, 1 / unit, sums)
        return sums

    first, second = np.sum(runtime.run_chunks(moments, len(values), chunk=rows_per_chunk(values)), 0) / count
    means = 2 * (origin / 2 + first / 2 * unit)
    return Spread(count, means, np.sqrt(np.maximum(second - first * first, 0)) * unit)


def merge_spreads(parts: Sequence[Spread]) -> Spread:
    parts = [part for part in parts if part.rows] or parts[:1]
    rows, means, deviations = (np.array(column) for column in zip(*parts, strict=True))
    shares = rows[:, None] / max(rows.sum(), 1)
    half_offsets = means / 2 - means[0] / 2
    half_shift = (shares * half_offsets).sum(axis=0)
    halves = np.hypot.reduce(np.sqrt(shares) * np.hypot(deviations / 2, half_offsets - half_shift), axis=0)
    return Spread(int(rows.sum()), 2 * (means[0] / 2 + half_shift), 2 * halves)


@kernel
def _add_moments(values: Floats, is_whole: Flags, origin: Floats, factor: float, sums: Floats) -> None:
    for row in range(len(values)):
        if is_whole[row]:
            for feature in range(values.shape[1]):
                deviation = values[row, feature] * factor - origin[feature] * factor
                sums[0, feature] += deviation
                sums[1, feature] += deviation * deviation
