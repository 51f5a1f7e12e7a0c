"""What DuckDB can tell of how a source's labels were made: from `label`'s comments, and from a call's text."""

import json
from collections.abc import Mapping
from typing import Any

import duckdb

from dbclust.engines.common.python_calls import checked_call
from dbclust.engines.common.source_text import as_query, is_query, name_parts
from dbclust.engines.duckdb.in_place.catalog import read_mark
from dbclust.engines.duckdb.rewriting import with_builtins
from dbclust.engines.duckdb.templates import identifier, literal
from dbclust.features.schema import Schema
from dbclust.functions.declarations import Function
from dbclust.functions.methods.auto_cluster import FUNCTION as AUTO_CLUSTER
from dbclust.functions.options import Relation
from dbclust.functions.registry import all_methods
from dbclust.reports.fits import Fit, fit_for, inherited

_MOST_TABLES = 8


def inserts_to_plan(source: str) -> list[str]:
    """For each table that a source names, the statement that `sql/probe_comments.sql` plans, as a literal."""
    paths = [name_parts(source)]
    if is_query(source):
        from dbclust.engines.duckdb.parsing import tables_in

        paths = tables_in(as_query(source))
    names = list(dict.fromkeys(".".join(map(identifier, path)) for path in paths))[:_MOST_TABLES]
    return [literal(f"INSERT INTO {name} DEFAULT VALUES") for name in names]


def fits_in_comments(plan_json: str) -> list[Fit]:
    table = (json.loads(plan_json).get("plans") or [{}])[0].get("table_info", {})
    columns = table.get("columns", {}).get("columns", ())
    return [
        fit for column in columns if (fit := fit_in_comment(column["name"], column["comment"].get("value")))
    ]


def fit_in_comment(column: str, comment: str | None) -> Fit:
    """Empty unless `label` wrote these labels, and the comment tells their features."""
    mark = read_mark(comment)
    if not (mark and mark["column"] == mark["output"] and isinstance(options := mark.get("options"), dict)):
        return {}
    named = {}
    if mark.get("method") == AUTO_CLUSTER.name:
        named = {"offered": mark.get("features")}
    elif "features" in mark:
        named = {"columns": mark["features"], "include": None, "exclude": None}
    return options | named | {"output": column} if named or not _takes_them_from_a_model(options) else {}


def with_fit(rows: duckdb.DuckDBPyRelation, report: Function, given: Mapping[str, Any]) -> dict[str, Any]:
    """A report's options, with those of a fit that SQL will not see behind the relation."""
    if given.get("model") is not None or (not _is_held(rows) and fit_in_text(rows.sql_query())):
        return dict(given)
    call = checked_call(report, {**given, "source": "rows"})
    schema = Schema.of(zip(rows.columns, map(str, rows.types), strict=True))
    return {**given, **inherited(call, schema, fit_for(call["output"], fits_of_relation(rows)))}


def fits_of_relation(rows: duckdb.DuckDBPyRelation) -> list[Fit]:
    """Without running it: that of its call, or else those of the tables that it reads."""
    query = f"FROM {rows.alias}" if _is_held(rows) else rows.sql_query()
    if fit := fit_in_text(query):
        return [fit]
    plans = [f"json_serialize_plan({insert})" for insert in inserts_to_plan(query)]
    asked = rows.query("__dbclust_rows", with_builtins(f"SELECT unnest([{', '.join(plans)}]::VARCHAR[])"))
    assert asked is not None
    return [fit for (plan,) in asked.fetchall() for fit in fits_in_comments(plan)]


def _is_held(rows: duckdb.DuckDBPyRelation) -> bool:
    """Rows that `cluster` has materialized keep their call as their alias."""
    return rows.alias.endswith(")")


def fit_in_text(query: str) -> Fit:
    """The options given as text, lists of text or weights to the query's outermost call, if that is a method's."""
    if "(" not in query:
        return {}
    from dbclust.engines.duckdb.parsing import outermost_call

    name, given = outermost_call(query)
    if (method := all_methods().get(name)) is None:
        return {}
    if previous := given.pop("previous", None):
        excluded = given.get("exclude", [])
        given["exclude"] = [*([excluded] if isinstance(excluded, str) else excluded), previous]
    if method.prepares:
        return {"output": "cluster", "offered": None} | given
    return {"output": "cluster"} | ({} if _takes_them_from_a_model(given) else {"scale": "none"}) | given


def _takes_them_from_a_model(options: Fit) -> bool:
    init = options.get("init")
    starts = (
        option.kind for method in all_methods().values() for option in method.options if option.name == "init"
    )
    return "model" in options or (
        bool(init) and any(isinstance(kind.kind_of(init), Relation) for kind in starts)
    )
