"""The UDFs that DuckDB folds while it binds a statement, on the caller's thread."""

import json
import threading
from typing import Any

from dbclust.engines.duckdb import frames, interrupts
from dbclust.engines.duckdb.planning import planner
from dbclust.execution.request import read_request
from dbclust.functions.declarations import Method, load
from dbclust.functions.reports._labelled import LabelReport

# What `locate` and `describe` have seen, until `plan`, the very next thing bound, takes it.
_located, _described = threading.local(), threading.local()

# While a report on labels is being bound, so are the calls that its source reads, through any view or CTE.
# `fits` has those of the calls and comments so far, and `firsts` how many there were when each call began.
_reading = threading.local()
_MOST_NESTED = 64


def bind(call_json: str) -> str:
    vars(_located).clear()
    if isinstance(read_request(call_json).call.function, LabelReport):
        _reading.fits, _reading.firsts = [], {}
    if vars(_reading):
        _reading.firsts[call_json] = len(_reading.fits)
        if len(_reading.firsts) + len(_reading.fits) > _MOST_NESTED:  # the report's statement failed long ago
            vars(_reading).clear()
    return planner.bind_relations(call_json)


def locate(plan_json: str) -> str:
    """Takes the plan that counts a stored table's rows: see `sql/probe_storage.sql`."""
    _located.has_rowid = plan_json.startswith('{"error":false')
    return note_count(plan_json)


def note_count(plan_json: str) -> str:
    if '"LOGICAL_EXPRESSION_GET"' in plan_json and '"LOGICAL_GET"' not in plan_json:
        [step] = json.loads(plan_json)["plans"][0]["children"]
        if step["type"] == "LOGICAL_EXPRESSION_GET":
            _located.count = step["expressions"][0][0]["value"]["value"]
    return "seen"


def note_comments(plan_json: str) -> str:
    if vars(_reading):
        _reading.fits += load("dbclust.engines.duckdb.fits:fits_in_comments")(plan_json)
    return "seen"


def describe(option: str, structs: list[str], lists: list[str]) -> str:
    types = [type_.removesuffix("[]") for type_ in lists]
    names = [_field_name(struct, type_) for struct, type_ in zip(structs, types, strict=True)]
    if option == "source":
        vars(_described).clear()
    setattr(_described, option, list(zip(names, types, strict=True)))
    return "seen"


def plan(call_json: str) -> str:
    has_rowid, count = vars(_located).pop("has_rowid", False), vars(_located).pop("count", None)
    seen: dict[str, Any] = {"has_rowid": has_rowid, "interruptible": interrupts.prepare()}
    call = read_request(call_json).call
    function, count = call.function, frames.row_counts.get(call.options.get("source", ""), count)
    if isinstance(function, LabelReport):
        seen["fits"] = vars(_reading).get("fits", [])
        vars(_reading).clear()
    sql = planner.write_plan(call_json, vars(_described), count, **seen)
    if vars(_reading):
        _note_call(call_json, isinstance(function, Method))
    return sql


def _note_call(call_json: str, is_method: bool) -> None:
    """Its labels take the place of any under that name in its own source. Other functions return no labelled rows."""
    first = _reading.firsts.get(call_json, 0)
    inner, _reading.fits[first:] = _reading.fits[first:], []
    if is_method:
        request = read_request(json.dumps(json.loads(call_json) | {"schemas": vars(_described)}))
        fit = load("dbclust.reports.fits:fit_of")(request)
        _reading.fits += [*(own for own in inner if own["output"].lower() != fit["output"].lower()), fit]


def _field_name(struct: str, type_: str) -> str:
    """The name in `STRUCT(name type)`."""
    name = struct[len("STRUCT(") : -len(f" {type_})")]
    return name[1:-1].replace('""', '"') if name.startswith('"') else name
