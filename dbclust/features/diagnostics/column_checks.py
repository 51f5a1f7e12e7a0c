"""Numeric columns that may be no measurements: keys, codes, earlier labels, dates, and the mostly empty."""

from collections.abc import Iterator, Sequence

from dbclust.algorithms.primitives.points import NOISE
from dbclust.features import coordinates, names
from dbclust.features.diagnostics import statistics
from dbclust.features.diagnostics.evidence import Evidence, names_of
from dbclust.features.diagnostics.findings import Finding, Remedy
from dbclust.features.diagnostics.statistics import ColumnStatistics
from dbclust.features.schema import Schema, SourceColumn
from dbclust.functions.declarations import Method
from dbclust.functions.registry import all_methods
from dbclust.runtime.messages import show
from dbclust.runtime.passes import Passes

# The years 1927 to 2099: as a spreadsheet counts days, and as YYYYMMDD.
_DATES_AS_NUMBERS = ((10_000, 73_051), (19_270_101, 20_991_231))
# Past this share of gaps, an imputed column would be mostly made up.
_MOST_TO_IMPUTE = 0.5
_LIKE_LABELS = "looks like the labels of an earlier run, so it may not be a measurement"


def other_runs(evidence: Evidence) -> Iterator[Finding]:
    """`seg` and `seg_distance` may be a run's with another `output`, but `route` and `route_distance` may not."""
    defaults = evidence.defaults
    runs = [
        run
        for label in defaults
        if label.type == "INTEGER"
        for method in all_methods().values()
        if (run := _added_by(method, label, evidence.selection.schema))
    ]
    if suspects := [column for column in defaults if any(column in run for run in runs)]:
        fault = "may come from an earlier run with another output"
        yield _suspect(evidence, suspects, fault, suspects)._replace(from_rows=False)


def _added_by(method: Method, label: SourceColumn, schema: Schema) -> tuple[SourceColumn, ...]:
    """The columns from `label` on, if they have the names and types that the method would give them."""
    run = schema.columns[label.position : label.position + len(method.added)]
    if not method.added[1:] or [column.name for column in run] != method.added_names(label.name):
        return ()
    pairs = zip(run, method.added, strict=True)
    return run if all(c.kind == "enum" if o.choices else c.type == o.type for c, o in pairs) else ()


def no_measurements(evidence: Evidence) -> Passes[list[Finding]]:
    if evidence.call.metric.on_globe:
        return []
    faults = {}
    for column, own in evidence.measured_defaults.items():
        if fault := (yield from _fault(evidence, column, own)):
            faults[column] = fault
    for column in evidence.defaults:
        if column not in faults and _holds_dates(column, evidence.statistics.get(column)):
            faults[column] = "looks like dates saved as numbers, and a date is no feature by default"
    if not faults and (yield from _ends_in_labels(evidence)):
        faults[evidence.selection.features[-1]] = _LIKE_LABELS
    return [_suspect(evidence, [column], fault, list(faults)) for column, fault in faults.items()]


def _suspect(
    evidence: Evidence, columns: Sequence[SourceColumn], fault: str, suspects: Sequence[SourceColumn]
) -> Finding:
    """The remedy leaves the columns out, unless the call gives one a weight, or no feature is beyond suspicion."""
    subject, them = (show(names_of(columns)), "them") if columns[1:] else (show(columns[0].name), "it")
    using = f"{evidence.including(columns)} to use {them}"
    if len(suspects) == len(evidence.selection.features) or evidence.weights.keys() & columns:
        return Finding(columns, f"{subject} {fault}. Add {using}.", Remedy(include=names_of(columns)))
    message = f"{subject} {fault}. Add {evidence.excluding(columns)} to leave {them} out, or {using}."
    return Finding(columns, message, Remedy(exclude=names_of(columns)))


def _fault(evidence: Evidence, column: SourceColumn, own: ColumnStatistics) -> Passes[str | None]:
    if own.missing == own.rows:
        return "has no value in any row"
    if own.missing_share > _MOST_TO_IMPUTE and evidence.call.options.get("missing") is None:
        is_needed = not evidence.selection.features[1:] or column in coordinates.named_pair(evidence.defaults)
        if not is_needed:
            return f"has no value in {own.missing_share:.0%} of the rows, which would get no cluster"
    if sign := (yield from _sign_of_a_key(evidence, column, own)):
        return f"{sign}, so it may not be a measurement"
    if (
        own.low[0] in (NOISE, 0)
        and len(own.low) == 1
        and not own.has_fractions
        and names.is_label(column.name)
    ):
        return _LIKE_LABELS
    return None


def _holds_dates(column: SourceColumn, own: ColumnStatistics | None) -> bool:
    """The name and the range together tell, however few the rows."""
    if own is None or not names.is_date(column.name):
        return False
    return any(first <= own.low[0] <= own.high[0] <= last for first, last in _DATES_AS_NUMBERS)


def _sign_of_a_key(evidence: Evidence, column: SourceColumn, own: ColumnStatistics) -> Passes[str | None]:
    if column.kind == "real":
        # A data frame turns an integer key with gaps into floats.
        return "is named like a key" if not own.has_fractions and names.is_key(column.name) else None
    if column.kind != "integer":
        return None
    if names.is_code(column.name):
        return "is named like a code"
    count = own.rows - own.missing
    unused = own.high[0] - own.low[0] + 1 - count
    may_be_key = unused == 0 or (unused > 0 and column.name.lower().endswith("id"))
    if may_be_key and (yield from statistics.is_unique(evidence.spans[column], count)):
        return "is unique and named like a key" if unused else "numbers the rows"
    return None


def _ends_in_labels(evidence: Evidence) -> Passes[bool]:
    features = evidence.selection.features
    spans = {column: evidence.spans[column] for column in features if column in evidence.spans}
    if len(spans) < 2 or features[-1].kind != "integer" or features[-1] not in evidence.measured_defaults:
        return False
    described, last = evidence.statistics, features[-1]
    if last != list(evidence.spans)[-1]:  # a remedy has left out the column that came last
        described = described | (yield from statistics.describe({last: spans[last]}, with_spread=False))
    return (yield from statistics.ends_in_labels(spans, described))
