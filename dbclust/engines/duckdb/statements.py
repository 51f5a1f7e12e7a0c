"""The SQL of a call made from Python or the command line."""

from collections.abc import Mapping
from typing import Any

from dbclust.engines.common.python_calls import checked_call, plain
from dbclust.engines.duckdb.templates import identifier, literal
from dbclust.functions.declarations import Function
from dbclust.functions.spelling import Caller


def call_sql(function: Function, arguments: Mapping[str, Any], caller: Caller | None = None) -> str:
    """`function(option := value, ...)`, to follow FROM. A refusal spells its closing call for `caller`."""
    checked_call(function, arguments)
    given = {name: plain(value) for name, value in arguments.items() if value is not None}
    if caller is not None and "source" in given:
        given["source"] = caller.sign(given["source"])
    named = ", ".join(f"{identifier(name)} := {_value_sql(value)}" for name, value in given.items())
    return f"{function.name}({named})"


def _value_sql(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value_sql, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(name)}: {_value_sql(item)}" for name, item in value.items()) + "}"
    # DuckDB reads 0.1 as a DECIMAL, whose way to DOUBLE may miss the last bit.
    return f"'{value!r}'::DOUBLE" if isinstance(value, float) else literal(value)
