"""Moving a rule's bounds to round numbers, where that costs next to no F1."""

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from dbclust.algorithms.primitives.points import Flags, Floats
from dbclust.algorithms.rules.conditions import Among, Between, Bound, Condition, matching

# Gives a value's round neighbours, each with how many digits finer it is than the roundest, from 0 up.
Ruler = Callable[[float], Iterator[tuple[float, Bound]]]

# The F1 that a bound must gain for each further digit, and what a rule that makes no mistake is worth beyond its F1.
_DIGIT_COST = 0.001
_PERFECT_BONUS = 0.004
# SQL reads so many digits into the same float that Python does.
_MOST_DIGITS = 15


def with_bonus(scores: Any) -> Any:
    return scores + _PERFECT_BONUS * (scores > 1 - 1e-12)


def exact_bound(value: float) -> Bound:
    return Bound(Decimal(value), value)


def round_numbers(
    value: float, finest: int = -300, largest: float = 1e300, is_single: bool = False
) -> Iterator[tuple[float, Bound]]:
    """A `Ruler` of multiples of 10 and 5 times a power of ten, down to `10 ** finest`.

    is_single: the column is a FLOAT, with which SQL compares a number as a FLOAT.
    """
    exact = Decimal(value)
    top = max(exact.adjusted() + 1, finest)
    for halves in range(2 * (7 if is_single else _MOST_DIGITS) + 1):
        power = top - (halves + 1) // 2
        if power < finest:
            return
        step = Decimal(5 if halves % 2 else 1).scaleb(power)
        below = math.floor(exact / step)
        for number in (below * step, (below + 1) * step):
            if abs(near := float(number)) < largest:
                yield halves / 2, Bound(number, float(np.float32(near)) if is_single else near)


def round_times(value: float, units: Sequence[str]) -> Iterator[tuple[float, Bound]]:
    """A `Ruler` of microseconds that are whole in one of NumPy's units of time, within the years 1 to 9999."""
    moment = np.datetime64(int(min(max(value, -6.2e16), 2.5336e17)), "us")
    for digits, unit in enumerate(units):
        below = moment.astype(f"datetime64[{unit}]")
        for whole in (below, below + np.timedelta64(1, unit)):  # type: ignore[call-overload]
            microseconds = int(whole.astype("datetime64[us]").astype(np.int64))
            yield digits, Bound(Decimal(microseconds), float(microseconds))


def round_bounds(
    conditions: Sequence[Condition],
    values: Floats,
    weights: Floats,
    is_member: Flags,
    rulers: Sequence[Ruler | None],
) -> list[Condition]:
    """One bound at a time, each given the others as they then stand. One that does nothing is dropped."""
    rule, size = list(conditions), weights[is_member].sum()
    for place, condition in enumerate(rule):
        if isinstance(condition, Between) and (ruler := rulers[condition.column]):
            rows = matching(rule[:place] + rule[place + 1 :], values, np.arange(len(weights)))
            tally = _Tally(values[condition.column, rows], weights[rows], is_member[rows], size, condition)
            rule[place] = tally.rounded(condition, ruler)
    return [c for c in rule if not (isinstance(c, Among) and c.is_negated and c.takes_null and not c.codes)]


class _Tally:
    """Running sums along one column, over the rows that the other conditions match, give any range's F1."""

    def __init__(self, values: Floats, weights: Floats, is_member: Flags, size: float, own: Between) -> None:
        known = ~np.isnan(values)
        self._levels, places = np.unique(values[known], return_inverse=True)
        both = (weights * is_member, weights)
        self._found, self._matched = (np.r_[0, np.bincount(places, w[known]).cumsum()] for w in both)
        self._found_null, self._matched_null = (w[~known].sum() * own.takes_null for w in both)
        self._size = size

    def rounded(self, condition: Between, ruler: Ruler) -> Condition:
        low = self._best(ruler, True, condition.high, may_be_strict=False)
        high = self._best(ruler, False, low, may_be_strict=low is None)
        if high is None:  # BETWEEN includes its ends, so only a lone bound can be strict
            low = self._best(ruler, True, None, may_be_strict=True)
        if low is None and high is None:
            return Among(condition.column, (), True, condition.takes_null)
        return condition._replace(low=low, high=high)

    def _cut(self, bound: Bound | None, is_low: bool) -> int:
        """How many levels lie below it."""
        if bound is None:
            return 0 if is_low else len(self._levels)
        return int(self._levels.searchsorted(bound.value, "right" if is_low == bound.is_strict else "left"))

    def _best(self, ruler: Ruler, is_low: bool, other: Bound | None, may_be_strict: bool) -> Bound | None:
        fixed, sign = self._cut(other, not is_low), -1 if is_low else 1
        found = (sign * (self._found - self._found[fixed])).clip(0) + self._found_null
        matched = (sign * (self._matched - self._matched[fixed])).clip(0) + self._matched_null
        scores = with_bonus(2 * found / (self._size + matched))
        cut = int(scores.argmax())
        beside = [level for level in self._levels[max(cut - 1, 0) : cut + 1].tolist() if math.isfinite(level)]
        middle = sum(level / len(beside) for level in beside)

        # Among equals, the one nearest the middle of the gap wins, and then `>=` or `<`.
        best, best_merit = None, (scores[self._cut(None, is_low)] + _DIGIT_COST / 2, 0.0, False)
        for digits, bound in ruler(middle):
            if scores[cut] - _DIGIT_COST * digits < best_merit[0]:
                break
            nearness = -float(f"{abs(bound.value - middle):.4g}")
            for option in (bound, bound._replace(is_strict=True))[: 1 + may_be_strict]:
                score = scores[self._cut(option, is_low)] - _DIGIT_COST * digits
                if (merit := (score, nearness, option.is_strict != is_low)) > best_merit:
                    best, best_merit = option, merit
        return best
