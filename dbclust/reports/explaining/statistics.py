"""The passes of `cluster_profile`: each column's mean or shares in every cluster, and how far they stand out."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.means import means_of
from dbclust.algorithms.distances.metrics import EUCLIDEAN
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.segments import bounds_of, places_in_group
from dbclust.algorithms.primitives.sums import Sums, merge_sums, sum_by_label
from dbclust.algorithms.rules.conditions import UNLISTED
from dbclust.reports.explaining.columns import ColumnRole
from dbclust.reports.explaining.survey import ColumnSurvey, Totals, merge_totals
from dbclust.runtime.passes import Pass, Passes

# A share's standard deviation counts as at least that of a 10% share, or any rare value would stand out.
_LEAST_SHARE_DEVIATION = 0.3


class Facts(NamedTuple):
    """Some rows of a profile, all about one column. A category is a code, or `UNLISTED` for none.

    contrasts: the value less that of the group's other rows, in standard deviations.
    """

    clusters: Ints
    categories: Ints
    values: Floats
    overall: Floats
    contrasts: Floats


class Counts(NamedTuple):
    """sizes: by cluster. present, missing_rows: (columns, clusters), the weight with a value, the rows with none.
    sums: by column with a mean. shares: by text column, the weight of each cluster and category that meet.
    """

    sizes: Floats
    present: Floats
    missing_rows: Floats
    sums: dict[int, Sums]
    shares: dict[int, Totals]


def measure(survey: ColumnSurvey, most_categories: int) -> Passes[tuple[Counts, list[Facts]]]:
    counts: Counts = yield Pass(partial(_count, survey), _merge_counts, "adding up")
    overall = {place: _means(merge_sums([sums], [survey.groups])) for place, sums in counts.sums.items()}
    squares = yield Pass(partial(_squares, survey, overall), _merge_each, "measuring spread")
    facts = []
    for place, present in enumerate(counts.present):
        if place in counts.sums:
            deviations = np.sqrt(_means(squares[place]))
            facts.append(_mean_facts(survey, place, counts.sums[place], overall[place], deviations))
        elif place in counts.shares:
            facts.append(_share_facts(survey, place, counts.shares[place], present, most_categories))
        else:
            facts.append(_no_facts(np.flatnonzero(survey.rows)))
    return counts, facts


def gap_contrasts(survey: ColumnSurvey, counts: Counts, place: int) -> Floats:
    """By cluster, the contrast of its share of rows with no value in that column."""
    missing, sizes = counts.sizes - counts.present[place], _group_totals(survey, counts.sizes)
    overall = _ratio(_group_totals(survey, missing), sizes)
    return _contrasts(_ratio(missing, counts.sizes), overall, _deviations(overall), counts.sizes, sizes)


def _unit(survey: ColumnSurvey, place: int) -> float:
    """A power of two that brings the column's values near 1, so that no square or product leaves float64."""
    return math.ldexp(1.0, max(-1000, math.frexp(survey.magnitudes[place])[1] - 1))


def _count(survey: ColumnSurvey, block: Any) -> Counts:
    clusters, weights, count = survey.clusters_of(block), survey.weights_of(block), len(survey.rows)
    sizes, shape = np.bincount(clusters, weights, count).astype(np.float64), (len(survey.columns), count)
    counts = Counts(sizes, np.zeros(shape), np.zeros(shape), sums={}, shares={})
    for place, described in enumerate(survey.columns):
        values = survey.values_of(block, place)
        gaps = np.flatnonzero(~np.isfinite(values))
        counts.missing_rows[place] = np.bincount(clusters[gaps], minlength=count)
        counts.present[place] = sizes - np.bincount(clusters[gaps], weights[gaps], count)
        if described.role is ColumnRole.CATEGORY:
            listed = np.flatnonzero(values >= 0)
            pairs = clusters[listed] * len(survey.categories[place].values) + values[listed].astype(np.int64)
            counts.shares[place] = Totals.of(pairs, weights[listed])
        elif described.role is not ColumnRole.OPAQUE:
            counts.sums[place] = _sum_finite(values / _unit(survey, place), weights, clusters, count)
    return counts


def _sum_finite(values: Floats, weights: Floats, labels: Ints, count: int) -> Sums:
    known = np.isfinite(values)
    counted = np.where(known, labels, -1).astype(np.int32)
    return sum_by_label(np.where(known, values, 0.0)[:, None], weights, counted, count)


def _merge_counts(parts: list[Counts]) -> Counts:
    sizes, present, missing_rows, sums, shares = zip(*parts, strict=True)
    merged = {place: merge_totals([part[place] for part in shares]) for place in shares[0]}
    work = "counting each cluster's categories"
    runtime.require_memory(64 * sum(len(own.keys) for own in merged.values()), work, "name fewer in columns")
    return Counts(np.sum(sizes, 0), np.sum(present, 0), np.sum(missing_rows, 0), _merge_each(sums), merged)


