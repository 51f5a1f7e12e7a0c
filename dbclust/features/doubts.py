"""Where the rows show that the default features would be a guess."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.columns import Spread, Survey, merge_spreads, spread_of
from dbclust.algorithms.points import NOISE, Floats, Ints
from dbclust.call import Call, show
from dbclust.features import names, stray_labels
from dbclust.features.choice import Doubt, Selection, columns_option, exclude_option
from dbclust.features.encoding import Encoding
from dbclust.features.schema import NUMBERS, PLAIN_NUMBER, SourceColumn

_FEWEST_ROWS = 20
_MOST_MISSING = 0.2
# The years 1927 to 2099: as a spreadsheet counts days, and as YYYYMMDD.
_DATES_AS_NUMBERS = ((10_000, 73_051), (19_270_101, 20_991_231))
_NUMBER_AS_TEXT = re.compile(r"[-+−(]?\s?[$€£¥₹]?\s?[-+]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[%$€£¥₹]?-?\)?")
_DATE_OR_ADDRESS = re.compile(r"\d{1,2}\.\d{1,2}\.\d{2,4}|\d{1,3}(\.\d{1,3}){3}")
_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "?")


class ColumnTally(NamedTuple):
    """Beyond `missing`, filled in only for a column that might be no measurement."""

    missing: int
    low: float = np.inf
    high: float = -np.inf
    has_fractions: bool = False


class Tally(NamedTuple):
    """What the doubts need of some rows.

    spread: None where no feature could be said to drown the rest.
    last_sizes: how often the last feature holds each number from 0, or None if it cannot be labels.
    """

    rows: int
    columns: Mapping[SourceColumn, ColumnTally]
    spread: Spread | None
    low: Floats
    high: Floats
    last_sizes: Ints | None


def tally(call: Call, selection: Selection, values: Floats, encoding: Encoding, found: Survey) -> Tally:
    all_whole, columns = found.is_whole.all(), {}
    for column, span in encoding.spans.items():
        missing = 0 if all_whole else len(values) - int(np.isfinite(values[:, span]).all(axis=1).sum())
        own, columns[column] = values[:, span.start], ColumnTally(missing)
        if call.metric != "haversine" and (column.kind == "integer" or _has_telling_name(column)):
            low, high = np.fmin.reduce(own, initial=np.inf), np.fmax.reduce(own, initial=-np.inf)
            has_fractions = column.kind == "real" and bool((own > np.floor(own)).any())
            columns[column] = ColumnTally(missing, low, high, has_fractions)
    is_plain = all(column.kind in NUMBERS for column in selection.features)
    may_drown = is_plain and call.options.get("scale") is None and call.metric != "haversine"
    spread, last_sizes = spread_of(values, found) if may_drown else None, None
    if selection.features[1:] and selection.features[-1].kind == "integer" and call.metric != "haversine":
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
        and (_is_gapless(counted, column) or column.name.lower().endswith("id"))
    ]


def _is_gapless(counted: Tally, column: SourceColumn) -> bool:
    own = counted.columns[column]
    return own.high - own.low == counted.rows - own.missing - 1


def find_doubts(
    call: Call,
    selection: Selection,
    text_samples: Sequence[Sequence[str | None]],
    values: Floats,
    encoding: Encoding,
    found: Survey,
) -> Iterator[Doubt]:
    if not selection.by_default:
        return
    counted = tally(call, selection, values, encoding, found)
    unique = [c for c in possible_keys(counted) if np.diff(np.sort(values[:, encoding.spans[c].start])).all()]
    ends_in_labels = may_end_in_labels(counted) and stray_labels.follow_a_feature(
        stray_labels.moments(values, counted.low, counted.high)
    )
    yield from doubts_from(call, selection, text_samples, counted, unique, ends_in_labels)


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
        if missing > _MOST_MISSING + 1e-12:
            fault = f"has no value in {missing:.0%} of the rows, which would get no cluster"
        elif call.metric == "haversine":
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
        return "numbers the rows" if _is_gapless(counted, column) else "is unique and named like a key"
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
