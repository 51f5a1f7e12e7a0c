"""The plan of a function that answers with a table of its own."""

from typing import NamedTuple

from dbclust.declarations import Output, Report
from dbclust.features.names import kept_names
from dbclust.features.schema import SourceColumn
from dbclust.planning.inputs import alias, output_value
from dbclust.planning.steps import answer_steps
from dbclust.planning.templates import identifier, render
from dbclust.request import Request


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
    labels = [selection.sides["output"].column] if report.by_label else []
    keys = dict.fromkeys([*selection.partition, *labels])
    others = [column for column in source if report.with_source_rows and column not in keys]
    return [
        *(ReportColumn(kept[column.position], column, "group_row") for column in keys),
        *(ReportColumn(output.name, output) for output in report.outputs),
        *(ReportColumn(kept[column.position], column, "source_row") for column in others),
    ]


def plan(request: Request) -> str:
    columns = report_columns(request)
    pointers = dict.fromkeys(column.pointer for column in columns if column.pointer)
    return render(
        "report",
        steps=answer_steps(request),
        columns=", ".join(f"{_value(column)} AS {identifier(column.name)}" for column in columns),
        groups="".join(f"group_row.{alias(column)} ASC, " for column in request.selection.partition),
        joins=" ".join(f"LEFT JOIN numbered AS {row} ON {row}.row_no = answer.{row}" for row in pointers),
    )


def _value(column: ReportColumn) -> str:
    if isinstance(column.made_of, Output):
        return output_value(column.made_of, f"answer.{identifier(column.name)}")
    return f"{column.pointer}.{alias(column.made_of)}"
