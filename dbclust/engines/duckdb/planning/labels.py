"""The plan of a method: every source row, then its labels."""

from collections.abc import Callable

from dbclust.engines.duckdb.planning.inputs import output_value, pulling_udf
from dbclust.engines.duckdb.planning.steps import answer_steps, is_stored_table
from dbclust.engines.duckdb.templates import identifier, render
from dbclust.execution.request import Request
from dbclust.execution.result_columns import result_names
from dbclust.features.schema import alias
from dbclust.functions.declarations import Method, load


def plan(request: Request) -> str:
    if "pairs" in request.schemas:
        return labelled_rows(request, load("dbclust.engines.duckdb.planning.pairs:answer_steps"))
    return labelled_rows(request, answer_steps)


def labelled_rows(request: Request, steps: Callable[[Request, str], str]) -> str:
    """`steps` is such as `answer_steps`."""
    is_stored = is_stored_table(request)
    pieces = {
        "steps": steps(request, "max(row_id) + 1 - count(*)" if is_stored else "0"),
        "columns": result_columns(request),
        "misaligned": render("misaligned"),
    }
    if request.settings.get("is_pulled"):
        return render("pulled", udf=pulling_udf(request.call.function), **pieces)
    keeps_order = is_stored or request.settings["preserve_insertion_order"]
    return render(
        "labels",
        row_key="row_id" if is_stored else "row_no",
        lines_up_with="<=" if is_stored else "=",
        ordering="" if keeps_order else "ORDER BY row_no ASC",
        **pieces,
    )


def result_columns(request: Request) -> str:
    """The select list over `numbered` and `answer`."""
    method, source = request.call.function, request.schemas["source"].columns
    assert isinstance(method, Method)
    values = [f"numbered.{alias(column)}" for column in source]
    values += [output_value(output, f"answer.{identifier(output.name)}") for output in method.added]
    named = zip(values, result_names(request), strict=True)
    return ", ".join(f"{value} AS {identifier(name)}" for value, name in named)
