"""One pass over a matrix that may hold NaN and infinity: which rows are whole, and how each column spreads."""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.jit import kernel
from dbclust.algorithms.points import Flags, Floats

CHUNK_VALUES = 1 << 18


class Survey(NamedTuple):
    """is_whole: for each row, whether all its values are finite. low, high: each column's, over those rows."""

    is_whole: Flags
    low: Floats
    high: Floats


def rows_per_chunk(values: Floats) -> int:
    return max(1, CHUNK_VALUES // max(1, values.shape[1]))


def survey(values: Floats) -> Survey:
    is_whole = np.empty(len(values), np.bool_)
    ranges = runtime.run_chunks(_survey_chunk, len(values), values, is_whole, chunk=rows_per_chunk(values))
    return Survey(is_whole, np.min([low for low, _ in ranges], 0), np.max([high for _, high in ranges], 0))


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


def variance_shares(values: Floats, found: Survey) -> Floats:
    """Each column's share of the whole rows' variance. For advice only: its last digits follow the row order."""
    count = np.count_nonzero(found.is_whole)
    unit = np.max(found.high / 2 - found.low / 2, initial=0) if count else 0
    if unit == 0:
        return np.zeros(values.shape[1])
    origin = values[found.is_whole.argmax()]

    def moments(start: int, stop: int) -> Floats:
        sums = np.zeros((2, values.shape[1]))
        _add_moments(values[start:stop], found.is_whole[start:stop], origin, 1 / max(unit, 1e-300), sums)
        return sums

    first, second = np.sum(runtime.run_chunks(moments, len(values), chunk=rows_per_chunk(values)), 0) / count
    variances: Floats = np.maximum(second - first * first, 0)
    return variances / (variances.sum() or 1.0)


@kernel
def _add_moments(values: Floats, is_whole: Flags, origin: Floats, factor: float, sums: Floats) -> None:
    for row in range(len(values)):
        if is_whole[row]:
            for feature in range(values.shape[1]):
                deviation = values[row, feature] * factor - origin[feature] * factor
                sums[0, feature] += deviation
                sums[1, feature] += deviation * deviation
