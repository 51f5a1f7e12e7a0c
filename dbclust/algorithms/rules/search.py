"""The search for a cluster's rule: a local search from several first conditions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.points import Flags, Floats, Ints
from dbclust.algorithms.primitives.segments import bounds_of
from dbclust.algorithms.rules.best_bins import NULL_BIN, UNLISTED_BIN, Binned, best_bins
from dbclust.algorithms.rules.conditions import UNLISTED, Among, Between, Condition
from dbclust.algorithms.rules.rounding import Ruler, exact_bound, round_bounds, with_bonus

# The F1 that a rule must gain for each condition.
_CONDITION_COST = 0.002
_STARTS = 8
_MOST_CUTS = 200
# Among many values, some fall in one cluster by chance. One must then put so many rows right to be named.
_MANY_VALUES, _ROWS_BY_CHANCE = 50, 4


class RankedRows:
    """A group's rows, with each value as its rank in its column. NULL is rank 0, and `levels[c][r - 1]` rank r.

    rulers: by column, its round numbers, or None for a category.
    copies: how many rows of the table each is. A value that only one row has is a key, and no rule names it.
    """

    def __init__(
        self, values: Floats, weights: Floats, copies: Floats, rulers: Sequence[Ruler | None]
    ) -> None:
        self.values, self.weights, self.copies, self.rulers = values, weights, copies, rulers
        self.levels: list[Floats] = []
        self.ranks = np.zeros(values.shape, np.int32)
        for column, ruler, ranks in zip(values, rulers, self.ranks, strict=True):
            known = ~np.isnan(column)
            levels, places = np.unique(column[known], return_inverse=True)
            if ruler is None:
                is_named = (np.bincount(places, copies[known]) > 1) & (levels != UNLISTED)
                levels, places = np.r_[UNLISTED, levels[is_named]], (is_named.cumsum() * is_named)[places]
            ranks[known] = places + 1
            self.levels.append(levels)


class _Rule(NamedTuple):
    """taken, costs: by column, the bins that meet its condition and the cost of its wording."""

    taken: Mapping[int, Flags]
    costs: Mapping[int, float]
    score: float

    @property
    def merit(self) -> float:
        return float(with_bonus(self.score)) - sum(self.costs.values()) - _CONDITION_COST * len(self.costs)


def find_rule(rows: RankedRows, is_member: Flags, most_conditions: int) -> list[Condition]:
    """At most one condition a column. Those that keep the most other rows out come first."""
    if is_member.all() or not is_member.any() or not rows.rulers:
        return []
    binned, first_ranks = _bin(rows, is_member)
    search = _Search(binned, most_conditions)
    starts = sorted(search.extensions(search.no_rule), key=lambda rule: -rule.merit)[:_STARTS]
    best = max([search.no_rule, *map(search.improve, starts)], key=lambda rule: rule.merit)
    found = [_condition(rows, column, taken, first_ranks[column]) for column, taken in best.taken.items()]
    found = round_bounds(found, rows.values, rows.weights, is_member, rows.rulers)
    return sorted(found, key=lambda c: (rows.weights[c.holds(rows.values[c.column])].sum(), c.column))


def _bin(rows: RankedRows, is_member: Flags) -> tuple[Binned, list[Ints]]:
    """A best bound lies at a member's value, so bins are cut there. Also gives the rank at which each bin starts."""
    bins, first_ranks = np.empty(rows.ranks.shape, np.uint16), []
    members = np.flatnonzero(is_member)
    for column, (ranks, levels) in enumerate(zip(rows.ranks, rows.levels, strict=True)):
        if rows.rulers[column] is None or len(levels) <= 2 * _MOST_CUTS:
            firsts, bins[column] = np.arange(len(levels) + 2), ranks
        else:
            own = np.sort(ranks[members])
            cuts = own[np.arange(_MOST_CUTS + 1) * (len(own) - 1) // _MOST_CUTS]
            firsts = np.unique(np.concatenate([[0, 1, len(levels) + 1], cuts, cuts + 1]))
            bins[column] = np.arange(len(firsts) - 1, dtype=np.uint16).repeat(np.diff(firsts)).take(ranks)
        first_ranks.append(firsts)
    counts, size = np.array([len(firsts) - 1 for firsts in first_ranks]), rows.weights[members].sum()
    is_ordered = np.array([ruler is not None for ruler in rows.rulers])
    by_chance = _ROWS_BY_CHANCE * size / rows.copies[members].sum()
    least_gains = np.where(~is_ordered & (counts > _MANY_VALUES), by_chance, 0.0)
    return Binned(
        bins, bounds_of(counts), is_ordered, least_gains, rows.weights, is_member, size
    ), first_ranks


class _Search:
    def __init__(self, binned: Binned, most_conditions: int) -> None:
        self._binned, self._most_conditions = binned, most_conditions
        self._known: dict[frozenset[tuple[int, bytes]], tuple[float, list[_Rule]]] = {}
        self.no_rule = self._scored({}, {})

    def improve(self, rule: _Rule) -> _Rule:
        """Add, drop or replace one condition at a time, while that helps."""
        while True:
            shorter = [self._without(rule, column) for column in rule.taken]
            bases = [*shorter, rule] if len(rule.taken) < self._most_conditions else shorter
            near = [*shorter, *(longer for base in bases for longer in self.extensions(base))]
            best = max(near, key=lambda other: other.merit)
            if best.merit <= rule.merit + 1e-12:
                return rule
            rule = best

    def extensions(self, rule: _Rule) -> list[_Rule]:
        """The rule with the best condition on one more column, for the few best columns."""
        return self._explore(rule.taken, rule.costs)[1]

    def _without(self, rule: _Rule, column: int) -> _Rule:
        kept = [other for other in rule.taken if other != column]
        return self._scored({c: rule.taken[c] for c in kept}, {c: rule.costs[c] for c in kept})

    def _scored(self, taken: Mapping[int, Flags], costs: Mapping[int, float]) -> _Rule:
        return _Rule(taken, costs, self._explore(taken, costs)[0])

    def _explore(self, taken: Mapping[int, Flags], costs: Mapping[int, float]) -> tuple[float, list[_Rule]]:
        """A rule's F1 and its extensions. Searches from different starts soon meet, so these are remembered."""
        key = frozenset((column, bins.tobytes()) for column, bins in taken.items())
        if key not in self._known:
            runtime.checkpoint()
            binned, rows = self._binned, self._matching(taken)
            weights = binned.weights[rows]
            score = 2 * weights[binned.is_member[rows]].sum() / (binned.size + weights.sum())
            self._known[key] = score, list(self._extend(taken, costs, rows))
        return self._known[key]

    def _matching(self, taken: Mapping[int, Flags]) -> Ints:
        rows = None
        for column, is_taken in taken.items():
            bins = self._binned.bins[column]
            rows = (
                np.flatnonzero(is_taken.take(bins)) if rows is None else rows[is_taken.take(bins.take(rows))]
            )
        return np.arange(len(self._binned.weights)) if rows is None else rows

    def _extend(self, taken: Mapping[int, Flags], costs: Mapping[int, float], rows: Ints) -> Iterator[_Rule]:
        choices, starts = best_bins(self._binned, rows), self._binned.starts
        ranked = np.argsort(choices.costs - with_bonus(choices.scores), kind="stable").tolist()
        for column in [column for column in ranked if column not in taken][: 1 if taken else _STARTS]:
            bins = choices.taken[starts[column] : starts[column + 1]]
            yield _Rule(
                {**taken, column: bins}, {**costs, column: choices.costs[column]}, choices.scores[column]
            )


def _condition(rows: RankedRows, column: int, taken: Flags, first_ranks: Ints) -> Condition:
    levels, takes_null = rows.levels[column], bool(taken[NULL_BIN])
    if rows.rulers[column] is None:
        is_negated = bool(taken[UNLISTED_BIN])
        codes = levels[taken[UNLISTED_BIN:] != is_negated].astype(np.int64)
        return Among(column, tuple(codes.tolist()), is_negated, takes_null)
    if not len(bins := np.flatnonzero(taken[1:]) + 1):
        return Among(column, (), False, takes_null)
    low, high = levels[first_ranks[bins[0]] - 1], levels[first_ranks[bins[-1] + 1] - 2]
    return Between(column, exact_bound(low), exact_bound(high), takes_null)
