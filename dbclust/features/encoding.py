"""Source rows as one matrix in the user's units, and what each of its columns is."""

import math
from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.features.choice import Selection
from dbclust.features.diagnostics.text_numbers import NumberFormat
from dbclust.features.rows import SourceRows, as_numpy, require_room, uneven_lengths
from dbclust.features.schema import CATEGORIES, SEQUENCES, SourceColumn
from dbclust.features.times import TimeScale, fit_time_scale
from dbclust.functions.calls import Call
from dbclust.functions.declarations import load
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show
from dbclust.runtime.passes import Pass, Passes

MOST_CATEGORIES = 10_000
FREE_TEXT_WIDTH = 4  # the features that take as much room as the part of such a text that is kept

# A text column is one-hot while it has no more values than this, or while that takes no more cells than that.
_MOST_ONE_HOT = 256
_MOST_ONE_HOT_CELLS = 1 << 24
_LEAST_FOLD = 64


class Form(Enum):
    """How a text column's values become features. Stored models hold these words."""

    ONE_HOT = "one_hot"
    # Two one-hot digits. Different values always differ in one, and at least 97% of pairs in both, which puts them
    # as far apart as one-hot features would.
    FOLDED = "folded"
    CODES = "codes"  # one feature: the value's place among the categories

    @classmethod
    def for_column(cls, call: Call, values: int, rows: int) -> "Form":
        if call.method.takes_categories:
            return cls.CODES
        return cls.ONE_HOT if values <= _MOST_ONE_HOT or values * rows <= _MOST_ONE_HOT_CELLS else cls.FOLDED

    @property
    def ones(self) -> int:
        """How many of a row's features are 1."""
        return 2 if self is Form.FOLDED else 1

    def width(self, values: int) -> int:
        if self is Form.FOLDED:
            return 2 * max(_LEAST_FOLD, math.isqrt(values - 1) + 1)
        return values if self is Form.ONE_HOT else 1

    def hot_features(self, codes: Ints, values: int) -> list[Ints]:
        if self is Form.ONE_HOT:
            return [codes]
        base = self.width(values) // 2
        return [codes % base, base + (codes + codes // base) % base]


class Decisions(NamedTuple):
    """What a function that prepares its own rows has learnt of the table.

    number_formats: of the text columns that hold numbers. The encoding has them as DOUBLE.
    gapped: the positions of the columns that may have gaps.
    directions: the embeddings without a zero vector, which cosine can measure.
    """

    rows: int
    number_formats: Mapping[SourceColumn, NumberFormat]
    gapped: frozenset[int]
    directions: frozenset[SourceColumn]


class Encoding(NamedTuple):
    """spans: the matrix columns of each source column.
    categories: a text column's values. A last one of None stands for a missing or unseen value.
    """

    spans: Mapping[SourceColumn, slice]
    categories: Mapping[SourceColumn, Sequence[str | None]]
    forms: Mapping[SourceColumn, Form]
    time_scale: TimeScale | None = None
    decisions: Decisions | None = None

    @classmethod
    def of(
        cls,
        widths: Mapping[SourceColumn, int],
        categories: Mapping[SourceColumn, Sequence[str | None]],
        forms: Mapping[SourceColumn, Form],
    ) -> "Encoding":
        spans, start = {}, 0
        for column, width in widths.items():
            spans[column] = slice(start, start := start + width)
        return cls(spans, categories, forms)

    @property
    def width(self) -> int:
        return max((span.stop for span in self.spans.values()), default=0)

    def width_of(self, column: SourceColumn) -> int:
        return int(self.spans[column].stop - self.spans[column].start)

    def features_of(self, columns: Sequence[SourceColumn]) -> Ints:
        spans = [self.spans[column] for column in columns]
        return np.array([feature for span in spans for feature in range(span.start, span.stop)], np.int64)

    def feature_names(self) -> list[str]:
        """`age`, `embedding[1]`, `colour=red`; and `postcode#1` for a folded column."""
        names = []
        for column in self.spans:
            form, places = self.forms.get(column), range(1, self.width_of(column) + 1)
            if form is Form.ONE_HOT:
                names += [
                    f"{column.name}={'NULL' if text is None else text}" for text in self.categories[column]
                ]
            elif form is Form.FOLDED:
                names += [f"{column.name}#{place}" for place in places]
            else:
                names += (
                    [f"{column.name}[{p}]" for p in places] if column.kind in SEQUENCES else [column.name]
                )
        return names

    def category_counts(self) -> tuple[int, ...]:
        """For each feature, how many codes it has, or 0 for a number."""
        counts = [0] * self.width
        for column, form in self.forms.items():
            if form is Form.CODES:
                counts[self.spans[column].start] = len(self.categories[column])
        return tuple(counts)

    def leading_categories(self, column: SourceColumn, centers: Floats) -> Any:
        """For each centre, the text with the largest share, as an array of objects."""
        own, form, texts = centers[:, self.spans[column]], self.forms[column], self.categories[column]
        if form is Form.CODES:
            codes = np.nan_to_num(own[:, 0]).round().clip(0, len(texts) - 1).astype(np.int64)
        else:
            features = form.hot_features(np.arange(len(texts)), len(texts))
            steps = range(0, len(own), 1024)
            shares = (np.min([own[first : first + 1024, hot] for hot in features], axis=0) for first in steps)
            codes = np.concatenate([share.argmax(axis=1) for share in shares])
        return np.array(texts, object)[codes]


def fit_encoding(call: Call, selection: Selection, count: int) -> Passes[Encoding]:
    """Passes over `SourceRows`, if the types leave anything open: the categories, a list's length, the times' span."""
    if call.function.prepares:
        decided: Encoding = yield from load(call.function.prepares)(call, selection, count)
        return decided
    firsts = [part[0] for part in selection.parts]
    found: list[Any] = [set()] * len(firsts)
    if any(column.kind in SEQUENCES + CATEGORIES for column in firsts):
        found = yield Pass(partial(_shapes, firsts), partial(_merge_shapes, firsts), "reading")
    shapes = dict.fromkeys(selection.features, ()) | dict(zip(firsts, found, strict=True))
    time_scale = yield from fit_time_scale(call, selection)
    return encoding_for(call, shapes, count)._replace(time_scale=time_scale)


def encoding_for(call: Call, features: Mapping[SourceColumn, Collection[Any]], count: int) -> Encoding:
    """`features` has a text column's values, or a list's length, in a table of `count` rows."""
    widths, categories, forms = dict.fromkeys(features, 1), {}, {}
    for column, shapes in features.items():
        if column.kind in CATEGORIES:
            texts: list[str | None] = [*sorted(shapes)]
            forms[column] = form = Form.for_column(call, len(texts), count)
            gaps = [None] if call.imputes and (form is not Form.CODES or not texts) else []
            categories[column] = texts + gaps or [""]
            widths[column] = form.width(len(categories[column]))
        elif column.kind in SEQUENCES:
            widths[column] = max(shapes, default=2)
    return Encoding.of(widths, categories, forms)


def _shapes(columns: Sequence[SourceColumn], rows: SourceRows) -> list[set[Any]]:
    """For each part, its texts or its width."""
    shapes: list[set[Any]] = []
    for column, part in zip(columns, rows.parts, strict=True):
        if column.kind in CATEGORIES:
            distinct = part.unique().drop_null()
            check_category_count(column, len(distinct))
            shapes.append(set(distinct.to_pylist()))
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


def check_category_count(column: SourceColumn, count: int) -> None:
    if count > MOST_CATEGORIES:
        raise DataError(
            f"{show(column.name)} has {count:,} different values, and a text feature takes at most "
            f"{MOST_CATEGORIES:,}. Leave it out, group its values in a query as the source, or cast it if it holds "
            "numbers."
        )


def encode(selection: Selection, rows: SourceRows, encoding: Encoding) -> Floats:
    """A value that is no category is missing."""
    parts = selection.parts
    if len(parts) == 1 and parts[0][0].kind not in CATEGORIES and rows.parts[0].shape[1] == encoding.width:
        numbers: Floats = rows.parts[0]
        return numbers
    require_room(rows.count, encoding.width)
    values = np.zeros((rows.count, encoding.width))
    for part, block in zip(parts, rows.parts, strict=True):
        column, kept = part[0], [place for place, own in enumerate(part) if own in encoding.spans]
        if encoding.decisions and (format_ := encoding.decisions.number_formats.get(column)):
            values[:, encoding.spans[column.as_type("DOUBLE")].start] = read_numbers(block, format_)
        if not kept:
            continue
        own = values[:, encoding.spans[part[kept[0]]].start : encoding.spans[part[kept[-1]]].stop]
        if column.kind in CATEGORIES:
            _write_categories(block, encoding.categories[column], encoding.forms[column], own)
        elif len(kept) < len(part):
            own[:] = block[:, kept]
        else:  # rows whose lists are all NULL cannot know their length
            own[:] = block if block.shape == own.shape else np.nan
    return values


def read_numbers(text: Any, format_: NumberFormat) -> Floats:
    coded = text.dictionary_encode()
    numbers = np.array([*map(format_.read, coded.dictionary.to_pylist()), np.nan])
    by_row: Floats = numbers.take(as_numpy(coded.indices.fill_null(-1)))
    return by_row


def _write_categories(text: Any, categories: Sequence[str | None], form: Form, features: Floats) -> None:
    import pyarrow.compute as pc

    other = len(categories) - 1 if categories[-1] is None else -1
    codes = as_numpy(pc.index_in(text, pa.array(categories, text.type)).fill_null(other)).astype(np.int64)
    write_codes(codes, len(categories), form, features)


def write_codes(codes: Ints, values: int, form: Form, features: Floats) -> None:
    """Into zeros. A negative code is a gap."""
    if form is Form.CODES:
        features[:, 0] = codes
    else:
        for hot in form.hot_features(codes, values):
            features[np.arange(len(codes)), hot] = 1
    features[codes < 0] = np.nan
