"""Whether two samples differ: by much, and by more than chance explains.

Chance is judged by the likelihood ratio of the two samples, so that the baseline's own error counts too. The log of
that ratio passes x with a chance of about exp(-x) at most (Chernoff's bound).
"""

import math
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.points import Flags, Floats

FALSE_ALARMS = 0.01  # for the whole report
SHARE_ODDS = 1.5
DISTANCE_ODDS = 2.0
WHOLE_PSI = 0.1

_SPARSE_MEAN = 1.4  # the most that a cell adds to twice the log ratio, on average


class Rates(NamedTuple):
    """Shares of some rows, and how many rows of equal weight would say as much."""

    shares: Floats
    rows: Floats


def evidence_needed(tests: int) -> float:
    return math.log(max(1, tests) / FALSE_ALARMS)


def has_risen(before: Rates, now: Rates, odds: float, needed: float) -> Flags:
    is_large = now.shares * (1 - before.shares) > odds * before.shares * (1 - now.shares)
    return is_large & (log_ratios(before, now) + log_ratios(_others(before), _others(now)) > needed)


def has_changed(before: Rates, now: Rates, odds: float, needed: float) -> Flags:
    return has_risen(before, now, odds, needed) | has_risen(now, before, odds, needed)


def are_unlike(log_ratio: Floats, cells: Floats, needed: float) -> Flags:
    """From the total of some cells' `log_ratios`, by Laurent and Massart's bound on chi-squared."""
    mean = _SPARSE_MEAN * np.maximum(cells - 1, 0)
    return np.asarray(2 * log_ratio > mean + 2 * np.sqrt(mean * needed) + 2 * needed)


def log_ratios(before: Rates, now: Rates) -> Floats:
    """What each cell adds to the log likelihood ratio of two rates against one. NaN where there is no row."""
    pooled = (before.shares * before.rows + now.shares * now.rows) / (before.rows + now.rows)
    first, second = (np.where(s > 0, rows * s * np.log(s / pooled), s) for s, rows in (before, now))
    return np.asarray(first + second)


def stability(before: Rates, now: Rates) -> Floats:
    """Each cell's part of the population stability index. An empty one is taken to hold up to half a row."""
    old = np.where(before.shares == 0, np.minimum(now.shares, 0.5 / before.rows), before.shares)
    new = np.where(now.shares == 0, np.minimum(before.shares, 0.5 / now.rows), now.shares)
    return np.where(new == old, 0.0, (new - old) * np.log(new / old))


def _others(rates: Rates) -> Rates:
    return rates._replace(shares=np.maximum(1 - rates.shares, 0))
