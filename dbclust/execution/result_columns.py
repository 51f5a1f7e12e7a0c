"""The columns of a function's result, in order, on any engine."""

from typing import NamedTuple

from dbclust.execution.request import Request
from dbclust.features.names import kept_names
from dbclust.features.schema import SourceColumn
from dbclust.functions.declarations import Method, Output, Report


def result_names(request: Request) -> list[str]:
    """The source's columns and then the method's, on any engine."""
    method = request.call.function
    assert isinstance(method, Method)
    added = method.added_names(request.call["output"])
    return kept_names([column.name for column in request.schemas["source"].columns], added) + added


class ReportColumn(NamedTuple):
    """`made_of` is a source column of the row that the answer's field `pointer` leads to, or else an output."""

    name: str
    made_of: SourceColumn | Output
    pointer: str = ""


def report_columns(request: Request) -> list[ReportColumn]:
    """The result's columns in order, on any engine."""
    report, selection, source = request.call.function, request.selection, request.schemas["source"].columns
    assert isinstance(report, Report)
    kept = kept_names([column.name for column in source], [output.name for output in report.outputs])
    labels = [selection.auxiliaries["output"].column] if report.by_label else []
    keys = dict.fromkeys([*selection.partition, *labels])
    others = [column for column in source if report.with_source_rows and column not in keys]
    return [
        *(ReportColumn(kept[column.position], column, "group_row") for column in keys),
        *(ReportColumn(output.name, output) for output in report.outputs),
        *(ReportColumn(kept[column.position], column, "source_row") for column in others),
    ]


def described_columns(request: Request) -> list[tuple[int, str, str, bool, str]]:
    """Each column's place, name and type, whether it is a feature, and why, as far as names and types tell."""
    selection, columns = request.selection, request.schemas["source"].columns
    why_used = "numeric" if selection.by_default else "named by columns"
    reasons = dict(selection.left_out) | dict.fromkeys(selection.included, "named by include")
    return [(c.position, c.name, c.type, c in selection.features, reasons.get(c, why_used)) for c in columns]
