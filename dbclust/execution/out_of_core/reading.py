"""The first passes over a table: how its rows become a matrix, and whether they must be refused."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust.algorithms.centers.sampling import random_keys
from dbclust.algorithms.primitives.columns import ColumnRanges, column_ranges
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.execution.out_of_core import sizes
from dbclust.execution.request import Request
from dbclust.features import doubts, stray_labels, tallies
from dbclust.features.choice import Selection, refuses_guesses
from dbclust.features.dataset import check_ranges, usable_rows, weight_step
from dbclust.features.encoding import Encoding, check_category_count, encode
from dbclust.features.rows import SourceBlock, SourceRows, held_width, uneven_lengths
from dbclust.features.schema import CATEGORIES, SEQUENCES, SourceColumn
from dbclust.functions.calls import Call
from dbclust.runtime.errors import DataError
from dbclust.runtime.passes import Pass, Passes, through


class Matrix(NamedTuple):
    """Some rows, their features as one matrix in the user's units, and their numbers in the table."""

    rows: SourceRows
    values: Floats
    numbers: Ints


class Encoded(NamedTuple):
    """A `Matrix` that knows its usable rows. `usable` is None where every row is."""

    values: Floats
    auxiliaries: Mapping[str, Floats]
    groups: Ints | None
    numbers: Ints
    usable: Flags | None


