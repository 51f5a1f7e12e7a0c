"""Where the rows show that the default features would be a guess."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from dbclust.algorithms.columns import Survey, variance_shares
from dbclust.algorithms.points import Floats
from dbclust.call import Call, show
from dbclust.features import names
from dbclust.features.choice import Doubt, Selection, columns_option
from dbclust.features.encoding import Encoding
from dbclust.features.schema import NUMBERS, SourceColumn

_FEWEST_ROWS = 20
_MOST_MISSING = 0.2
_NUMBER_AS_TEXT = re.compile(r"[-+−(]?\s?[$€£¥₹]?\s?[-+]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[%$€£¥₹]?\)?")
_DATE_OR_ADDRESS = re.compile(r"\d{1,2}\.\d{1,2}\.\d{2,4}|\d{1,3}(\.\d{1,3}){3}")
_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "?")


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

    def ways_out(column: SourceColumn) -> str:
        excluded = show([*(call.options.get("exclude") or ()), column.name])
        keep = f"{columns_option(selection.features)} to use it"
        return (
            f"Add exclude := {excluded} to leave it out, or {keep}."
            if selection.features[1:]
            else f"Add {keep}."
        )

    for column, sample in zip(selection.sampled_text, text_samples, strict=False):
        if example := _number_as_text(sample):
            message = (
                f"{show(column.name)} is text, but holds numbers such as {show(example)}. Cast it in a query as "
                "the source (for a file with decimal commas: FROM read_csv(path, decimal_separator := ',')), or "
                f"add exclude := {show([*(call.options.get('exclude') or ()), column.name])} to leave it out."
            )
            yield Doubt(column, message)
    if len(values) < _FEWEST_ROWS:
        return
    all_whole = found.is_whole.all()
    for column, span in encoding.spans.items():
        missing = 0.0 if all_whole else 1 - np.isfinite(values[:, span]).all(axis=1).mean()
        if missing > _MOST_MISSING + 1e-12:
            fault = f"has no value in {missing:.0%} of the rows, which would get no cluster"
            yield Doubt(column, f"{show(column.name)} {fault}. {ways_out(column)}")
        elif call.metric != "haversine" and (sign := _sign_of_a_label(column, values[:, span.start])):
            yield Doubt(
                column, f"{show(column.name)} {sign}, so it may not be a measurement. {ways_out(column)}"
            )
    is_plain = all(column.kind in NUMBERS for column in selection.features)
    if is_plain and call.options.get("scale") is None and call.metric != "haversine":
        yield from _drowning_feature(selection, values, found)


def _number_as_text(sample: Sequence[str | None]) -> str | None:
    """An example, if nearly all of the sample is numbers."""
    texts = [text.strip() for text in sample if text is not None and text.strip().lower() not in _BLANKS]
    numbers = [
        text for text in texts if _NUMBER_AS_TEXT.fullmatch(text) and not _DATE_OR_ADDRESS.fullmatch(text)
    ]
    return max(numbers, key=lambda text: (len(text), text)) if len(numbers) >= 0.95 * len(texts) > 0 else None


def _sign_of_a_label(column: SourceColumn, values: Floats) -> str | None:
    if column.kind == "real" and names.is_key(column.name):
        # A data frame turns an integer key with gaps into floats.
        return "is named like a key" if np.array_equal(values, np.floor(values), equal_nan=True) else None
    if column.kind != "integer":
        return None
    if names.is_code(column.name):
        return "is named like a code"
    values = values[~np.isnan(values)]
    is_gapless = np.ptp(values) == len(values) - 1
    if (is_gapless or column.name.lower().endswith("id")) and np.diff(np.sort(values)).all():
        return "numbers the rows" if is_gapless else "is unique and named like a key"
    return None


def _drowning_feature(selection: Selection, values: Floats, found: Survey) -> Iterator[Doubt]:
    varying = np.count_nonzero(found.high > found.low)
    if varying < 2:
        return
    shares = variance_shares(values, found)
    if shares.max() > (0.999 if varying == 2 else 0.95):
        column = selection.features[shares.argmax()]
        message = (
            f"{show(column.name)} holds {np.floor(shares.max() * 1e4) / 1e4:.2%} of the variance, so the other "
            "features would hardly count. Add scale := 'standard' to weigh them alike, or scale := 'none' to "
            "keep their units."
        )
        yield Doubt(column, message)
