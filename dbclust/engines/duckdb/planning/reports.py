"""The plan of a function that answers with a table of its own."""

from dbclust.engines.duckdb.planning.inputs import output_value
from dbclust.engines.duckdb.planning.steps import answer_steps
from dbclust.engines.duckdb.templates import identifier, render
from dbclust.execution.request import Request
from dbclust.execution.result_columns import ReportColumn, report_columns
from dbclust.features.schema import alias
from dbclust.functions.declarations import Output


def plan(request: Request) -> str:
    columns = report_columns(request)
    pointers = dict.fromkeys(column.pointer for column in columns if column.pointer)
    return render(
        "report",
        steps=answer_steps(request),
        columns=select_list(request),
        groups="".join(f"group_row.{alias(column)} ASC, " for column in request.selection.partition),
        joins=" ".join(f"LEFT JOIN numbered AS {row} ON {row}.row_no = answer.{row}" for row in pointers),
    )


def select_list(request: Request) -> str:
    return ", ".join(f"{_value(column)} AS {identifier(column.name)}" for column in report_columns(request))


def _value(column: ReportColumn) -> str:
    if isinstance(column.made_of, Output):
        return output_value(column.made_of, f"answer.{identifier(column.name)}")
    return f"{column.pointer}.{alias(column.made_of)}"
