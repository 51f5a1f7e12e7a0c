"""How a call's `key` and `pairs` are sent, as far as names and types tell.

Python gets each key as a code: an int64 that sorts as the key does. A whole number is its own code. Any other key
is ranked by SQL, from 1, so that SQL decides what is equal under any type and collation.
"""

from enum import Enum, auto
from typing import NamedTuple

from dbclust.features.choice import Selection
from dbclust.features.schema import EXACT_AS_BIGINT, NUMBERS, Schema, SourceColumn
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show


class Comparison(Enum):
    """How the keys of the pairs are matched with those of the source."""

    AS_CODES = auto()
    AS_THEY_ARE = auto()
    AS_TEXT = auto()  # their types differ, as those of two CSV files may


class PairColumns(NamedTuple):
    """`key` is a column of the source, and the others are of the pairs."""

    key: SourceColumn
    first: SourceColumn
    second: SourceColumn
    value: SourceColumn | None

    @classmethod
    def of(cls, selection: Selection, pairs: Schema, meaning: str) -> "PairColumns":
        """`meaning` is what a pair's value is."""
        if not 2 <= len(pairs.columns) <= 3:
            raise ArgumentError(
                f"pairs must have two columns of keys, and may have a third with a {meaning}, but it has "
                f"{pairs.listed()}. Select those in a query, as in pairs := 'SELECT a, b, {meaning} FROM matches'."
            )
        first, second, *values = pairs.columns
        if values and values[0].kind not in NUMBERS and values[0].type != '"NULL"':
            raise ArgumentError(
                f"the third column of pairs is a {meaning}, but {show(values[0].name)} is of type {values[0].type}. "
                "Cast it to DOUBLE in the query of pairs, or select only the two keys."
            )
        for option, unread in selection.unread.items():
            raise ArgumentError(
                f"{option} names {show(unread.column.name)}, which is text. Cast it in a query as the source."
            )
        return cls(selection.auxiliaries["key"].column, first, second, next(iter(values), None))

    @property
    def comparison(self) -> Comparison:
        keys = (self.key, self.first, self.second)
        if all(column.type in EXACT_AS_BIGINT and column.kind == "integer" for column in keys):
            return Comparison.AS_CODES
        are_alike = len({column.type for column in keys}) == 1 or all(
            column.kind in NUMBERS for column in keys
        )
        are_moments = all(column.type.startswith(("DATE", "TIMESTAMP")) for column in keys)
        are_nested = all(column.type.startswith("STRUCT") or column.type.endswith("]") for column in keys)
        return Comparison.AS_THEY_ARE if are_alike or are_moments or are_nested else Comparison.AS_TEXT
