"""The last pass of `cluster_rules`: the weight of the rows that each rule matches, as SQL would find them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.rules.conditions import Between, Bound, Condition, matching
from dbclust.reports.explaining.columns import column_of
from dbclust.reports.explaining.survey import ColumnSurvey
from dbclust.runtime.passes import Pass, Passes

Rules = Mapping[int, Sequence[Condition]]

# With more rules than this in a group, sorting its rows costs less than trying every rule on every row.
_FEW_RULES = 32


def count_matches(survey: ColumnSurvey, rules: Rules) -> Passes[Floats]:
    """Three rows, by cluster: its weight, the weight that its rule matches, and the weight of both at once."""
    counts: Floats = yield Pass(partial(_count, survey, rules), partial(np.sum, axis=0), "checking the rules")
    return counts


def rows_by_group(survey: ColumnSurvey, clusters: Ints) -> Iterable[tuple[Ints, range]]:
    """For each group that these rows lie in, its rows and all its clusters."""
    groups = survey.groups[clusters]
    order = np.argsort(groups, kind="stable")
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(groups[order])) + 1).tolist(), len(order)]):
        group = groups[order[start]]
        yield order[start:stop], range(*survey.groups.searchsorted([group, group + 1]))


def _count(survey: ColumnSurvey, rules: Rules, block: Any) -> Floats:
    clusters, weights = survey.clusters_of(block), survey.weights_of(block)
    values = _compared_values(survey, rules, block)
    counts = np.zeros((3, len(survey.rows)))
    counts[0] = np.bincount(clusters, weights, len(survey.rows))
    for rows, own in rows_by_group(survey, clusters):
        sorted_by = cache(partial(_sorted_by, values, rows))
        for cluster in filter(rules.__contains__, own):
            runtime.checkpoint()
            rule, tried = rules[cluster], rows
            ranges = [c for c in rule if isinstance(c, Between) and not c.takes_null]
            if ranges and len(own) > _FEW_RULES:
                tried = _within(ranges[0], *sorted_by(ranges[0].column))
            met = matching(rule, values, tried)
            counts[1:, cluster] = weights[met].sum(), weights[met[clusters[met] == cluster]].sum()
    return counts


def _sorted_by(values: Floats, rows: Ints, column: int) -> tuple[Ints, Floats]:
    ordered = rows[np.argsort(values[column, rows])]
    return ordered, values[column, ordered]


def _within(condition: Between, rows: Ints, values: Floats) -> Ints:
    start = values.searchsorted(condition.low.value) if condition.low else 0
    return rows[start : values.searchsorted(condition.high.value, "right") if condition.high else None]


def _compared_values(survey: ColumnSurvey, rules: Rules, block: Any) -> Floats:
    """(columns, rows). Only the columns that some rule asks about are filled."""
    bounds: dict[int, set[Bound]] = {}
    for condition in (condition for rule in rules.values() for condition in rule):
        own = (condition.low, condition.high) if isinstance(condition, Between) else ()
        bounds.setdefault(condition.column, set()).update(filter(None, own))
    values = np.empty((len(survey.columns), len(block)))
    for place, own_bounds in bounds.items():
        values[place] = survey.values_of(block, place)
        if own_bounds and survey.columns[place].is_sent_exactly:
            _settle_ties(values[place], column_of(block, place), sorted(own_bounds))
    return values


def _settle_ties(values: Floats, exact: Any, bounds: Sequence[Bound]) -> None:
    """Where a float is within rounding of a bound, put it on the side on which the exact number lies."""
    marks = np.array([bound.value for bound in bounds])
    nearest = np.searchsorted(marks[:-1] / 2 + marks[1:] / 2, values)
    rows = np.flatnonzero(np.abs(values - marks[nearest]) <= 1e-15 * np.abs(values))
    coded = exact.take(rows).dictionary_encode()
    _, firsts, places = np.unique(coded.indices.to_numpy(), return_index=True, return_inverse=True)
    settled = []
    for number, place in zip(coded.dictionary.to_pylist(), nearest[rows[firsts]], strict=True):
        bound = bounds[place]
        side = bound.value if number == bound.number else np.inf if number > bound.number else -np.inf
        settled.append(np.nextafter(bound.value, side))
    values[rows] = np.array(settled)[places]
