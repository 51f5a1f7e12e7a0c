"""What a call asks for, and the arithmetic by which some limits can be refused unseen."""

import math
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.limits.evening import Window
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.runtime.errors import DataError

_WEIGHT_ROUNDING = 1e-9  # ten weights of 0.1 must fit a max_size of 1


class Limits(NamedTuple):
    min_size: float | None = None
    max_size: float | None = None
    balanced: bool | None = False
    max_radius: float | None = None

    @property
    def bound_sizes(self) -> bool:
        return bool(self.min_size or self.max_size or self.balanced)


class KMeansOptions(NamedTuple):
    """The options of plain k-means. `init` is a way of seeding, or one group's centres as (1, k, d)."""

    init: str | Floats
    n_init: int
    max_iter: int
    tol: float | None
    seed: int


def figure(number: float) -> str:
    return f"{number:,.12g}"


class SizeLimits(NamedTuple):
    """A group's weights as whole `amounts` of their greatest common `unit`, and the window that the limits allow."""

    amounts: Ints
    unit: float
    window: Window
    limits: Limits

    @classmethod
    def of(cls, weights: Floats, limits: Limits) -> "SizeLimits":
        exponent = 54 - math.frexp(weights.sum())[1]  # every sum of weights is exact, so these are whole
        amounts = np.ceil(np.ldexp(weights, exponent)).astype(np.int64)
        divisor = int(np.gcd.reduce(amounts))
        amounts //= divisor
        unit, total = math.ldexp(divisor, -exponent), int(amounts.sum())
        slack = 0 if unit.is_integer() else _WEIGHT_ROUNDING
        low = math.ceil(min((limits.min_size or 0) / unit * (1 - slack), total + 1))
        high = math.floor(min((limits.max_size or math.inf) / unit * (1 + slack), total))
        return cls(amounts, unit, Window(low, high), limits)

    def fewest_clusters(self) -> int:
        """No fewer can keep to max_size."""
        if (heaviest := self.amounts.max()) > self.window.high:
            raise DataError(
                f"a row weighs {figure(heaviest * self.unit)}, which is over max_size, and a row is never divided. "
                f"Raise max_size to {figure(heaviest * self.unit)}, or leave such rows out."
            )
        over_half = int(np.count_nonzero(2 * self.amounts > self.window.high))
        return max(-(-int(self.amounts.sum()) // self.window.high), over_half)

    def check(self, k: int) -> None:
        total, fewest, (low, high) = int(self.amounts.sum()), self.fewest_clusters(), self.window
        are_counts = self.unit == 1 and self.amounts.max() == 1
        have = f"there are {total:,} rows" if are_counts else f"the rows weigh {figure(total * self.unit)}"
        if k * high < total:
            raise DataError(
                f"{have}, but {k:,} clusters of at most {figure(high * self.unit)} hold only "
                f"{figure(k * high * self.unit)}. Raise max_size to {figure(-(-total // k) * self.unit)} or k to "
                f"{fewest:,}, or leave k out."
            )
        if self.limits.min_size and k * low > total:
            least = max(low * self.unit, self.limits.min_size)
            ways = [f"min_size to {figure(total // k * self.unit)}"] * (total >= k)
            ways += [f"k to {total // low:,}"] * (total // low >= fewest)
            raise DataError(
                f"{have}, but {k:,} clusters of at least {figure(least)} need {figure(k * least)}. "
                + (f"Lower {' or '.join(ways)}." if ways else "Leave min_size out.")
            )

    def refusal(self, sizes: Ints) -> DataError:
        """For the nearest assignment that was found."""
        listed = [figure(size * self.unit) for size in np.sort(sizes)[::-1].tolist()]
        shown = ", ".join(text.replace(",", "") for text in listed[:20]) + ", ..." * (len(listed) > 20)
        ways = [f"max_size := {listed[0].replace(',', '')}"] * int(sizes.max() > self.window.high)
        ways += [f"min_size := {listed[-1].replace(',', '')}"] * int(0 < sizes.min() < self.window.low)
        return DataError(
            f"found no way to keep {len(sizes):,} clusters of whole rows within the limits. The nearest has the sizes "
            f"{shown}. Try {' and '.join(ways) or 'no min_size'}, or another k."
        )
