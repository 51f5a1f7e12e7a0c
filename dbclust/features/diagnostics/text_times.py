"""Dates and times that were read as text, and the SQL that reads them as they were meant."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import product
from typing import NamedTuple, get_args

from dbclust.functions.spelling import Cast, Dialect, sql_name, sql_value

_ISO = re.compile(r"\d{4}-\d\d?-\d\d?([T ]\d\d?:\d\d(:\d\d(\.\d+)?)?(?P<zone>Z| UTC|[-+]\d\d(:?\d\d)?)?)?")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")
_DATES = (
    *(
        mark.join(order)
        for order in map(str.split, ("%m %d %Y", "%d %m %Y", "%Y %m %d", "%m %d %y", "%d %m %y"))
        for mark in "/-."
    ),
    *("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y", "%d%b%Y", "%d %B %Y", "%Y%m%d"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%a, %d %b %Y"),
)  # fmt: skip
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S %z")
_TIMES = ("", *(mark + clock for mark, clock in product((" ", ", ", ":"), _CLOCKS)))
_SPARK_FIELDS = {"Y": "yyyy", "y": "yy", "m": "M", "b": "MMM", "B": "MMMM", "d": "d", "H": "H", "I": "h"}
_SPARK_FIELDS |= {"M": "mm", "S": "ss", "f": "SSSSSS", "p": "a", "z": "Z"}
_POSTGRES_FIELDS = {"Y": "YYYY", "y": "YY", "m": "MM", "b": "Mon", "B": "Month", "d": "DD", "a": "Dy"}
_POSTGRES_FIELDS |= {"H": "HH24", "I": "HH12", "M": "MI", "S": "SS", "f": "US", "p": "AM", "z": "TZHTZM"}
_FIELD_SHAPES = {"Y": r"\d{4}", "f": r"\d+", "z": r"[-+]\d{4}"} | dict.fromkeys("abBp", "[A-Za-z]+")
_WEEKDAY = "%a, "


class TimeFormat(NamedTuple):
    """patterns: for `strptime`. With none, a plain cast to `type` reads the text."""

    type: str
    patterns: tuple[str, ...] = ()

    def read(self, text: str) -> datetime | None:
        for pattern in self.patterns:
            with suppress(ValueError):
                return datetime.strptime(text, pattern).replace(tzinfo=None)
        return None

    def cast(self, name: str) -> Cast:
        return Cast(self.type, {dialect: self._sql(name, dialect) for dialect in get_args(Dialect)})

    def _sql(self, name: str, dialect: Dialect) -> str:
        text = sql_name(name, dialect)
        if dialect == "duckdb":
            patterns = sql_value(list(self.patterns), dialect)
            return (
                f"try_strptime({text}, {patterns})" if self.patterns else f"TRY_CAST({text} AS {self.type})"
            )
        if dialect == "postgres":
            plain = _TIME_OF_DAY if self.type == "TIME" else _ISO
            cases = [_postgres_reading(text, pattern) for pattern in self.patterns] or [
                f"WHEN {text} ~ '^{plain.pattern.replace('?P<zone>', '')}$' THEN {text}::{self.type}"
            ]
            return f"CASE {' '.join(cases)} END"
        readings = [_spark_reading(text, pattern) for pattern in self.patterns] or [
            f"try_to_timestamp({text})"
        ]
        return f"coalesce({', '.join(readings)})" if readings[1:] else readings[0]


def _spark_reading(text: str, pattern: str) -> str:
    if pattern.startswith(_WEEKDAY):  # which Spark writes, but cannot read
        text, pattern = f"substr({text}, 6)", pattern.removeprefix(_WEEKDAY)
    return f"try_to_timestamp({text}, '{re.sub('%(.)', lambda field: _SPARK_FIELDS[field[1]], pattern)}')"


def _postgres_reading(text: str, pattern: str) -> str:
    """PostgreSQL has no cast that gives NULL, so the text's shape is tested first."""
    template = re.sub("%(.)", lambda field: _POSTGRES_FIELDS[field[1]], pattern)
    shape = re.sub("%(.)", lambda field: _FIELD_SHAPES.get(field[1], r"\d\d?"), pattern.replace(".", "[.]"))
    return f"WHEN {text} ~ '^{shape}$' THEN to_timestamp({text}, '{template}')"


def time_format(texts: Sequence[str]) -> TimeFormat | None:
    """The format that reads the most of them, if it reads over half.

    Where day and month could change places, it is the order that puts the times closest together.
    """
    texts = sorted(set(texts))
    iso = [found for text in texts if (found := _ISO.fullmatch(text))]
    if len(iso) > len(texts) / 2 or not texts:
        return TimeFormat("TIMESTAMPTZ" if any(found["zone"] for found in iso) else "TIMESTAMP")
    if all(map(_TIME_OF_DAY.fullmatch, texts)):
        return TimeFormat("TIME")
    # Trying every pattern is slow, so it is done on one text of each shape.
    shapes = {re.sub(r"[^\W\d]+", "a", re.sub(r"\d{1,2}", "0", text)): text for text in texts}
    examples = [text for shape, text in sorted(shapes.items()) if "0" in shape][:8]
    ranked: list[tuple[int, float, int, TimeFormat]] = []
    for date in _DATES:
        fitting = (date + time for time in _TIMES if any(map(TimeFormat("", (date + time,)).read, examples)))
        candidate = TimeFormat("TIMESTAMP", tuple(fitting))
        times = list(filter(None, map(candidate.read, texts)))
        if len(times) > len(texts) / 2:
            ranked.append(
                (-len(times), (max(times) - min(times)) / timedelta(days=1), len(ranked), candidate)
            )
    return min(ranked)[-1] if ranked else None
