"""The part of a plan that depends on whether the function can work in blocks."""

from collections.abc import Callable

from dbclust.engines.duckdb.planning.inputs import answer_udf, is_gathered
from dbclust.engines.duckdb.templates import render
from dbclust.execution.answers import is_in_parts
from dbclust.execution.request import Request
from dbclust.features.schema import CATEGORIES, SourceColumn
from dbclust.functions.declarations import Method


def passes_of(request: Request) -> str:
    """The generator that answers for a table over the memory budget, if there is one."""
    function = request.call.function
    if isinstance(function, Method) and (function.blocks or request.selection.partition):
        return "dbclust.execution.out_of_core.driver:label"
    return function.blocks


def last_steps(request: Request) -> str:
    """The CTEs from `blocks` to `answer`."""
    function = request.call.function
    udf = answer_udf(function)
    if request.settings.get("is_pulled"):
        return render("held")
    if is_gathered(request) or not passes_of(request):
        return render("in_parts" if is_in_parts(function) else "whole", udf=udf)
    if (isinstance(function, Method) and function.tiled) or request.selection.partition:
        labels = render("shuffle", udf=udf, tiles=render("tiles"), pieces="worked")
    elif isinstance(function, Method) and request.settings["preserve_insertion_order"]:
        labels = render("in_order", udf=udf)
    else:
        labels = render("shuffle", udf=udf, tiles="", pieces="routed")
    return render("rounds", labels=labels)


def widths(request: Request, alias: Callable[[SourceColumn], str]) -> str:
    """Aggregates over `numbered`: how many features each of the selection's parts makes."""
    counts = []
    for part in request.selection.parts:
        column, name = part[0], alias(part[0])
        if column.kind in CATEGORIES:
            counts.append(f"count(DISTINCT encode({name}::VARCHAR))")
        elif column.kind == "vector":
            counts.append(str(column.length or f"max(len({name}))"))
        elif column.kind == "point" and not request.call.metric.on_globe:
            counts.append(f"2 + (count(vertex_extract({name}, 'z')) > 0)::INTEGER")
        else:
            counts.append("2" if column.kind == "point" else str(len(part)))
    return ", ".join(counts)
