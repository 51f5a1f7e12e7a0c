"""The kinds of picture: how each is told from a result's columns, and the panels that it has."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dbclust.features.schema import NUMBERS, SourceColumn, alias
from dbclust.functions.declarations import Report
from dbclust.functions.options import Choice
from dbclust.functions.registry import all_functions, all_methods
from dbclust.plotting.curves import draw_k_distances, draw_reachability, draw_score, draw_sizes
from dbclust.plotting.drift import draw_drift
from dbclust.plotting.explanations import draw_profile, draw_rules, profile_of
from dbclust.plotting.outliers import draw_outliers, find_scores
from dbclust.plotting.outlines import draw_outlines
from dbclust.plotting.plane import read_features
from dbclust.plotting.results import Rows
from dbclust.plotting.scatter import draw_decision_graph, draw_scatter, draw_segments
from dbclust.plotting.style import label_numbers
from dbclust.plotting.topics import draw_terms, draw_topics, find_text
from dbclust.plotting.tree import draw_dendrogram
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

Panel = Callable[[Axes], None]

# For each report: its function, and the columns that its picture needs.
_REPORTS = {
    "dendrogram": ("dendrogram", ("node_id", "left_id", "right_id", "height", "leaf_count", "row_number")),
    "k": ("choose_k", ("k", "sse", "silhouette", "suggested")),
    "eps": ("choose_eps", ("rank", "distance", "suggested")),
    "outlines": ("cluster_outlines", ("outline", "area")),
    "sizes": ("cluster_summary", ("size", "center")),
    "profile": (
        "cluster_profile",
        ("column_name", "category", "overall", "rank", "contrast", "size", "value_text", "overall_text"),
    ),
    "terms": ("cluster_terms", ("name", "terms", "examples", "size")),
    "drift": (
        "cluster_drift",
        ("cluster", "share_before", "share_now", "distance_before", "distance_now", "drifted", "reason"),
    ),
    "rules": ("cluster_rules", ("rule", "precision", "recall", "size")),
}
# For labelled rows: the columns needed beside the labels.
_LABELLED = {
    "reachability": ("order", "reachability"),
    "decision_graph": ("rho", "delta"),
    "segments": (),
    "topics": (),
    "scatter": (),
}
_MOST_SERIES = 4


def settle(rows: Rows, kind: str | None, given: Mapping[str, Any]) -> tuple[Rows, str]:
    """The kind of picture, and the rows with the groups, labels and order that their columns imply."""
    kinds = Choice((*_LABELLED, *_REPORTS, "outliers"))
    if kind is not None and kind not in kinds.words:
        raise ArgumentError(f"kind must be {kinds.allowed()}, not {kind!r}.")
    if (
        kind == "profile"
        and rows.labels
        and not (rows.schema.get("column_name") and rows.schema.get("overall"))
    ):
        rows = profile_of(rows, given)
    for report, (function, needed) in _REPORTS.items():
        missing = [name for name in needed if rows.schema.get(name) is None]
        if kind == report and missing:
            raise ArgumentError(
                f"kind {show(kind)} needs the columns {show(missing)}. Pass what {function} returns."
            )
        if kind in (None, report) and not missing:
            return _settle_report(rows, function), report
    if kind in (None, "outliers") and (scores := find_scores(rows, kind, "output" in rows.call.kinds)):
        return rows.with_labels(scores), "outliers"
    if kind == "outliers":
        raise ArgumentError(
            "kind 'outliers' needs a column of scores. Name it, as in output := 'outlier_score'."
        )
    if rows.labels is None:
        raise ArgumentError(
            f"none of the columns {show([column.name for column in rows.schema.columns][:12])} looks like labels. "
            "Pass a method's result, or name the labels, as in output := 'segment'."
        )
    if rows.call["order_by"] is None and kind in (None, "segments") and (order := _find_order(rows)):
        rows = rows.with_options(order_by=order.name)
    fitting = [name for name, suffixes in _LABELLED.items() if all(map(rows.added, suffixes))]
    if rows.call["order_by"] is None or (kind is None and rows.selection.is_ordered_by_itself):
        fitting.remove("segments")
    if rows.call["text"] is None and kind in (None, "topics") and (text := find_text(rows, kind == "topics")):
        rows = rows.with_options(text=text.name)
    if rows.call["text"] is None:
        if kind == "topics":
            raise ArgumentError(
                "kind 'topics' needs a column of text to name the clusters by, and there is none."
            )
        fitting.remove("topics")
    if kind is not None and kind not in fitting:
        needs = " and ".join(show(f"{rows.call['output']}_{suffix}") for suffix in _LABELLED[kind])
        raise ArgumentError(f"kind {show(kind)} needs {f'the columns {needs}' if needs else 'order_by'}.")
    if rows.call["partition_by"] is None and (place := rows.added("order")):
        rows = rows.with_options(partition_by=_find_groups(rows, place))
    return rows, kind or fitting[0]


def panels_of(rows: Rows, kind: str) -> list[Panel]:
    """The main one first."""
    if kind == "segments":
        series = read_features(rows)[:_MOST_SERIES]
        return [partial(draw_segments, rows=rows, feature=f, is_first=f is series[0]) for f in series]
    if kind == "k":
        return [partial(draw_score, rows=rows, score=score) for score in ("sse", "silhouette")]
    if kind == "drift":
        return [partial(draw_drift, rows=rows, measure=measure) for measure in ("share", "distance")]
    main = {
        "scatter": draw_scatter,
        "outliers": draw_outliers,
        "reachability": draw_reachability,
        "decision_graph": draw_decision_graph,
        "dendrogram": draw_dendrogram,
        "eps": draw_k_distances,
        "outlines": draw_outlines,
        "sizes": draw_sizes,
        "profile": draw_profile,
        "rules": draw_rules,
        "terms": draw_terms,
        "topics": draw_topics,
    }[kind]
    has_scatter = kind in ("reachability", "decision_graph") and rows.selection.features
    return [partial(draw, rows=rows) for draw in ((main, draw_scatter) if has_scatter else (main,))]


def _settle_report(rows: Rows, function: str) -> Rows:
    """A report starts with its groups' columns, and one about clusters goes on with its labels."""
    report = all_functions()[function]
    own = [rows.schema.get(output.name) for output in report.outputs]
    leading = list(rows.schema.columns[: min(column.position for column in own if column)])
    if isinstance(report, Report) and report.by_label:
        if not leading:
            raise ArgumentError("the result has lost its column of labels. Pass it whole.")
        rows = rows.with_labels(leading.pop())
    return rows.with_options(partition_by=rows.call["partition_by"] or [column.name for column in leading])


