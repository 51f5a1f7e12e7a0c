"""The `cluster_profile` table: a row for each cluster, column and category, the most telling first."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust import runtime
from dbclust.algorithms.primitives.segments import bounds_of, places_in_group
from dbclust.execution.request import Request
from dbclust.reports.explaining.columns import ColumnRole
from dbclust.reports.explaining.statistics import Counts, Facts, gap_contrasts, measure
from dbclust.reports.explaining.survey import ColumnSurvey, over_weighted_rows, take_survey
from dbclust.reports.explaining.wording import value_text
from dbclust.runtime.passes import Passes

_BYTES_A_ROW = 500


def list_facts(request: Request, collated: Collection[int]) -> Passes[dict[str, Any]]:
    return over_weighted_rows(request, _list_facts(request))


def _list_facts(request: Request) -> Passes[dict[str, Any]]:
    survey = yield from take_survey(request)
    if survey is None or not survey.columns:
        return {"group_row": []}
    most = request.call["max_categories"]
    _require_room(survey, most)
    counts, facts = yield from measure(survey, most)
    parts = [_about_column(survey, counts, place, own) for place, own in enumerate(facts)]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    clusters = columns["group_row"]
    # Of a column's two categories, the one that the cluster has more of comes first.
    order = np.lexsort((columns["contrast"] < 0, -columns.pop("strength"), clusters))
    columns = {name: column[order] for name, column in columns.items()}
    columns["rank"] = places_in_group(bounds_of(np.bincount(clusters))) + 1
    return columns


def _require_room(survey: ColumnSurvey, most_categories: int) -> None:
    clusters = int(np.count_nonzero(survey.rows))
    further = sum(min(len(found.values), most_categories) for found in survey.categories.values())
    work = f"a profile of {clusters:,} clusters in {len(survey.columns):,} columns"
    need = clusters * (len(survey.columns) + further) * _BYTES_A_ROW
    runtime.require_memory(need, work, "name fewer in columns, or lower max_categories")


def _about_column(survey: ColumnSurvey, counts: Counts, place: int, facts: Facts) -> dict[str, Any]:
    described, (clusters, codes, values, overall, contrasts) = survey.columns[place], facts
    if described.role is ColumnRole.TIME:
        values, overall = values / 1e6, overall / 1e6
    categories = np.full(len(clusters), None)
    if place in survey.categories:
        texts = survey.categories[place].values.take(pa.array(codes, mask=codes < 0))
        categories = texts.to_numpy(zero_copy_only=False)

    # Gaps can set a cluster apart too. They count for the first of its rows about this column.
    strengths = np.nan_to_num(np.abs(contrasts), nan=-1.0)
    firsts = np.unique(clusters, return_index=True)[1]
    of_gaps = np.abs(gap_contrasts(survey, counts, place))[clusters[firsts]]
    strengths[firsts] = np.where(of_gaps > 0, np.maximum(strengths[firsts], of_gaps), strengths[firsts])

    spread = 2 * float(np.nan_to_num(np.abs(values / 2 - overall / 2)).max())
    has_lift = (overall != 0) & (described.role is not ColumnRole.TIME or described.column.type == "INTERVAL")
    return {
        "group_row": clusters,
        "column_name": np.full(len(clusters), described.column.name, object),
        "category": categories,
        "value": values,
        "overall": overall,
        "lift": values / np.where(has_lift, overall, np.nan),
        "missing_rows": counts.missing_rows[place, clusters],
        "contrast": contrasts,
        "size": counts.sizes[clusters],
        "value_text": np.array([value_text(described, value, spread) for value in values.tolist()], object),
        "overall_text": np.array(
            [value_text(described, value, spread) for value in overall.tolist()], object
        ),
        "strength": strengths.round(9),
    }
