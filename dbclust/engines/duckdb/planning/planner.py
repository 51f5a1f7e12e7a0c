"""The planner's two steps, both run while DuckDB binds the caller's statement.

The first checks the arguments and has DuckDB bind the source. The second knows the source's columns, and
writes the plan. `sql/bind.sql` shows how the one leads to the other.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from dbclust.engines.common.source_text import name_parts
from dbclust.engines.duckdb.planning.routes import most_gathered, suits_pulling
from dbclust.engines.duckdb.planning.sources import (
    file_query,
    is_local_parquet,
    may_be_table,
    relation_sql,
    retyped_for_a_model,
    shown_sql,
)
from dbclust.engines.duckdb.rewriting import as_plan, with_builtins
from dbclust.engines.duckdb.templates import identifier, literal, render
from dbclust.execution.request import read_request
from dbclust.functions.declarations import FunctionKind, load
from dbclust.functions.options import Relation
from dbclust.functions.reports._labelled import LabelReport
from dbclust.runtime.messages import speaking_for

# Each is a function from a `Request` to SQL, imported when it is first needed.
_PLANS = {
    FunctionKind.LABELS: "dbclust.engines.duckdb.planning.labels:plan",
    FunctionKind.REPORT: "dbclust.engines.duckdb.planning.reports:plan",
    FunctionKind.FEATURE_REPORT: "dbclust.engines.duckdb.planning.feature_report:plan",
    FunctionKind.EXPLANATION: "dbclust.engines.duckdb.planning.explanations:plan",
    FunctionKind.TERMS: "dbclust.engines.duckdb.planning.explanations:plan_terms",
    FunctionKind.MODEL: "dbclust.engines.duckdb.planning.models:plan_model",
    FunctionKind.PREDICTION: "dbclust.engines.duckdb.planning.models:plan_prediction",
    FunctionKind.DRIFT: "dbclust.engines.duckdb.planning.drift:plan",
    FunctionKind.GRID_INDEX: "dbclust.engines.duckdb.grid.building:plan",
    FunctionKind.GRID_SEARCH: "dbclust.engines.duckdb.grid.searching:plan",
}


def relation_name(option: str) -> str:
    """The CTE by which a plan reads the relation that an option names."""
    return f"__dbclust_{option}"


def bind_relations(call_json: str) -> str:
    request = read_request(call_json)
    with speaking_for(request.call.function.name):
        files = tuple(file_query(text, request) for text in request.call.given_as(Relation).values())
    return _bind_relations(call_json, files)


@lru_cache(maxsize=64)
def _bind_relations(call_json: str, files: tuple[str | None, ...]) -> str:
    """`files` has the query for each relation that is a path."""
    request = read_request(call_json)
    relations = request.call.given_as(Relation)
    probes = [render("probe", option=literal(option), relation=relation_name(option)) for option in relations]
    if may_be_table(source := relations.get("source", "")):
        probes = _storage_probe(source, request.settings["database"]) + probes
    elif is_local_parquet(source) and files[0]:
        probes.append(
            render("probe_count", trial=literal(f"SELECT system.main.count_star() FROM ({files[0]})"))
        )
    if isinstance(request.call.function, LabelReport) and files[0] is None:
        inserts = load("dbclust.engines.duckdb.fits:inserts_to_plan")(source)
        probes += [render("probe_comments", insert=insert) for insert in inserts]
    binding = render(
        "bind",
        relations=", ".join(
            f"{relation_name(option)} AS NOT MATERIALIZED ({file or f'FROM {relation_sql(source)}'})"
            for (option, source), file in zip(relations.items(), files, strict=True)
        ),
        # Binding one relation may plan a nested call, so all are bound before the first is described.
        bound=", ".join(f"(FROM {relation_name(option)}) AS {option}_bound" for option in relations),
        probes=", ".join(probes),
        call=literal(
            json.dumps(json.loads(call_json) | {"relation": source and shown_sql(source, files[0])})
        ),
    )
    return with_builtins(binding)


def _storage_probe(source: str, database: str | None) -> list[str]:
    """Empty for a table that is named like a database or schema, which would make the probe ambiguous."""
    *qualifiers, table = name_parts(source)
    schema = qualifiers[-1] if qualifiers and qualifiers[-1] != database else "main"
    places = {"temp": "main"} | ({database: schema} if database else {})
    if table.lower() in (name.lower() for place in places.items() for name in place):
        return []
    paths = [[identifier(part) for part in (*place, table)] for place in places.items()]
    rowid_types = ", ".join(f"typeof({'.'.join(path)}.rowid)" for path in paths)
    stand_ins = ", ".join(f"(SELECT {{{c}: {{rowid: ''}}}} AS {b}) AS {a}" for a, b, c in paths)
    name = relation_sql(source)
    trial = literal(f"SELECT system.main.count_star() FROM (SELECT TRY(COLUMNS(*)) FROM {name})")
    return [render("probe_storage", table=name, rowid_types=rowid_types, stand_ins=stand_ins, trial=trial)]


def write_plan(
    call_json: str, schemas: Mapping[str, Sequence[tuple[str, str]]], count: int | None, **seen: object
) -> str:
    """`count` is the source's rows, if that is known. `seen` are further settings, which only binding has shown."""
    fields = json.loads(call_json)
    fields["settings"] |= seen
    if (retyped := retyped_for_a_model(read_request(call_json), schemas)) is None:
        return _plan_for(json.dumps(fields | {"schemas": schemas}), count)
    query, columns = retyped
    plan = _plan_for(json.dumps(fields | {"schemas": {**schemas, "source": columns}}), count)
    return f"WITH {relation_name('source')} AS NOT MATERIALIZED ({query}) FROM ({plan}\n)"


def _plan_for(request_json: str, count: int | None) -> str:
    """DuckDB binds a prepared statement anew for each run, so the count cannot go stale."""
    request = read_request(request_json)
    with speaking_for(request.call.function.name):
        most = most_gathered(request)
        if count is None:
            return _write_plan(request_json, most_gathered=most)
        return _write_plan(request_json, is_gathered=count <= most, is_pulled=suits_pulling(request, count))


@lru_cache(maxsize=64)
def _write_plan(request_json: str, **settings: int) -> str:
    request = read_request(request_json)
    request = replace(request, settings={**request.settings, **settings})
    plan: str = load(_PLANS[request.call.function.kind])(request)
    return as_plan(plan)