def _find_order(rows: Rows) -> SourceColumn | None:
    """A time, or an evenly spaced number, along which the labels only rise."""
    if any(rows.added(output.name) for method in all_methods().values() for output in method.outputs):
        return None
    labels = label_numbers(rows)
    for column in rows.schema.columns:
        if column.kind == "time" or (column.kind in NUMBERS and column in rows.selection.features):
            places = rows.numbers(column)
            known = np.isfinite(places) & np.isfinite(labels)
            order = np.argsort(places[known])
            steps, rises = np.diff(places[known][order]), np.diff(labels[known][order])
            is_rising = rises.any() and (rises >= 0).all()
            if is_rising and (column.kind == "time" or np.ptp(steps) <= 1e-6 * steps.max()):
                return column
    return None


def _find_groups(rows: Rows, place: SourceColumn) -> list[str]:
    """The order of `optics` starts from 0 in each group: find a column that tells those starts apart."""
    columns = [column for column in rows.schema.columns if column.kind not in ("real", "vector")]
    starts = np.flatnonzero(rows.numbers(place) == 0)
    if len(starts) < 2:
        return []
    for column in columns:
        if column != rows.labels and len(set(rows.texts(column, starts))) == len(starts):
            [total] = rows.select(
                f"SELECT count(DISTINCT [{alias(column)}]) FROM result WHERE {alias(place)} >= 0"
            )[0]
            if total.as_py() == len(starts):
                return [column.name]
    raise ArgumentError(
        "the order starts more than once. Name the groups, as in partition_by := ['region', 'day']."
    )