@dataclass(frozen=True)
class Reading:
    """How to read any block of a table.

    widths: for each of `Selection.parts`, its matrix columns.
    weight_step: the grid that weights are rounded to.
    all_usable: known to be so, which saves looking.
    """

    call: Call
    selection: Selection
    count: int
    widths: Sequence[int]
    encoding: Encoding
    sizes: sizes.Sizes
    weight_step: float = 1.0
    all_usable: bool = False

    def encoded(self, block: SourceBlock) -> Iterator[Encoded]:
        for rows, values, numbers in self.matrices(block):
            usable = None
            if not self.all_usable:
                usable = usable_rows(self.call, self.selection, rows, values, column_ranges(values))
            yield Encoded(values, rows.auxiliaries, rows.groups, numbers, usable)

    def matrices(self, block: SourceBlock) -> Iterator[Matrix]:
        """A few rows at a time, since one-hot encoding can make a block far larger than it came."""
        count = block.rows.count
        step = -(-count // -(-count // self.sizes.block_rows))
        for start in range(0, count, step):
            own = slice(start, start + step)
            numbers, groups = block.numbers[own], block.rows.groups
            parts = [_of_width(p[own], w) for p, w in zip(block.rows.parts, self.widths, strict=True)]
            auxiliaries = {option: auxiliary[own] for option, auxiliary in block.rows.auxiliaries.items()}
            rows = SourceRows(len(numbers), parts, auxiliaries, None if groups is None else groups[own])
            yield Matrix(rows, encode(self.selection, rows, self.encoding.categories)[0], numbers)


def _of_width(part: Any, width: int) -> Any:
    """A block whose lists are all NULL cannot know their length."""
    if isinstance(part, np.ndarray) and part.shape[1] != width:
        return np.full((len(part), width), np.nan)
    return part


class _Overview(NamedTuple):
    """low, high: over the whole rows. weighted: the usable rows with weight."""

    low: Floats
    high: Floats
    usable: int
    weighted: int
    heaviest: float
    tally: tallies.Tally | None


def read_table(request: Request, count: int, text_samples: Sequence[Sequence[str | None]]) -> Passes[Reading]:
    """Makes the same refusals as `dataset.prepare`."""
    call, selection = request.call, request.selection
    reading = yield from _find_encoding(call, selection, count)
    overview = yield from through(reading.matrices, _look_over(reading))
    if overview.tally is not None:
        yield from through(reading.matrices, _refuse_guesses(reading, overview.tally, text_samples))
    check_ranges(
        call, reading.encoding, ColumnRanges(overview.low <= overview.high, overview.low, overview.high)
    )
    step = weight_step(overview.weighted, overview.heaviest)
    return replace(reading, weight_step=step, all_usable=overview.usable == count)


def _find_encoding(call: Call, selection: Selection, count: int) -> Passes[Reading]:
    firsts = [part[0] for part in selection.parts]
    found: list[Any] = [set()] * len(firsts)
    if any(column.kind in SEQUENCES + CATEGORIES for column in firsts):
        found = yield Pass(partial(_shapes, firsts), partial(_merge_shapes, firsts), "reading")
    categories, widths = {}, []
    for part, shapes in zip(selection.parts, found, strict=True):
        if part[0].kind in CATEGORIES:
            check_category_count(part[0], len(shapes))
            categories[part[0]] = sorted(shapes) or [""]
            widths.append(len(categories[part[0]]))
        else:
            widths.append(max(shapes, default=2) if part[0].kind in SEQUENCES else len(part))
    no_rows = [
        pa.array([], pa.string()) if column in categories else np.empty((0, width))
        for column, width in zip(firsts, widths, strict=True)
    ]
    encoding = encode(selection, SourceRows(0, no_rows), categories)[1]
    return Reading(
        call, selection, count, widths, encoding, sizes.for_width(held_width(call.function, sum(widths)))
    )


def _shapes(columns: Sequence[SourceColumn], block: SourceBlock) -> list[set[Any]]:
    """For each part, its texts or its width."""
    shapes: list[set[Any]] = []
    for column, part in zip(columns, block.rows.parts, strict=True):
        if column.kind in CATEGORIES:
            shapes.append(set(part.unique().drop_null().to_pylist()))
        else:
            is_blank = np.isnan(part[0, 0]) and np.isnan(part).all()
            shapes.append(set() if is_blank else {part.shape[1]})
    return shapes


def _merge_shapes(columns: Sequence[SourceColumn], parts: list[list[set[Any]]]) -> list[set[Any]]:
    merged = [set().union(*shapes) for shapes in zip(*parts, strict=True)]
    for column, shapes in zip(columns, merged, strict=True):
        if column.kind in CATEGORIES:
            check_category_count(column, len(shapes))  # before they fill the memory
        elif len(shapes) > 1:
            raise uneven_lengths(column, min(shapes), max(shapes))
    return merged


def _look_over(reading: Reading) -> Passes[_Overview]:
    overview: _Overview = yield Pass(partial(_overview, reading), _merge_overviews, "reading")
    return overview


def _overview(reading: Reading, block: Matrix) -> _Overview:
    call, selection, (rows, values, _) = reading.call, reading.selection, block
    found = column_ranges(values)
    usable = usable_rows(call, selection, rows, values, found)
    weights = rows.auxiliaries["weight"][usable] if "weight" in rows.auxiliaries else np.empty(0)
    may_refuse = refuses_guesses(call) and selection.by_default
    tally = tallies.tally(call, selection, values, reading.encoding, found) if may_refuse else None
    counts = int(np.count_nonzero(usable)), int(np.count_nonzero(weights))
    return _Overview(found.low, found.high, *counts, weights.max(initial=0), tally)


def _merge_overviews(parts: list[_Overview]) -> _Overview:
    lows, highs, usable, weighted, heaviest, counted = zip(*parts, strict=True)
    tally = None if counted[0] is None else tallies.merge_tallies(counted)
    return _Overview(np.min(lows, 0), np.max(highs, 0), sum(usable), sum(weighted), max(heaviest), tally)


def _refuse_guesses(
    reading: Reading, counted: tallies.Tally, text_samples: Sequence[Sequence[str | None]]
) -> Passes[None]:
    unique, ends_in_labels = [], False
    for column in tallies.possible_keys(counted):
        if (yield from _is_unique(reading, column)):
            unique.append(column)
            break
    if not unique and tallies.may_end_in_labels(counted):
        found = yield Pass(partial(_moments, counted), stray_labels.merge_moments, "looking for labels")
        ends_in_labels = stray_labels.follow_a_feature(found)
    for doubt in doubts.doubts_from(
        reading.call, reading.selection, text_samples, counted, unique, ends_in_labels
    ):
        raise DataError(doubt.message)


def _moments(counted: tallies.Tally, block: Matrix) -> stray_labels.Moments:
    return stray_labels.moments(block.values, counted.low, counted.high)


def _is_unique(reading: Reading, column: SourceColumn) -> Passes[bool]:
    """Takes the values by hash, as many at a time as fit. The first share nearly always shows a repeat."""
    shares = -(-reading.count // (2 * sizes.for_width(1).most_rows))
    for share in range(shares):
        summarize = partial(_values_in_share, reading.encoding.spans[column], share, shares)
        if not (yield Pass(summarize, _merge_unique, "looking for keys"))[0]:
            return False
    return True


def _values_in_share(span: slice, share: int, shares: int, block: Matrix) -> tuple[bool, Floats]:
    values = block.values[:, span.start]
    values = values[~np.isnan(values)]
    keys = random_keys(Points.of(values[:, None]), 0)
    return _merge_unique([(True, values[(keys * shares).astype(np.int64) == share])])


def _merge_unique(parts: list[tuple[bool, Floats]]) -> tuple[bool, Floats]:
    values = np.concatenate([values for _, values in parts])
    values.sort()
    is_unique = all(is_unique for is_unique, _ in parts) and bool((values[1:] != values[:-1]).all())
    return is_unique, values if is_unique else np.empty(0)
