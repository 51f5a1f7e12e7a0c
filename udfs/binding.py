"""The UDFs that DuckDB folds while it binds a statement, on the caller's thread."""

import threading

from dbclust.engines.duckdb import interrupts
from dbclust.engines.duckdb.planning import planner

# What `locate` and `describe` have seen, until `plan`, the very next thing bound, takes it.
_located, _described = threading.local(), threading.local()


def bind(call_json: str) -> str:
    vars(_located).clear()
    return planner.bind_relations(call_json)


def locate(has_rowid: bool) -> str:
    _located.has_rowid = has_rowid
    return "seen"


def describe(option: str, structs: list[str], lists: list[str]) -> str:
    types = [type_.removesuffix("[]") for type_ in lists]
    names = [_field_name(struct, type_) for struct, type_ in zip(structs, types, strict=True)]
    if option == "source":
        vars(_described).clear()
    setattr(_described, option, list(zip(names, types, strict=True)))
    return "seen"


def plan(call_json: str) -> str:
    has_rowid = vars(_located).pop("has_rowid", False)
    return planner.write_plan(
        call_json, vars(_described), has_rowid=has_rowid, interruptible=interrupts.prepare()
    )


def _field_name(struct: str, type_: str) -> str:
    """The name in `STRUCT(name type)`."""
    name = struct[len("STRUCT(") : -len(f" {type_})")]
    return name[1:-1].replace('""', '"') if name.startswith('"') else name
