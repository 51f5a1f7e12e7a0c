"""Where the rows show that the default features would be a guess."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.sampling import random_keys
from dbclust.algorithms.primitives.columns import Spread
from dbclust.algorithms.primitives.points import NOISE, Floats, Points
from dbclust.features import names, stray_labels, tallies
from dbclust.features.choice import Doubt, Selection, columns_option, exclude_option, refuses_guesses
from dbclust.features.encoding import Encoding
from dbclust.features.schema import PLAIN_NUMBER, SourceColumn
from dbclust.features.tallies import ColumnTally, Tally, is_gapless, may_end_in_labels, possible_keys, tally
from dbclust.functions.calls import Call
from dbclust.runtime.errors import DataError
from dbclust.runtime.memory import working_bytes
from dbclust.runtime.messages import show
from dbclust.runtime.passes import Pass, Passes

_FEWEST_ROWS = 20
_MOST_MISSING = 0.2
# The years 1927 to 2099: as a spreadsheet counts days, and as YYYYMMDD.
_DATES_AS_NUMBERS = ((10_000, 73_051), (19_270_101, 20_991_231))
_NUMBER_AS_TEXT = re.compile(r"[-+−(]?\s?[$€£¥₹]?\s?[-+]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[%$€£¥₹]?-?\)?")
_DATE_OR_ADDRESS = re.compile(r"\d{1,2}\.\d{1,2}\.\d{2,4}|\d{1,3}(\.\d{1,3}){3}")
_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "?")


def refuse_guesses(
    call: Call, selection: Selection, encoding: Encoding, text_samples: Sequence[Sequence[str | None]]
) -> Passes[None]:
    if refuses_guesses(call):
        for doubt in (yield from find_doubts(call, selection, encoding, text_samples)):
            raise DataError(doubt.message)


def find_doubts(
    call: Call, selection: Selection, encoding: Encoding, text_samples: Sequence[Sequence[str | None]]
) -> Passes[list[Doubt]]:
    """Passes over `Matrix` blocks."""
    if not selection.by_default:
        return []
    counted = yield Pass(partial(_tally, call, selection, encoding), tallies.merge_tallies, "reading")
    unique, ends_in_labels = [], False
    for column in possible_keys(counted):
        if (yield from _is_unique(encoding.spans[column], counted.rows)):
            unique.append(column)
    if may_end_in_labels(counted):
        found = yield Pass(partial(_moments, counted), stray_labels.merge_moments, "looking for labels")
        ends_in_labels = stray_labels.follow_a_feature(found)
    return list(doubts_from(call, selection, text_samples, counted, unique, ends_in_labels))


def _tally(call: Call, selection: Selection, encoding: Encoding, block: Any) -> Tally:
    return tally(call, selection, block.values, encoding, block.ranges)


def _moments(counted: tallies.Tally, block: Any) -> stray_labels.Moments:
    return stray_labels.moments(block.values, counted.low, counted.high)


def _is_unique(span: slice, count: int) -> Passes[bool]:
    """Takes the values by hash, as many at a time as fit. The first share nearly always shows a repeat."""
    shares = -(-count * working_bytes(1, 1) // (2 * runtime.current_job().memory_budget))
    for share in range(shares):
        summarize = partial(_values_in_share, span, share, shares)
        if not (yield Pass(summarize, _merge_unique, "looking for keys"))[0]:
            return False
    return True


def _values_in_share(span: slice, share: int, shares: int, block: Any) -> tuple[bool, Floats]:
    values = block.values[:, span.start]
    values = values[~np.isnan(values)]
    keys = random_keys(Points.of(values[:, None]), 0)
    return _merge_unique([(True, values[(keys * shares).astype(np.int64) == share])])


def _merge_unique(parts: list[tuple[bool, Floats]]) -> tuple[bool, Floats]:
    values = np.concatenate([values for _, values in parts])
    values.sort()
    is_unique = all(is_unique for is_unique, _ in parts) and bool((values[1:] != values[:-1]).all())
    return is_unique, values if is_unique else np.empty(0)


def doubts_from(
    call: Call,
    selection: Selection,
    text_samples: Sequence[Sequence[str | None]],
    counted: Tally,
    unique: Collection[SourceColumn],
    ends_in_labels: bool,
) -> Iterator[Doubt]:
    """`unique` and `ends_in_labels` take a second look at the rows: see `possible_keys` and `may_end_in_labels`."""

    def ways_out(column: SourceColumn) -> str:
        keep = f"{columns_option(selection.features)} to use it"
        return (
            f"Add {exclude_option(call, [column])} to leave it out, or {keep}."
            if selection.features[1:]
            else f"Add {keep}."
        )

    for column, sample in zip(selection.sampled_text, text_samples, strict=False):
        if fault := _numbers_as_text(sample):
            message = (
                f"{show(column.name)} is text, but holds {fault}, or add {exclude_option(call, [column])} to leave "
                "it out."
            )
            yield Doubt(column, message)
    if counted.rows < _FEWEST_ROWS:
        return
    for place, (column, own) in enumerate(counted.columns.items()):
        missing = own.missing / counted.rows
        if column in selection.included:
            continue
        if missing > _MOST_MISSING + 1e-12 and not call.imputes:
            fault = f"has no value in {missing:.0%} of the rows, which would get no cluster"
        elif call.metric.on_globe:
            continue
        elif sign := _sign_of_a_key(counted, column, column in unique):
            fault = f"{sign}, so it may not be a measurement"
        elif _is_named_as_labels(column, own) or (ends_in_labels and place == len(counted.columns) - 1):
            fault = "looks like the labels of an earlier run, so it may not be a measurement"
        elif _holds_dates(column, own):
            fault = "looks like dates saved as numbers, and a date is no feature by default"
        else:
            continue
        yield Doubt(column, f"{show(column.name)} {fault}. {ways_out(column)}")
    if counted.spread is not None:
        yield from _drowning_feature(selection, counted.spread, np.count_nonzero(counted.high > counted.low))


def _numbers_as_text(sample: Sequence[str | None]) -> str | None:
    """If nearly all of the sample is numbers: an example, what keeps it text, and how to read it."""
    filled = [text.strip() for text in sample if text is not None]
    texts = [text for text in filled if text.lower() not in _BLANKS]
    numbers = [
        text for text in texts if _NUMBER_AS_TEXT.fullmatch(text) and not _DATE_OR_ADDRESS.fullmatch(text)
    ]
    if not len(numbers) >= 0.95 * len(texts) > 0:
        return None
    found = f"numbers such as {show(max(numbers, key=lambda text: (len(text), text)))}"
    others = set(filled) - {"", *numbers}
    if others and all(map(PLAIN_NUMBER.fullmatch, numbers)):
        return f"{found}, beside {show(min(others))}. TRY_CAST it in a query as the source, which makes that NULL"
    return (
        f"{found}. Cast it in a query as the source (for a file with decimal commas: "
        "FROM read_csv(path, decimal_separator := ','))"
    )


def _sign_of_a_key(counted: Tally, column: SourceColumn, is_unique: bool) -> str | None:
    if column.kind == "real" and names.is_key(column.name):
        # A data frame turns an integer key with gaps into floats.
        return None if counted.columns[column].has_fractions else "is named like a key"
    if column.kind == "integer" and names.is_code(column.name):
        return "is named like a code"
    if is_unique:
        return "numbers the rows" if is_gapless(counted, column) else "is unique and named like a key"
    return None


def _is_named_as_labels(column: SourceColumn, own: ColumnTally) -> bool:
    return names.is_label(column.name) and own.low in (NOISE, 0) and not own.has_fractions


def _holds_dates(column: SourceColumn, own: ColumnTally) -> bool:
    return names.is_date(column.name) and any(
        low <= own.low <= own.high <= high for low, high in _DATES_AS_NUMBERS
    )


def _drowning_feature(selection: Selection, spread: Spread, varying: int | np.intp) -> Iterator[Doubt]:
    if varying < 2:
        return
    shares = spread.variance_shares()
    if shares.max() > (0.999 if varying == 2 else 0.95):
        column = selection.features[shares.argmax()]
        message = (
            f"{show(column.name)} holds {np.floor(shares.max() * 1e4) / 1e4:.2%} of the variance, so the other "
            "features would hardly count. Add scale := 'standard' to weigh them alike, or scale := 'none' to "
            "keep their units."
        )
        yield Doubt(column, message)
