"""The steps that every plan starts with: number the rows, and send their features to the function's UDF."""

from dbclust.engines.duckdb.planning import blocks
from dbclust.engines.duckdb.planning.inputs import is_gathered, row_struct, udf_inputs
from dbclust.engines.duckdb.planning.planner import relation_name
from dbclust.engines.duckdb.planning.sources import relation_sql
from dbclust.engines.duckdb.templates import literal, render
from dbclust.execution.request import Request
from dbclust.features.schema import alias
from dbclust.functions.declarations import load


def numbered_step(request: Request) -> str:
    aliases = ", ".join(map(alias, request.schemas["source"].columns))
    if is_stored_table(request):
        return render("numbered_table", table=relation_sql(request.call["source"]), aliases=aliases)
    return render("numbered", source=_source_sql(request), aliases=aliases)


def is_stored_table(request: Request) -> bool:
    """Whether the source is in DuckDB's own storage. A column called rowid would have fooled the probe."""
    return request.settings["has_rowid"] and request.schemas["source"].get("rowid") is None


def _source_sql(request: Request) -> str:
    source = request.call["source"]
    # DuckDB numbers the rows of an attached table on all threads only if it is named right here. Anything
    # else is read through the CTE, since binding it again may mean sniffing a file again.
    return relation_sql(source) if source.isidentifier() else relation_name("source")


def answer_steps(request: Request, first_number: str = "0") -> str:
    """The CTEs `numbered` and `answer`, and those between. `first_number` is the first `answer_no`."""
    inputs, joins = udf_inputs(request)
    request_text = literal(request.text)
    if "init" in request.schemas:
        request_text = load("dbclust.engines.duckdb.planning.models:request_with_starts")(request)
    numbered = numbered_step(request)
    if request.call.options.get("index"):
        numbered += ",\n" + load("dbclust.engines.duckdb.grid.checking:checking_steps")(request)
        request_text = f"CASE WHEN (FROM checked) THEN {request_text} END"
    row = row_struct(["row_no", *udf_inputs(request, for_a_list=True)[0]])
    most = 0 if joins else request.settings.get("most_gathered", 0)  # a join would be built for either way
    return render(
        "gathered" if is_gathered(request) else "answer",
        numbered=numbered,
        request=request_text,
        first_number=first_number,
        text_samples=_text_samples(request),
        ticket="ticket" if joins else "first_value(ticket) OVER ()",
        offset="" if joins else "OFFSET 0",
        widths=blocks.widths(request, alias),
        answer=blocks.last_steps(request),
        inputs="".join(f", {expression}" for expression in inputs),
        row=row,
        is_small=f"count(*) <= ({most})" if most else "false",
        or_gathered=render("or_gathered", row=row) if most else "",
        joins=joins,
    )


def _text_samples(request: Request) -> str:
    lists = ", ".join(f"list(left({alias(column)}, 40))" for column in request.selection.sampled_text)
    return render("text_samples", lists=lists) if lists else "[]"
