"""Text columns that hold what a method needs: numbers, times, or the only features that there are."""

import math
from collections.abc import Iterator

import numpy as np

from dbclust.algorithms.primitives.columns import column_ranges
from dbclust.features import names
from dbclust.features.diagnostics import text_numbers
from dbclust.features.diagnostics.evidence import Evidence, names_of
from dbclust.features.diagnostics.findings import Finding, Remedy
from dbclust.features.diagnostics.statistics import describe_values
from dbclust.features.diagnostics.text_times import time_format
from dbclust.features.encoding import MOST_CATEGORIES
from dbclust.features.schema import PLAIN_NUMBER, SourceColumn
from dbclust.functions.options import Duration, Microseconds
from dbclust.functions.spelling import is_internal
from dbclust.runtime.messages import show

_MOST_VALUES = 50


def look_like_categories(distinct: int, filled: int) -> bool:
    """From a text column's counts of values and of cells. Names, notes and dates have too many values."""
    return 0 < distinct <= min(_MOST_VALUES, filled / 2)


def text_for_an_option(evidence: Evidence) -> Iterator[Finding]:
    """Such as `time` or `weight`."""
    lengths = evidence.call.given_as(Duration).values()
    for option, (column, reading) in evidence.selection.unread.items():
        wanted = "a date, a timestamp or a number" if reading == "time" else "a number"
        start = f"{option} names {show(column.name)}, of type {column.type}, but it must be {wanted}."
        texts = _filled(evidence, column)
        needs_number = reading != "time" or not all(isinstance(length, Microseconds) for length in lengths)
        if column in evidence.samples and not needs_number and (format_ := time_format(texts)):
            example = next(((text, time) for text in texts if (time := format_.read(text))), None)
            meaning = f", which reads {show(example[0])} as {example[1]:%d %B %Y, %H:%M}" if example else ""
            advice, remedy = (
                f"Cast it as below{meaning}.",
                Remedy(casts={column.name: format_.cast(column.name)}),
            )
        elif text_numbers.holds_numbers(texts):
            advice, remedy = _casting_to_numbers(evidence, column)
            advice += "."
        else:
            advice, remedy = f"It holds {show(texts[0])}. " if texts else "", None
            advice += "Cast it in a query as the source"
            advice += "." if needs_number else ": with CAST for ISO 8601, or else by its format."
        yield Finding([column], f"{start} {advice}", remedy, from_rows=False)


def numbers_as_text(evidence: Evidence) -> Iterator[Finding]:
    for column in evidence.selection.sampled_text:
        texts = _filled(evidence, column)
        if not text_numbers.holds_numbers(texts):
            continue
        numbers = text_numbers.numbers_among(texts)
        start = f"{show(column.name)} is text, but holds numbers such as {show(_most_telling(numbers))}"
        others = f"{evidence.excluding([column])} to leave it out"
        if _has_few_values(evidence, column):
            others += f", or {evidence.including([column])} to use its values as categories"
        if text_numbers.are_codes(numbers):
            message = f"{start}, whose leading zeros suggest codes. Add {others}."
            yield Finding([column], message, Remedy(exclude=[column.name]))
        else:
            advice, remedy = _casting_to_numbers(evidence, column)
            yield Finding(
                [column],
                f"{start}. {advice}. Or add {others}.",
                remedy,
                from_rows=bool(evidence.selection.features),
            )


def _filled(evidence: Evidence, column: SourceColumn) -> list[str]:
    return sorted(filter(None, (text.strip() for text in evidence.samples.get(column, ()) if text)))


def _most_telling(numbers: list[str]) -> str:
    return max(numbers, key=lambda text: (not PLAIN_NUMBER.fullmatch(text), len(text), text))


def _casting_to_numbers(evidence: Evidence, column: SourceColumn) -> tuple[str, Remedy]:
    """It also notes what the cast makes of the sample, so that the later checks can weigh the new column."""
    sample, texts = evidence.samples[column], _filled(evidence, column)
    numbers = text_numbers.numbers_among(texts)
    format_ = text_numbers.number_format(numbers, is_every_row=len(sample) == evidence.rows)
    cast = format_.cast(column.name)
    values = np.array([[format_.read(text)] for text in sample])
    evidence.statistics.update(
        describe_values({column.as_type(cast.type): slice(0, 1)}, True, values, column_ranges(values))
    )

    advice, example = "Cast it as below", _most_telling(numbers)
    effects = (
        [] if PLAIN_NUMBER.fullmatch(example) else [f"reads {show(example)} as {format_.read(example):.15g}"]
    )
    if unread := [text for text in texts if math.isnan(format_.read(text))]:
        effects.append(f"makes {show(max(sorted(set(unread)), key=unread.count))} NULL")
    if effects:
        advice += f", which {' and '.join(effects)}"
    return advice, Remedy(casts={column.name: cast})


def no_feature(evidence: Evidence) -> Iterator[Finding]:
    selection = evidence.selection
    if selection.features:
        return
    columns = [column for column in selection.schema.columns if not is_internal(column.name)]
    listed = ", ".join(f"{show(c.name)} {c.type} ({selection.left_out[c]})" for c in columns[:12])
    message = f"no column is a feature by default; the source has {listed}."
    free = [
        c
        for c in columns
        if not selection.left_out[c].startswith("named by") and _can_be_a_feature(evidence, c)
    ]
    if lists := next((column for column in columns if _holds_lists(evidence, column)), None):
        advice = "If lists were read as text, cast them as below, or they are read as categories."
        yield Finding(
            [lists],
            f"{message} {advice}",
            Remedy(casts={lists.name: text_numbers.list_cast(lists.name)}),
            False,
        )
    elif not free:
        yield Finding([], f"{message} Select numbers or categories in a query as the source.", None, False)
    else:
        # A time in seconds would drown the categories, and a key or free text tells no two rows alike.
        chosen = [column for column in free if _has_few_values(evidence, column)] or [
            min(reversed(free), key=lambda column: (names.is_key(column.name), column.kind == "text"))
        ]
        advice = f"Add {evidence.including(chosen)}."
        if any(column.kind == "text" for column in chosen):
            advice += " Text is read as categories."
        yield Finding([], f"{message} {advice}", Remedy(include=names_of(chosen)), from_rows=False)


def _holds_lists(evidence: Evidence, column: SourceColumn) -> bool:
    texts = _filled(evidence, column)
    return bool(texts) and all(map(text_numbers.LIST_START.match, texts))


def _can_be_a_feature(evidence: Evidence, column: SourceColumn) -> bool:
    """Free text in a large table has more values than a text feature may."""
    if column.kind == "text" and evidence.rows > MOST_CATEGORIES:
        texts = _filled(evidence, column)
        return len(set(texts)) < 0.8 * len(texts)
    return column.kind != "other"


def _has_few_values(evidence: Evidence, column: SourceColumn) -> bool:
    texts = _filled(evidence, column)
    return column.kind in ("boolean", "enum") or look_like_categories(len(set(texts)), len(texts))
