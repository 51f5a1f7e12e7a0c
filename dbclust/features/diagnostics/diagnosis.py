"""All that is doubtful about a table, found in one go.

One remedy may uncover the next finding, as when leaving out a key leaves a column that drowns the rest. So each
check sees the call as the remedies before it leave it, and the checks start again until none finds anything.
"""

from collections.abc import Sequence
from dataclasses import replace

from dbclust.features import coordinates
from dbclust.features.choice import Selection, choose_features
from dbclust.features.diagnostics import column_checks, statistics, table_checks, text_checks
from dbclust.features.diagnostics.evidence import Evidence
from dbclust.features.diagnostics.findings import Finding, Remedy, merge_remedies, refusal
from dbclust.features.diagnostics.statistics import Spans
from dbclust.features.schema import CATEGORIES, Schema
from dbclust.functions.calls import Call
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.passes import Passes, drive

TextSamples = Sequence[Sequence[str | None]]


def diagnose(
    call: Call, selection: Selection, count: int, text_samples: TextSamples, spans: Spans
) -> Passes[list[Finding]]:
    """Passes over `FeatureBlock`s. With `merge_remedies` of the findings applied, the call has none left."""
    spans = {column: span for column, span in spans.items() if column.kind not in CATEGORIES}
    described = {}
    if count and spans and (selection.by_default or _may_name_places(call, selection)):
        described = yield from statistics.describe(spans, table_checks.may_drown(call))
    samples = dict(zip(selection.sampled_text, text_samples, strict=False))
    evidence = Evidence(call, selection, count, samples, spans, described)

    findings: list[Finding] = []
    while found := (yield from _next_findings(evidence)):
        findings += found
        if any(finding.remedy is None for finding in found):
            break
        try:
            evidence = _amended(evidence, merge_remedies(found))
        except ArgumentError as error:
            return [*findings, Finding([], f"Then {error}", None, from_rows=False)]
    return findings


def _may_name_places(call: Call, selection: Selection) -> bool:
    features = selection.features
    return table_checks.may_hold_places(call) and (
        bool(coordinates.named_pair(features)) or any(map(coordinates.has_unknown_system, features))
    )


def _next_findings(evidence: Evidence) -> Passes[list[Finding]]:
    """Those of the first check that has any. Which columns count is settled before how they are measured."""
    return (
        list(text_checks.text_for_an_option(evidence))
        or list(text_checks.numbers_as_text(evidence))
        or list(column_checks.other_runs(evidence))
        or (yield from column_checks.no_measurements(evidence))
        or list(text_checks.no_feature(evidence))
        or list(table_checks.sequence_beside_others(evidence))
        or list(table_checks.places(evidence))
        or (yield from table_checks.gaps(evidence))
        or list(table_checks.drowned_features(evidence))
    )


def _amended(evidence: Evidence, remedy: Remedy) -> Evidence:
    call = evidence.call.with_options(**remedy.arguments(evidence.call))
    columns = (
        column.as_type(remedy.casts[column.name].type) if column.name in remedy.casts else column
        for column in evidence.selection.schema.columns
    )
    return replace(evidence, call=call, selection=choose_features(call, Schema(tuple(columns))))


def refuse_guesses(
    call: Call, selection: Selection, count: int, text_samples: TextSamples, spans: Spans
) -> Passes[None]:
    """Passes over `FeatureBlock`s, of which a clean table takes one at most."""
    may_refuse = call.function.refuses_guesses or selection.unread
    if may_refuse and (findings := (yield from diagnose(call, selection, count, text_samples, spans))):
        raise refusal(call, findings)


def refuse_without_rows(call: Call, selection: Selection) -> None:
    """By names and types alone, for a call that will not show us its rows."""
    drive(refuse_guesses(call, selection, 0, (), {}), lambda step: None)
