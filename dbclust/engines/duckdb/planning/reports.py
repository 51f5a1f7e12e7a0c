"""The plan of a function that answers with a table of its own."""

from dbclust.engines.duckdb.planning.inputs import output_value
from dbclust.engines.duckdb.planning.steps import answer_steps
from dbclust.engines.duckdb.templates import identifier, literal, render
from dbclust.execution.request import Request
from dbclust.execution.result_columns import ReportColumn, report_columns
from dbclust.features.coordinates import system_for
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
    return ", ".join(
        f"{_value(request, column)} AS {identifier(column.name)}" for column in report_columns(request)
    )


def _value(request: Request, column: ReportColumn) -> str:
    if not isinstance(column.made_of, Output):
        return f"{column.pointer}.{alias(column.made_of)}"
    value = output_value(column.made_of, f"answer.{identifier(column.name)}")
    if column.made_of.type != "GEOMETRY":
        return value
    system = system_for(request.selection.features, request.call.metric.on_globe)
    return f"st_setcrs(st_geomfromwkb({value}), {literal(system)})" if system else f"st_geomfromwkb({value})"
