"""The conditions of a rule, and the rows that meet them.

Rows are a (columns, rows) matrix with NaN for NULL. A category is its code, or `UNLISTED`.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.points import Flags, Floats, Ints

UNLISTED = -1


class Bound(NamedTuple):
    """number: as it is written. value: the float that the column's values are compared with."""

    number: Decimal
    value: float
    is_strict: bool = False


class Between(NamedTuple):
    """A bound that is None is open."""

    column: int
    low: Bound | None
    high: Bound | None
    takes_null: bool

    def holds(self, values: Floats) -> Flags:
        met: Flags = ~np.isnan(values)
        if self.low:
            met &= values > self.low.value if self.low.is_strict else values >= self.low.value
        if self.high:
            met &= values < self.high.value if self.high.is_strict else values <= self.high.value
        return met | np.isnan(values) if self.takes_null else met


class Among(NamedTuple):
    """With no codes it asks only whether the value is NULL, which suits any column."""

    column: int
    codes: tuple[int, ...]
    is_negated: bool
    takes_null: bool

    def holds(self, values: Floats) -> Flags:
        return np.where(np.isnan(values), self.takes_null, np.isin(values, self.codes) != self.is_negated)


Condition = Between | Among


def matching(conditions: Sequence[Condition], values: Floats, rows: Ints) -> Ints:
    """Those of the rows that meet every condition."""
    for condition in conditions:
        rows = rows[condition.holds(values[condition.column].take(rows))]
    return rows
