"""The steps from a source and its `pairs` to a method's answer."""

from dbclust.engines.common.pair_columns import number_columns, pair_sql
from dbclust.engines.duckdb.planning.inputs import answer_udf, group_input, row_struct
from dbclust.engines.duckdb.planning.planner import relation_name
from dbclust.engines.duckdb.planning.steps import numbered_step
from dbclust.engines.duckdb.settings import memory_budget
from dbclust.engines.duckdb.templates import literal, render
from dbclust.execution.pairs import PAIR_BYTES, over_pairs
from dbclust.execution.request import Request
from dbclust.features.schema import alias


def answer_steps(request: Request, first_number: str) -> str:
    """As `steps.answer_steps`."""
    sql, selection, (groups, joins) = pair_sql(request), request.selection, group_input(request)
    kept = dict.fromkeys(["row_no", *map(alias, [*selection.partition, *number_columns(request)])])
    ranking = render("ranked_keys", kept=", ".join(kept), key=sql.key, has_bad_value=sql.has_bad_value)
    row = ["row_no", "key_code" if sql.is_ranked else sql.key, *sql.numbers, *groups]
    row_lists, pair_lists = [f"list({row_struct(row)})"], [f"list({row_struct(sql.inputs)})"]
    if sql.is_ranked:
        row_lists.insert(0, _example([*row, "repeated"], "repeated IS NOT NULL"))
        pair_lists.insert(0, _example(sql.inputs + sql.texts, "is_at_fault"))
    return render(
        "pairs",
        numbered=numbered_step(request),
        request=literal(request.text),
        first_number=first_number,
        pairs=relation_name("pairs"),
        aliases=", ".join(map(alias, request.schemas["pairs"].columns)),
        pair_columns=", ".join(sql.given),
        is_whole=sql.is_whole,
        too_many=memory_budget(request) // PAIR_BYTES[over_pairs(request).as_graph] + 1,
        ranking=ranking if sql.is_ranked else "",
        rows="ranked" if sql.is_ranked else "numbered",
        joins="\n".join(joins),
        row_lists=", ".join(row_lists),
        pair_rows="coded" if sql.is_ranked else "given",
        pair_lists=", ".join(pair_lists),
        udf=answer_udf(request.call.function),
    )


def _example(values: list[str], condition: str) -> str:
    """A list of the least row that meets the condition, or NULL."""
    return f"min({row_struct(values)}, 1) FILTER ({condition})"
