"""The kinds of value that an option takes. Each checks a value and says what it allows."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

import duckdb

from dbclust.algorithms.distances.table import ALL_METRICS, Metric


class Kind:
    # Its lists of numbers are points in the user's units, which the method receives as it does the rows.
    in_feature_space = False

    def allowed(self) -> str:
        """What fits, to follow "must be"."""
        raise NotImplementedError

    def advice(self, value: Any) -> str:
        """What else to tell someone who gave this value, which does not fit."""
        return ""

    def covers(self, other: "Kind") -> bool:
        """Whether it takes every value that `other` takes."""
        return self == other

    def kind_of(self, value: Any) -> "Kind | None":
        """The kind that reads `value`."""
        return None if self.read(value) is None else self

    def read(self, value: Any) -> Any:
        """The value as the method takes it, or None if it does not fit. `value` is decoded JSON."""
        raise NotImplementedError


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and not math.isnan(value)


@dataclass(frozen=True)
class Whole(Kind):
    least: int = 1
    most: int = 2**63 - 1

    def allowed(self) -> str:
        limit = "up" if self.most == Whole.most else f"to {self.most:,}"
        return f"a whole number from {self.least} {limit}"

    def covers(self, other: Kind) -> bool:
        return isinstance(other, Whole) and self.least <= other.least and other.most <= self.most

    def read(self, value: Any) -> int | None:
        fits = _is_number(value) and self.least <= value <= self.most and value == int(value)
        return int(value) if fits else None


@dataclass(frozen=True)
class WholeList(Kind):
    """Read as its distinct values, from the least up."""

    most_values: int

    def allowed(self) -> str:
        return f"a list of up to {self.most_values:,} whole numbers from 1 up, such as [2, 4, 8]"

    def read(self, value: Any) -> list[int] | None:
        values = [Whole().read(own) or 0 for own in (value if isinstance(value, list) else [value])]
        return sorted(set(values)) if 0 < len(values) <= self.most_values and all(values) else None


@dataclass(frozen=True)
class Real(Kind):
    """A finite number from 0 up."""

    zero: bool = False
    below: float = math.inf

    def allowed(self) -> str:
        limit = "" if math.isinf(self.below) else f" and below {self.below:g}"
        return f"a finite number {'from 0 up' if self.zero else 'above 0'}{limit}"

    def covers(self, other: Kind) -> bool:
        is_alike = isinstance(other, type(self)) and isinstance(other, Length) == isinstance(self, Length)
        return is_alike and isinstance(other, Real) and other.zero <= self.zero and other.below <= self.below

    def read(self, value: Any) -> float | None:
        fits = _is_number(value) and (value > 0 or (self.zero and value == 0)) and value < self.below
        return float(value) if fits else None


_METRES_IN = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), "1"),
    **dict.fromkeys(("km", "kilometre", "kilometres", "kilometer", "kilometers"), "1000"),
    **dict.fromkeys(("mi", "mile", "miles"), "1609.344"),
    **dict.fromkeys(("ft", "foot", "feet"), "0.3048"),
    "nmi": "1852",
}
_WITH_UNIT = re.compile(r"((?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,3})?)\s*([a-z]+)")


@dataclass(frozen=True)
class Length(Real):
    """A distance in the metric's units. Text such as '5 km' is read as metres: see `calls.check_units`."""

    def advice(self, value: Any) -> str:
        hint = " Under haversine it is in metres, or has a unit, as in '5 km': m, km, mi, ft or nmi."
        return hint if isinstance(value, str) else ""

    def read(self, value: Any) -> float | None:
        found = _WITH_UNIT.fullmatch(value.strip().lower()) if isinstance(value, str) else None
        if found and found[2] in _METRES_IN:
            value = float(Decimal(found[1]) * Decimal(_METRES_IN[found[2]]))  # so '1.1 km' is exactly 1100
        return super().read(value)


@dataclass(frozen=True)
class Distance(Length):
    """A length that kernels square, so its square must not vanish."""

    def allowed(self) -> str:
        return f"{super().allowed()} (at least 1e-150)"

    def read(self, value: Any) -> float | None:
        distance = super().read(value)
        return None if distance and distance < 1e-150 else distance


class Microseconds(float):
    """A length of time that was given as an interval."""


