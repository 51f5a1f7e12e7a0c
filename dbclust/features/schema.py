"""A relation's columns, and what each could be to a method."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

_INTEGER = r"U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|DECIMAL\(\d+, ?0\)"
_REAL = r"FLOAT|DOUBLE|DECIMAL\(\d+, ?\d+\)"
_KINDS = {
    "integer": _INTEGER,
    "real": _REAL,
    "vector": rf"(?:{_INTEGER}|{_REAL})\[\d*\]",
    "point": r"GEOMETRY(?:\(.*\))?",
    "boolean": "BOOLEAN",
    "time": r"DATE|INTERVAL|TIME[A-Z_ ]*",
    "text": r"VARCHAR(?: COLLATE .*)?",
    "enum": r"ENUM\(.*\)",
}
NUMBERS = ("integer", "real")
SEQUENCES = ("vector", "point")
CATEGORIES = ("text", "enum")
_SMALL_INTEGERS = ("TINYINT", "UTINYINT", "SMALLINT", "USMALLINT", "INTEGER", "UINTEGER")
# Types whose every value is a DOUBLE too, so that they can be ordered as they are.
EXACT_AS_DOUBLE = (*_SMALL_INTEGERS, "FLOAT", "DOUBLE")
EXACT_AS_BIGINT = (*_SMALL_INTEGERS, "BIGINT", "BOOLEAN")
# Text that casts to a number as it stands.
PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


class SourceColumn(NamedTuple):
    """type: as DuckDB writes it. kind: a key of `_KINDS`, or "other"."""

    name: str
    type: str
    kind: str
    position: int

    def as_type(self, type_: str) -> "SourceColumn":
        return self._replace(type=type_, kind=_kind(type_))

    @property
    def length(self) -> int | None:
        """How many elements an array's type says it has. A list's does not say."""
        digits = self.type.rpartition("[")[2].rstrip("]")
        return int(digits) if self.kind == "vector" and digits else None


@dataclass(frozen=True)
class Schema:
    columns: tuple[SourceColumn, ...]

    @classmethod
    def of(cls, names_and_types: Iterable[Sequence[str]]) -> "Schema":
        columns = enumerate(names_and_types)
        return cls(tuple(SourceColumn(name, type_, _kind(type_), place) for place, (name, type_) in columns))

    def get(self, name: str) -> SourceColumn | None:
        """An exact match, or else one in another letter case."""
        matches = [column for column in self.columns if column.name.lower() == name.lower()]
        return min(matches, key=lambda column: column.name != name, default=None)

    def listed(self) -> str:
        """The names, for a message."""
        return show([column.name for column in self.columns[:30]]) + " and more" * (len(self.columns) > 30)

    def find(self, name: str, option: str) -> SourceColumn:
        column = self.get(name)
        if column is None and len(name) > 2 and name[0] == name[-1] == '"':
            column = self.get(name[1:-1].replace('""', '"'))
        if column is not None:
            return column
        names = [column.name for column in self.columns]
        pieces = [piece.strip() for piece in name.split(",")]
        if all(map(self.get, pieces)):
            advice = f"Did you mean {option} := {show(pieces if len(pieces) > 1 else pieces[0])}?"
        elif any(map(self.get, re.split(r"\W+", name))) and re.search(r"[-+*/(.:]| desc$", name.lower()):
            advice = "For an expression or a field, select it under a name in a query as the source."
        elif close := difflib.get_close_matches(name, names, 1):
            advice = f"Did you mean {show(close[0])}?"
        else:
            advice = f"It has {self.listed()}."
        raise ArgumentError(f"{option} names {show(name)}, but the source has no such column. {advice}")


def alias(column: SourceColumn) -> str:
    """Inside a plan, source columns go by position, so that no name of the user's meets one of ours."""
    return f"c{column.position}"


@lru_cache(maxsize=256)
def _kind(type_: str) -> str:
    return next((kind for kind, form in _KINDS.items() if re.fullmatch(form, type_, re.DOTALL)), "other")
