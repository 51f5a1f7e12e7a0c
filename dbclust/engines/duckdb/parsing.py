"""The tables and the call in a query's text. sqlglot is slow to import, so this is imported only when needed."""

from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dbclust.features.schema import PLAIN_NUMBER
from dbclust.functions.registry import all_functions


def tables_in(query: str) -> list[list[str]]:
    """The parts of each one's name."""
    tables = (table for table in _find(query, exp.Table) if isinstance(table.this, exp.Identifier))
    return [[part.name for part in table.parts] for table in tables]


def outermost_call(query: str) -> tuple[str, dict[str, Any]]:
    """Which of our functions it is, if any, and the options given to it as text, lists of text or weights."""
    call = next((call for call in _find(query, exp.Anonymous) if call.name.lower() in all_functions()), None)
    if call is None:
        return "", {}
    function, options = all_functions()[call.name.lower()], {}
    for option, argument in zip(function.all_options, call.expressions, strict=False):
        if isinstance(argument, exp.PropertyEQ | exp.Kwarg):
            options[argument.this.name.lower()] = _constant(argument.expression)
        else:
            options[option.name] = _constant(argument)
    return function.name, {name: value for name, value in options.items() if value}


def _find(query: str, kind: type[exp.Expression]) -> list[Any]:
    try:
        return list(sqlglot.parse_one(query, "duckdb").find_all(kind))
    except SqlglotError:  # DuckDB knows more syntax; the columns must then speak for themselves
        return []


def _constant(value: Any) -> Any:
    if isinstance(value, exp.Array):
        return [item.name for item in value.expressions if item.is_string]
    if isinstance(value, exp.Struct):
        fields = (field for field in value.expressions if isinstance(field, exp.PropertyEQ))
        texts = {field.this.name: _uncast(field.expression).name for field in fields}
        return {n: float(t) for n, t in texts.items() if PLAIN_NUMBER.fullmatch(t)}
    return str(value.name) if value.is_string else None


def _uncast(value: Any) -> Any:
    return value.this if isinstance(value, exp.Cast) else value
