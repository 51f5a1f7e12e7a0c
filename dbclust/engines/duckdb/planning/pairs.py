"""The steps from a source and its `pairs` to a method's answer."""

from dbclust.engines.common.pair_columns import pair_sql
from dbclust.engines.duckdb.planning.inputs import answer_udf, group_input
from dbclust.engines.duckdb.planning.planner import relation_name
from dbclust.engines.duckdb.planning.steps import numbered_step
from dbclust.engines.duckdb.templates import literal, render
from dbclust.execution.request import Request
from dbclust.features.schema import alias


def answer_steps(request: Request, first_number: str) -> str:
    """As `steps.answer_steps`."""
    sql, selection, (groups, joins) = pair_sql(request), request.selection, group_input(request)
    weight = selection.auxiliaries.get("weight")
    kept = dict.fromkeys(
        ["row_no", *map(alias, [*selection.partition, *([weight.column] if weight else [])])]
    )
    ranking = render("ranked_keys", kept=", ".join(kept), key=sql.key, has_bad_value=sql.has_bad_value)
    inputs = [*sql.weights, *groups]
    return render(
        "pairs",
        numbered=numbered_step(request),
        request=literal(request.text),
        first_number=first_number,
        pairs=relation_name("pairs"),
        aliases=", ".join(map(alias, request.schemas["pairs"].columns)),
        pair_columns=", ".join(sql.given),
        is_whole=sql.is_whole,
        ranking=ranking if sql.is_ranked else "",
        ticket="ticket" if joins else "first_value(ticket) OVER ()",
        rows="ranked" if sql.is_ranked else "numbered",
        joins="\n".join(joins),
        row_inputs=", ".join(["key_code", *inputs, "repeated"] if sql.is_ranked else [sql.key, *inputs]),
        pair_rows="coded" if sql.is_ranked else "given",
        pair_inputs=", ".join(sql.inputs),
        udf=answer_udf(request.call.function),
    )
