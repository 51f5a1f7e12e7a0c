"""Deciding which of a table's columns are features, for a function that does not refuse to guess.

It is sent every column that could be one. Passes over the rows then sort the text into numbers, categories and the
rest, and `diagnostics` finds the numbers that are no measurements.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dbclust.features.checks import Matrix
from dbclust.features.choice import Selection, choose_features, column_weights
from dbclust.features.diagnostics import text_numbers
from dbclust.features.diagnostics.diagnosis import diagnose
from dbclust.features.diagnostics.findings import merge_remedies
from dbclust.features.diagnostics.text_checks import look_like_categories
from dbclust.features.diagnostics.text_numbers import NumberFormat
from dbclust.features.encoding import MOST_CATEGORIES, Decisions, Encoding, check_category_count, encoding_for
from dbclust.features.rows import SourceRows, uneven_lengths
from dbclust.features.schema import CATEGORIES, SEQUENCES, Schema, SourceColumn
from dbclust.functions.calls import Call
from dbclust.runtime.errors import DataError
from dbclust.runtime.passes import Pass, Passes, through

_EMBEDDING_WIDTH = 32
_KEPT_AT_EACH_END = MOST_CATEGORIES // 2 + 1
_TELLING_TEXTS = 500


class _Contents(NamedTuple):
    """texts: the distinct ones in order, or those at both ends of that order. widths: of a list."""

    filled: int
    texts: list[str]
    widths: frozenset[int] = frozenset()
    zero_vectors: int = 0


def decide_encoding(call: Call, selection: Selection, count: int) -> Passes[Encoding]:
    """Passes over `SourceRows`. The encoding spans only the columns that are kept."""
    contents: dict[SourceColumn, _Contents] = yield Pass(partial(_survey, selection), _merge, "reading")
    named = {*selection.included, *column_weights(call, selection.schema)}
    if not selection.by_default or call.metric.on_globe:
        named |= set(selection.features)

    formats = {
        column: format_
        for column, own in contents.items()
        if column.kind == "text" and column not in named and (format_ := _number_format(own.texts))
    }
    kept = [
        column
        for column, own in contents.items()
        if column in named or column in formats or _can_tell_rows_apart(column, own, count)
    ]
    encoding = _encoding(call, kept, contents, formats, count)
    if kept and selection.by_default and not call.metric.on_globe:
        doubtful = yield from _no_measurements(call, selection, encoding, count)
        kept = [column for column in kept if column.name not in doubtful or column in named]
        embeddings = [column for column in kept if _is_embedding(column, contents[column])]
        times = [column for column in kept if column.kind == "time" and column not in named]
        if embeddings:
            kept = [column for column in kept if column in embeddings or column in named]
        elif times != kept:
            kept = [column for column in kept if column not in times]
    if not kept:
        raise DataError(
            f"no column of {selection.schema.listed()} holds measurements or categories. Name the features with "
            "columns := [...], or make some in a query as the source."
        )
    return _encoding(call, kept, contents, formats, count)


def _survey(selection: Selection, rows: SourceRows) -> dict[SourceColumn, _Contents]:
    found = {}
    for part, block in zip(selection.parts, rows.parts, strict=True):
        if part[0].kind in CATEGORIES:
            found[part[0]] = _Contents(len(block) - block.null_count, _ends(block.unique().drop_null()))
        elif part[0].kind in SEQUENCES:
            filled = np.count_nonzero(np.isfinite(block).all(axis=1))
            widths = frozenset(() if np.isnan(block[0, 0]) and np.isnan(block).all() else block.shape[1:])
            found[part[0]] = _Contents(int(filled), [], widths, int(np.count_nonzero(~block.any(axis=1))))
        else:
            is_filled = np.isfinite(block)
            counts = [len(block)] * len(part) if is_filled.all() else is_filled.sum(axis=0).tolist()
            found |= {column: _Contents(own, []) for column, own in zip(part, counts, strict=True)}
    return found


def _ends(distinct: Any) -> list[str]:
    import pyarrow.compute as pc

    if len(distinct) <= 2 * _KEPT_AT_EACH_END:
        return sorted(distinct.to_pylist())
    picks = (pick(distinct, _KEPT_AT_EACH_END) for pick in (pc.bottom_k_unstable, pc.top_k_unstable))
    return sorted(text for places in picks for text in distinct.take(places).to_pylist())


def _merge(parts: list[dict[SourceColumn, _Contents]]) -> dict[SourceColumn, _Contents]:
    merged = {}
    for column in parts[0]:
        filled, texts, widths, zeros = zip(*(part[column] for part in parts), strict=True)
        if len(width := frozenset().union(*widths)) > 1:
            raise uneven_lengths(column, *width)
        distinct = _trimmed(sorted(set().union(*texts)), _KEPT_AT_EACH_END)
        merged[column] = _Contents(sum(filled), distinct, width, sum(zeros))
    return merged


def _trimmed(texts: list[str], at_each_end: int) -> list[str]:
    return texts if len(texts) <= 2 * at_each_end else texts[:at_each_end] + texts[-at_each_end:]


def _number_format(texts: list[str]) -> NumberFormat | None:
    filled = [stripped for text in texts if (stripped := text.strip())]
    if not text_numbers.holds_numbers(_trimmed(filled, _TELLING_TEXTS)):
        return None
    numbers = text_numbers.numbers_among(filled)
    is_all = len(texts) < 2 * _KEPT_AT_EACH_END
    return None if text_numbers.are_codes(numbers) else text_numbers.number_format(numbers, is_all)


def _can_tell_rows_apart(column: SourceColumn, own: _Contents, count: int) -> bool:
    """A column that is mostly empty is mostly made up."""
    if column.kind in CATEGORIES:
        return (
            len(own.texts) > 1
            and look_like_categories(len(own.texts), own.filled)
            and own.filled >= count / 2
        )
    return own.filled > 0


def _is_embedding(column: SourceColumn, own: _Contents) -> bool:
    return column.kind == "vector" and max(own.widths, default=0) >= _EMBEDDING_WIDTH


def _encoding(
    call: Call,
    kept: Sequence[SourceColumn],
    contents: Mapping[SourceColumn, _Contents],
    formats: Mapping[SourceColumn, NumberFormat],
    count: int,
) -> Encoding:
    shapes: dict[SourceColumn, Any] = {}
    for column in kept:
        if column in formats:
            shapes[column.as_type("DOUBLE")] = ()
        elif column.kind in CATEGORIES:
            check_category_count(column, len(contents[column].texts))
            shapes[column] = contents[column].texts
        else:
            shapes[column] = contents[column].widths
    decisions = Decisions(
        count,
        {column: formats[column] for column in kept if column in formats},
        frozenset(c.position for c in kept if c in formats or contents[c].filled < count),
        frozenset(c for c in kept if _is_embedding(c, contents[c]) and not contents[c].zero_vectors),
    )
    return encoding_for(call, shapes, count)._replace(decisions=decisions)


def _no_measurements(call: Call, selection: Selection, encoding: Encoding, count: int) -> Passes[set[str]]:
    """The columns that a named method's refusal would say to leave out."""
    kept = {column.position: column for column in encoding.spans}
    schema = Schema(tuple(kept.get(column.position, column) for column in selection.schema.columns))
    unmeasured = [column.name for column in kept.values() if column.kind in (*CATEGORIES, "boolean")]
    options = {
        "scale": "auto",
        "missing": None,
        "include": [*(call["include"] or ()), *unmeasured],
        "exclude": [
            *(call["exclude"] or ()),
            *(c.name for c in selection.features if c.position not in kept),
        ],
    }
    plain = replace(call, function=replace(call.function, prepares=""), options={**call.options, **options})
    findings = diagnose(plain, choose_features(plain, schema), count, (), encoding.spans)
    found = yield from through(partial(_matrices, call, selection, encoding), findings)
    return set(merge_remedies(found).exclude)


def _matrices(call: Call, selection: Selection, encoding: Encoding, rows: SourceRows) -> Iterator[Matrix]:
    yield Matrix.of(call, selection, rows, encoding)
