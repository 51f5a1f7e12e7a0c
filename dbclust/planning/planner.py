"""The planner's two steps, both run while DuckDB binds the caller's statement.

The first checks the arguments and has DuckDB bind the source. The second knows the source's columns, and
writes the plan. `sql/bind.sql` shows how the one leads to the other.
"""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache

from dbclust.call import speaking_for
from dbclust.declarations import load
from dbclust.options import Relation
from dbclust.planning.sources import relation_sql
from dbclust.planning.templates import literal, render
from dbclust.request import read_request


def relation_name(option: str) -> str:
    """The CTE by which a plan reads the relation that an option names."""
    return f"__dbclust_{option}"


@lru_cache(maxsize=64)
def bind_relations(call_json: str) -> str:
    relations = read_request(call_json).call.given_as(Relation)
    return render(
        "bind",
        relations=", ".join(
            f"{relation_name(option)} AS NOT MATERIALIZED (FROM {relation_sql(source)})"
            for option, source in relations.items()
        ),
        # Binding one relation may plan a nested call, so all are bound before the first is described.
        bound=", ".join(f"(FROM {relation_name(option)}) AS {option}_bound" for option in relations),
        probes=", ".join(
            render("probe", option=literal(option), relation=relation_name(option)) for option in relations
        ),
        call=literal(call_json),
    )


def write_plan(call_json: str, schemas: Mapping[str, Sequence[tuple[str, str]]], interruptible: bool) -> str:
    fields = json.loads(call_json)
    fields["settings"]["interruptible"] = interruptible
    return _write_plan(json.dumps(fields | {"schemas": schemas}))


@lru_cache(maxsize=64)
def _write_plan(request_json: str) -> str:
    request = read_request(request_json)
    with speaking_for(request.call.function.name):
        plan: str = load(request.call.function.plan)(request)
    return plan