@dataclass(frozen=True)
class Duration(Kind):
    """An interval for a column of dates or times; a plain number, in its units, for a numeric one."""

    def allowed(self) -> str:
        return "an interval such as INTERVAL 10 MINUTE, or a number for a numeric time column; not negative"

    def read(self, value: Any) -> float | None:
        if not isinstance(value, str):
            return Real(zero=True).read(value)
        months, length = _read_interval(value)
        return None if months or length is None or length < 0 else Microseconds(length)

    def advice(self, value: Any) -> str:
        months, length = _read_interval(value) if isinstance(value, str) else (0, None)
        if length is None or months <= 0 or length < 0:
            return ""
        days = months // 12 * 366 + months % 12 * 31 + math.ceil(length / 86_400e6)
        return f" Months differ in length, so give it in days: INTERVAL {days} DAY covers the longest."


@lru_cache(maxsize=64)
def _read_interval(text: str) -> tuple[int, int | None]:
    """Its months, and the rest in microseconds."""
    query = """SELECT coalesce(12 * year(whole) + month(whole), 0) AS months, epoch_us(whole - to_months(months))
        FROM (SELECT TRY_CAST(? AS INTERVAL) AS whole)"""
    with duckdb.connect(config={"threads": 1}) as parser:
        [(months, length)] = parser.execute(query, [text]).fetchall()
    return months, length


@dataclass(frozen=True)
class Choice(Kind):
    words: tuple[str, ...]

    def allowed(self) -> str:
        quoted = [f"'{word}'" for word in self.words]
        return " or ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))

    def read(self, value: Any) -> str | None:
        return value.lower() if isinstance(value, str) and value.lower() in self.words else None


@dataclass(frozen=True)
class MetricChoice(Choice):
    @classmethod
    def of(cls, metrics: Iterable[Metric]) -> "MetricChoice":
        return cls(tuple(metric.name for metric in metrics))

    def advice(self, value: Any) -> str:
        wanted = next((metric for metric in ALL_METRICS if metric.name == str(value).lower()), None)
        if wanted is None or wanted.is_squared:
            return ""
        mixed = " For mixed columns here, leave metric out and add scale := 'auto'." * wanted.scales_by_range
        return f" This needs means, which {wanted.name} does not have; kmedoids, agnes and hdbscan do without.{mixed}"


@dataclass(frozen=True)
class ColumnWeights(Kind):
    def allowed(self) -> str:
        return "a struct of columns' weights, such as {'income': 2}, each 0 or from 1e-12 to 1e12"

    def read(self, value: Any) -> dict[str, float] | None:
        fits = isinstance(value, dict) and all(
            _is_number(weight) and (weight == 0 or 1e-12 <= weight <= 1e12) for weight in value.values()
        )
        return {name: float(weight) for name, weight in value.items()} if fits else None


@dataclass(frozen=True)
class Boolean(Kind):
    def allowed(self) -> str:
        return "true or false"

    def read(self, value: Any) -> bool | None:
        return {"true": True, "false": False}.get(str(value).lower())


@dataclass(frozen=True)
class Text(Kind):
    meaning: str = "a name"

    def allowed(self) -> str:
        return self.meaning

    def read(self, value: Any) -> str | None:
        return value if isinstance(value, str) and value.strip() else None


@dataclass(frozen=True)
class Relation(Text):
    """A table to read. The planner is told its columns."""

    meaning: str = "a table's name, a file's path or a query, as text"


@dataclass(frozen=True)
class Column(Text):
    """A source column beside the features. The method receives its values as floats, one a point.

    number: the value. time: microseconds, or a number as it is.
    order: numbers that sort and tie as the values do.
    category: numbers that tie as the values do.
    A row with a NULL there is left out, and gets NULL, except under `previous`.
    """

    meaning: str = "a column's name"
    reading: Literal["number", "time", "order", "category"] = "number"


@dataclass(frozen=True)
class Names(Kind):
    may_be_empty: bool = True

    def allowed(self) -> str:
        return "a column's name or a list of names"

    def read(self, value: Any) -> list[str] | None:
        names = [value] if isinstance(value, str) else value
        fits = isinstance(names, list) and all(isinstance(name, str) for name in names)
        return names if fits and (names or self.may_be_empty) else None


@dataclass(frozen=True)
class Either(Kind):
    """The first of several kinds that fits."""

    kinds: tuple[Kind, ...]

    def allowed(self) -> str:
        return ", or ".join(kind.allowed() for kind in self.kinds)

    def advice(self, value: Any) -> str:
        return "".join(dict.fromkeys(kind.advice(value) for kind in self.kinds))

    def kind_of(self, value: Any) -> Kind | None:
        return next((kind for kind in self.kinds if kind.read(value) is not None), None)

    def read(self, value: Any) -> Any:
        kind = self.kind_of(value)
        return None if kind is None else kind.read(value)


def cluster_count(most: int = Whole.most) -> Either:
    """The kind of every method's `k`."""
    return Either((Whole(1, most), Choice(("auto",))))
