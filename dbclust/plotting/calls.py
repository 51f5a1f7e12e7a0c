"""What a query's text says about how its rows were clustered, which the rows themselves do not."""

from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dbclust.functions.registry import all_functions, all_methods


def options_in(query: str) -> dict[str, Any]:
    """The options given as text or lists of text to the query's outermost call, if that is a method's."""
    try:
        calls = sqlglot.parse_one(query, "duckdb").find_all(exp.Anonymous)
    except SqlglotError:  # DuckDB knows more syntax; the columns must then speak for themselves
        return {}
    call = next((call for call in calls if call.name.lower() in all_functions()), None)
    if call is None or (method := all_methods().get(call.name.lower())) is None:
        return {}
    options = {}
    for option, argument in zip(method.all_options, call.expressions, strict=False):
        if isinstance(argument, exp.PropertyEQ | exp.Kwarg):
            options[argument.this.name.lower()] = _text(argument.expression)
        else:
            options[option.name] = _text(argument)
    return {"scale": "none"} | {name: value for name, value in options.items() if value}


def _text(value: Any) -> str | list[str] | None:
    if isinstance(value, exp.Array):
        return [item.name for item in value.expressions if item.is_string]
    return str(value.name) if value.is_string else None
