"""The `cluster_rules` table: for each cluster, a predicate that picks out its rows, and how well it does."""

from collections.abc import Collection
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.rules.conditions import Condition
from dbclust.algorithms.rules.search import RankedRows, find_rule
from dbclust.execution.request import Request
from dbclust.reports.explaining.matches import Rules, count_matches, rows_by_group
from dbclust.reports.explaining.predicates import predicate, ruler_of
from dbclust.reports.explaining.sampling import RuleSample, draw_sample
from dbclust.reports.explaining.survey import ColumnSurvey, over_weighted_rows, take_survey
from dbclust.runtime.passes import Passes


def list_rules(request: Request, collated: Collection[int]) -> Passes[dict[str, Any]]:
    return over_weighted_rows(request, _list_rules(request, collated))


def _list_rules(request: Request, collated: Collection[int]) -> Passes[dict[str, Any]]:
    survey = yield from take_survey(request)
    if survey is None:
        return {"group_row": []}
    rules = _find_rules(survey, (yield from draw_sample(survey)), request.call["max_conditions"])
    clusters = np.array(list(rules), np.int64)
    sizes, matched, found = (yield from count_matches(survey, rules))[:, clusters]
    dialect = request.call.caller.dialect
    return {
        "group_row": clusters,
        "rule": [predicate(rule, survey, dialect, collated) for rule in rules.values()],
        "precision": found / np.where(matched > 0, matched, np.nan),
        "recall": found / sizes,
        "f1": 2 * found / (sizes + matched),
        "size": sizes,
    }


def _find_rules(survey: ColumnSurvey, sample: RuleSample, most_conditions: int) -> Rules:
    rulers = [ruler_of(described) for described in survey.columns]
    rules: dict[int, list[Condition]] = {
        cluster: [] for cluster in np.flatnonzero((survey.rows > 0) & ~survey.is_noise).tolist()
    }
    with runtime.stage("finding rules", len(rules)) as advance:
        for rows, clusters in rows_by_group(survey, sample.clusters):
            copies, labels = sample.copies[rows], sample.clusters[rows]
            ranked = RankedRows(
                sample.values.take(rows, axis=1), sample.weights[rows] * copies, copies, rulers
            )
            for cluster in filter(rules.__contains__, clusters):
                rules[cluster] = find_rule(ranked, labels == cluster, most_conditions)
                advance(1)
    return rules
