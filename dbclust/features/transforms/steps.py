"""The transforms. Each is a named tuple of arrays whose first axis is the group, which is all that a model stores.

`apply` and `invert` take arrays that have either one row for all the values, or one for each. `shapes` are
those of one group's arrays, against which a stored model is checked.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from dbclust.algorithms.primitives import tails
from dbclust.algorithms.primitives.points import Floats

# A feature that varies by under this share of its size holds nothing but rounding.
ROUNDING = 1e-13
# Where a value lies that departs from a constant feature: past any radius in scaled units, yet near enough that the
# other features still tell the centres apart.
FAR_OUT = 1000.0


class Transform(Protocol):
    @property
    def _fields(self) -> tuple[str, ...]: ...

    def __iter__(self) -> Iterator[Any]: ...

    def apply(self, values: Floats) -> Floats: ...

    def invert(self, values: Floats) -> Floats: ...


class Impute(NamedTuple):
    """Fills gaps. A feature of which the group had no value has the median NaN, and is 0 for all its rows."""

    medians: Floats

    @staticmethod
    def shapes(width: int) -> list[tuple[int, ...]]:
        return [(width,)]

    def apply(self, values: Floats) -> Floats:
        return np.where(np.isfinite(values) & np.isfinite(self.medians), values, np.nan_to_num(self.medians))

    def invert(self, values: Floats) -> Floats:
        return np.where(np.isfinite(self.medians), values, np.nan)


class TameTails(NamedTuple):
    """curves: see `tails`."""

    curves: Floats

    @staticmethod
    def shapes(width: int) -> list[tuple[int, ...]]:
        return [(width, len(tails.STRAIGHT))]

    def apply(self, values: Floats) -> Floats:
        return tails.tame(values, self.curves)

    def invert(self, values: Floats) -> Floats:
        return tails.untame(values, self.curves)


class Scale(NamedTuple):
    """A feature that was constant has an infinite divisor, and scales to 0.

    departures: (groups, 1). Such a feature has no unit, so any other value scales to plus or minus this.
    """

    offsets: Floats
    divisors: Floats
    departures: Floats

    @staticmethod
    def shapes(width: int) -> list[tuple[int, ...]]:
        return [(width,), (width,), (1,)]

    def apply(self, values: Floats) -> Floats:
        scaled = values - self.offsets
        is_constant = np.isinf(self.divisors)
        if not is_constant.any():
            scaled /= self.divisors
            return scaled
        departs = is_constant & (np.abs(scaled) > 2 * ROUNDING * np.abs(self.offsets))
        return np.where(departs, np.copysign(self.departures, scaled), scaled / self.divisors)

    def invert(self, values: Floats) -> Floats:
        restored: Floats = self.offsets + values * np.nan_to_num(self.divisors, posinf=0.0)
        return restored


class Weigh(NamedTuple):
    factors: Floats

    @staticmethod
    def shapes(width: int) -> list[tuple[int, ...]]:
        return [(width,)]

    def apply(self, values: Floats) -> Floats:
        return values * self.factors

    def invert(self, values: Floats) -> Floats:
        return values / self.factors


# By the names that stored models use, which must never change.
TRANSFORMS: dict[str, Any] = {"impute": Impute, "tame_tails": TameTails, "scale": Scale, "weigh": Weigh}
