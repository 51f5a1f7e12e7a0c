"""The plan of a function that answers with a table of its own."""

from dbclust.declarations import Report
from dbclust.features.names import kept_names
from dbclust.features.schema import SourceColumn
from dbclust.planning.inputs import alias, answer_steps, output_value
from dbclust.planning.templates import identifier, render
from dbclust.request import Request


def plan(request: Request) -> str:
    return _plan(request, request.selection.partition)


def plan_by_label(request: Request) -> str:
    """For a row a cluster: the label column follows the groups' columns, and comes from `group_row` too."""
    selection = request.selection
    return _plan(request, tuple(dict.fromkeys((*selection.partition, selection.sides["output"].column))))


def _plan(request: Request, partition: tuple[SourceColumn, ...]) -> str:
    report = request.call.function
    assert isinstance(report, Report)
    source = request.schemas["source"].columns
    kept = kept_names([column.name for column in source], [output.name for output in report.outputs])

    columns = [(f"group_row.{alias(column)}", kept[column.position]) for column in partition]
    columns += [(output_value(o, f"answer.{identifier(o.name)}"), o.name) for o in report.outputs]
    looked_up = ["group_row"] if partition else []
    if report.with_source_rows:
        columns += [(f"source_row.{alias(c)}", kept[c.position]) for c in source if c not in partition]
        looked_up.append("source_row")
    return render(
        "report",
        steps=answer_steps(request),
        columns=", ".join(f"{value} AS {identifier(name)}" for value, name in columns),
        groups="".join(f"group_row.{alias(column)} ASC, " for column in request.selection.partition),
        joins=" ".join(f"LEFT JOIN numbered AS {row} ON {row}.row_no = answer.{row}" for row in looked_up),
    )
