"""Numbers that were read as text, and the SQL that reads them as they were meant."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, get_args

from dbclust.features.schema import PLAIN_NUMBER
from dbclust.functions.spelling import Cast, Dialect, sql_name, sql_value

_CURRENCIES = "$€£¥₹"
_MINUS_SIGNS = "(−–"
_DIGITS = (
    r"\d{1,3}(?:(?:,\d{2,3})*,\d{3}|(?:['’\s]\d{3})+)(?:\.\d*)?"  # 1,200.5 and 1 200.5
    r"|\d{1,3}(?:[.'’\s]\d{3})+(?:,\d*)?"  # 1.200,5 and 1 200,5
    r"|\d+[.,]?\d*|[.,]\d+"
)
_NUMBER = re.compile(
    rf"[-+{_MINUS_SIGNS}]?\s?[{_CURRENCIES}]?\s?[-+{_MINUS_SIGNS}]?(?P<digits>{_DIGITS})(?:[eE][-+]?\d+)?"
    rf"\s?[%{_CURRENCIES}]?-?\)?"
)
LIST_START = re.compile(rf"\[\s*(?:{PLAIN_NUMBER.pattern})\s*,")
_BOUND = re.compile(r"[<>≤≥]=?\s?")
_IP_ADDRESS = re.compile(r"\d{1,3}(\.\d{1,3}){3}")
_COMMA_GROUPS = re.compile(r"[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?")
_POINT_GROUPS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+(,\d*)?")
_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "?")
# A column holds numbers if this share of its cells does, or most do and the rest are a few markers such as 'ND'.
_LEAST_SHARE = 0.8
_MOST_MARKERS = 3


class NumberFormat(NamedTuple):
    """marks: the characters to drop, or to replace where `replacements` has one in the same place."""

    marks: str
    replacements: str
    has_trailing_minus: bool

    def read(self, text: str | None) -> float:
        """What the cast makes of a cell, with NaN for NULL."""
        text = (text or "").strip()
        if self.has_trailing_minus and text.endswith("-"):
            text = "-" + text.replace("-", "")
        kept = len(self.replacements)
        text = text.translate(str.maketrans(self.marks[:kept], self.replacements, self.marks[kept:]))
        return float(text) if PLAIN_NUMBER.fullmatch(text) else math.nan

    def cast(self, name: str) -> Cast:
        return Cast("DOUBLE", {dialect: self._sql(name, dialect) for dialect in get_args(Dialect)})

    def _sql(self, name: str, dialect: Dialect) -> str:
        text = sql_name(name, dialect)
        if self.has_trailing_minus:
            text = (
                f"CASE WHEN trim({text}) LIKE '%-' THEN '-' || trim(replace({text}, '-', '')) ELSE {text} END"
            )
        if self.marks:
            text = f"translate({text}, {sql_value(self.marks, dialect)}, '{self.replacements}')"
        if dialect == "postgres":
            return f"CASE WHEN trim({text}) ~ '^{PLAIN_NUMBER.pattern}$' THEN ({text})::float8 END"
        return f"TRY_CAST({text} AS DOUBLE)"


def list_cast(name: str) -> Cast:
    """For lists of numbers, as a CSV file holds an embedding."""
    return Cast(
        "DOUBLE[]",
        {
            "duckdb": f"TRY_CAST({sql_name(name, 'duckdb')} AS DOUBLE[])",
            "spark": f"from_json({sql_name(name, 'spark')}, 'array<double>')",
            "postgres": f"translate({sql_name(name, 'postgres')}, '[]', '{{}}')::float8[]",
        },
    )


def numbers_among(texts: Sequence[str]) -> list[str]:
    return [text for text in texts if _NUMBER.fullmatch(text) and not _IP_ADDRESS.fullmatch(text)]


def holds_numbers(texts: Sequence[str]) -> bool:
    """A bound such as `<0.5` shows a column of numbers too, though it is no number itself."""
    filled = [text for text in texts if text.lower() not in _BLANKS]
    numbers = numbers_among(filled)
    if not numbers:
        return False
    known = set(numbers)
    others = [text for text in filled if text not in known and not _is_bound(text)]
    share = 1 - len(others) / len(filled)
    return share >= _LEAST_SHARE or (share > 0.5 and len(set(others)) <= _MOST_MARKERS)


def _is_bound(text: str) -> bool:
    sign = _BOUND.match(text)
    return sign is not None and bool(_NUMBER.fullmatch(text, sign.end()))


def are_codes(numbers: Sequence[str]) -> bool:
    """No measurement is written with a leading zero, as `02134` is."""
    return all(map(str.isdigit, numbers)) and any(text[0] == "0" and text[1:] for text in numbers)


def number_format(numbers: Sequence[str], is_every_row: bool) -> NumberFormat:
    seen = set("".join(numbers))
    if not is_every_row:  # what keeps the column text may be in another row
        seen |= set("(−)$")
    digits = [found["digits"] for text in numbers if (found := _NUMBER.fullmatch(text))]
    has_decimal_comma = any("," in text and not _COMMA_GROUPS.fullmatch(text) for text in digits)
    pointed = [text for text in digits if "." in text]
    has_point_groups = (has_decimal_comma or any(text.count(".") > 1 for text in pointed)) and all(
        map(_POINT_GROUPS.fullmatch, pointed)
    )
    replaced = {sign: "-" for sign in _MINUS_SIGNS if sign in seen}
    if has_decimal_comma or has_point_groups:
        replaced[","] = "."
    dropped = seen - set("0123456789eE+-") - replaced.keys() - (set() if has_point_groups else {"."})
    return NumberFormat(
        "".join([*replaced, *sorted(dropped)]),
        "".join(replaced.values()),
        any(text.endswith("-") for text in numbers),
    )