def _squares(survey: ColumnSurvey, means: Mapping[int, Floats], block: Any) -> dict[int, Sums]:
    groups, weights, squares = survey.groups[survey.clusters_of(block)], survey.weights_of(block), {}
    for place, own in means.items():
        deviations = survey.values_of(block, place) / _unit(survey, place) - own[groups]
        squares[place] = _sum_finite(deviations**2, weights, groups, len(own))
    return squares


def _merge_each(parts: Any) -> dict[int, Sums]:
    return {place: merge_sums([part[place] for part in parts]) for place in parts[0]}


def _means(sums: Sums) -> Floats:
    return means_of(sums, EUCLIDEAN, np.full((len(sums.weights), 1), np.nan))[:, 0]


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.nan)


def _group_totals(survey: ColumnSurvey, amounts: Floats) -> Floats:
    """By cluster, the total of its group."""
    return np.bincount(survey.groups, amounts).astype(np.float64)[survey.groups]


def _deviations(shares: Floats) -> Floats:
    return np.maximum(np.sqrt(shares * (1 - shares)), _LEAST_SHARE_DEVIATION)


def _contrasts(values: Floats, overall: Floats, deviations: Floats, own: Floats, total: Floats) -> Floats:
    """`own` and `total` are the weights behind `values` and `overall`. 0 where there is nothing to compare."""
    contrasts = _ratio(values - overall, deviations * _ratio(total - own, total))
    return np.where(np.isnan(values), np.nan, np.nan_to_num(contrasts))


def _no_facts(clusters: Ints) -> Facts:
    return Facts(clusters, np.full(len(clusters), UNLISTED), *np.full((3, len(clusters)), np.nan))


def _mean_facts(survey: ColumnSurvey, place: int, sums: Sums, overall: Floats, deviations: Floats) -> Facts:
    clusters, unit, means = np.flatnonzero(survey.rows), _unit(survey, place), _means(sums)
    overall, deviations = overall[survey.groups], deviations[survey.groups]
    if survey.columns[place].role is ColumnRole.BOOLEAN:
        deviations = _deviations(overall * unit) / unit
    contrasts = _contrasts(means, overall, deviations, sums.weights, _group_totals(survey, sums.weights))
    numbers = (means * unit, overall * unit, contrasts)
    return Facts(clusters, np.full(len(clusters), UNLISTED), *(column[clusters] for column in numbers))


def _share_facts(survey: ColumnSurvey, place: int, met: Totals, present: Floats, most: int) -> Facts:
    """Every category of a group that has at most `most`. Of more, the most telling of those that repeat.

    One that the cluster lacks can be telling only if it is among the group's commonest.
    """
    counted = survey.categories[place]
    width = max(1, len(counted.values))
    clusters, codes = np.divmod(met.keys, width)
    in_groups = Totals.of(survey.groups[clusters] * width + codes, met.sums[0])
    firsts = in_groups.keys.searchsorted(np.arange(survey.groups[-1] + 2) * width)
    kinds = np.diff(firsts)[survey.groups] * (survey.rows > 0)
    commonest = in_groups.keys[np.lexsort((-in_groups.sums[0], in_groups.keys // width))] % width
    repeats = np.minimum(kinds, most)
    owners = np.arange(len(kinds)).repeat(repeats)
    common = commonest[firsts[survey.groups[owners]] + places_in_group(bounds_of(repeats))]
    pairs = np.union1d(owners * width + common, met.keys)
    has_few = (kinds <= most) & counted.is_whole
    pairs = pairs[has_few[pairs // width] | (counted.rows[pairs % width] > 1)]
    clusters, codes = np.divmod(pairs, width)
    at = met.keys.searchsorted(pairs).clip(max=len(met.keys) - 1)
    shares = _ratio(met.sums[0, at] * (met.keys[at] == pairs), present[clusters])
    totals = _group_totals(survey, present)[clusters]
    overall = in_groups.sums[0, in_groups.keys.searchsorted(survey.groups[clusters] * width + codes)] / totals
    contrasts = _contrasts(shares, overall, _deviations(overall), present[clusters], totals)

    order = np.lexsort((-shares, -np.abs(contrasts), clusters))
    listed = np.bincount(clusters, minlength=len(kinds))
    kept = order[places_in_group(bounds_of(listed)) < most]
    facts = (column[kept] for column in (clusters, codes, shares, overall, contrasts))
    unlisted = _no_facts(np.flatnonzero((listed == 0) & (survey.rows > 0)))
    return Facts._make(map(np.concatenate, zip(facts, unlisted, strict=True)))
