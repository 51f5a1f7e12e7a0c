"""The first pass of an explanation: which clusters there are, and which values each text column has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbclust.algorithms.primitives.points import Flags, Floats, Ints
from dbclust.algorithms.rules.conditions import UNLISTED
from dbclust.execution.request import Request
from dbclust.features.checks import check_weights, on_exact_grid, weight_step
from dbclust.features.choice import Selection
from dbclust.features.rows import as_numpy
from dbclust.reports.explaining.columns import ColumnRole, Described, as_floats, column_of, described_columns
from dbclust.runtime.passes import Pass, Passes, through

# Of a column with more values than this, only those in more than one row of so many are counted.
MOST_VALUES = 50_000


class Totals(NamedTuple):
    """Sums by key. The keys rise, and `sums` has a row for each thing that is summed."""

    keys: Any
    sums: Floats

    @classmethod
    def of(cls, keys: Any, *amounts: Any) -> "Totals":
        distinct, places = np.unique(keys, return_inverse=True)
        return cls(distinct, np.array([np.bincount(places, amount) for amount in amounts], np.float64))


def merge_totals(parts: Sequence[Totals]) -> Totals:
    return Totals.of(np.concatenate([part.keys for part in parts]), *np.hstack([part.sums for part in parts]))


class ValueCounts(NamedTuple):
    """is_whole: no value has been dropped, and so `rows` are exact."""

    values: Any
    rows: Floats
    is_whole: bool = True


@dataclass(frozen=True)
class ColumnSurvey:
    """groups, is_noise, rows: by cluster. A row without weight is not counted, so a cluster may have none.
    categories: by place among `columns`, in sorted order.
    magnitudes: by place, the largest finite size of a value.
    step: the grid that weights are rounded to, so that their sums are exact.
    """

    columns: Sequence[Described]
    groups: Ints
    is_noise: Flags
    rows: Floats
    categories: Mapping[int, ValueCounts]
    magnitudes: Floats
    step: float

    def clusters_of(self, block: Any) -> Ints:
        return _numbers(block, "cluster")

    def weights_of(self, block: Any) -> Floats:
        return on_exact_grid(block["weight"].to_numpy(), self.step)

    def values_of(self, block: Any, place: int) -> Floats:
        """NaN for NULL. A category is its position among the counted values, or `UNLISTED`."""
        column = column_of(block, place)
        if place not in self.categories:
            return as_floats(column)
        codes = pc.index_in(column.cast(pa.large_string()), self.categories[place].values).fill_null(UNLISTED)
        return np.where(column.is_null().to_numpy(zero_copy_only=False), np.nan, as_numpy(codes))


def over_weighted_rows(request: Request, passes: Passes[Any]) -> Passes[Any]:
    """The same passes, without the rows whose weight is 0 or missing."""
    return through(partial(_weighted_rows, request.selection), passes) if request.call["weight"] else passes


def _weighted_rows(selection: Selection, block: Any) -> list[Any]:
    weights = block["weight"].to_numpy()
    check_weights(selection, weights)
    counts = np.isfinite(weights) & (weights > 0)
    return [block if counts.all() else block.filter(counts)] if counts.any() else []


class _Seen(NamedTuple):
    """clusters: sums of 1, of the group and of `is_noise`."""

    clusters: Totals
    texts: dict[int, ValueCounts]
    magnitudes: Floats
    heaviest: float


def take_survey(request: Request) -> Passes[ColumnSurvey | None]:
    """None if no row counts."""
    columns = described_columns(request)
    seen: _Seen | None = yield Pass(partial(_look, columns), _merge_seen, "reading")
    if seen is None:
        return None
    numbers, (counts, group_sums, noise_sums) = seen.clusters
    rows, groups, is_noise = np.zeros((3, numbers[-1] + 1))
    rows[numbers], groups[numbers], is_noise[numbers] = counts, group_sums / counts, noise_sums
    texts = seen.texts
    if candidates := {place: found.values for place, found in texts.items() if not found.is_whole}:
        exact = yield Pass(partial(_recount, candidates), _add_recounts, "counting values")
        for place, values in candidates.items():
            is_common = exact[place] > max(1, rows.sum() / MOST_VALUES)
            texts[place] = ValueCounts(values.filter(is_common), exact[place][is_common], False)
    return ColumnSurvey(
        columns,
        np.maximum.accumulate(groups).round().astype(np.int64),
        is_noise > 0,
        rows,
        {place: _sorted(found) for place, found in texts.items()},
        seen.magnitudes,
        weight_step(int(rows.sum()), seen.heaviest),
    )


def _numbers(block: Any, name: str) -> Ints:
    numbers: Ints = block[name].to_numpy().astype(np.int64, copy=False)
    return numbers


def _look(columns: Sequence[Described], block: Any) -> _Seen:
    texts, magnitudes = {}, np.zeros(len(columns))
    for place, described in enumerate(columns):
        column = column_of(block, place)
        if described.role is ColumnRole.CATEGORY:
            texts[place] = _count_values(column.drop_null().cast(pa.large_string()), None, True)
        else:
            sizes = np.abs(as_floats(column))
            magnitudes[place] = sizes.max(initial=0, where=np.isfinite(sizes))
    clusters = Totals.of(
        _numbers(block, "cluster"), None, _numbers(block, "group"), _numbers(block, "is_noise")
    )
    return _Seen(clusters, texts, magnitudes, block["weight"].to_numpy().max())


def _merge_seen(parts: list[_Seen]) -> _Seen:
    clusters, texts, magnitudes, heaviest = zip(*parts, strict=True)
    merged = {}
    for place in texts[0]:
        values, rows, is_whole = zip(*(part[place] for part in texts), strict=True)
        merged[place] = _count_values(pa.concat_arrays(values), np.concatenate(rows), all(is_whole))
    return _Seen(merge_totals(clusters), merged, np.max(magnitudes, axis=0), max(heaviest))


def _count_values(texts: Any, rows: Floats | None, is_whole: bool) -> ValueCounts:
    """Misra and Gries' summary: it keeps every value that more than one row in `MOST_VALUES` has, in any order."""
    coded = texts.dictionary_encode()
    counts = np.bincount(coded.indices.to_numpy(), rows).astype(np.float64)
    if len(counts) <= MOST_VALUES:
        return ValueCounts(coded.dictionary, counts, is_whole)
    counts -= np.partition(counts, -MOST_VALUES - 1)[-MOST_VALUES - 1]
    return ValueCounts(coded.dictionary.filter(counts > 0), counts[counts > 0], False)


def _recount(candidates: Mapping[int, Any], block: Any) -> dict[int, Floats]:
    counts = {}
    for place, values in candidates.items():
        codes = pc.index_in(column_of(block, place).cast(values.type), values).drop_null().to_numpy()
        counts[place] = np.bincount(codes, minlength=len(values)).astype(np.float64)
    return counts


def _add_recounts(parts: list[dict[int, Floats]]) -> dict[int, Floats]:
    return {place: np.sum([part[place] for part in parts], axis=0) for place in parts[0]}


def _sorted(found: ValueCounts) -> ValueCounts:
    """A column in which no value repeats is a key or free text, and has no categories."""
    order = pc.sort_indices(found.values).to_numpy()
    if len(order) > 1 and found.rows.max() == 1:
        return ValueCounts(found.values[:0], found.rows[:0], False)
    return ValueCounts(found.values.take(order), found.rows[order], found.is_whole)
