"""A function's declared options as command-line flags."""

import ast
import shlex
from contextlib import suppress
from typing import Any

import click

from dbclust.engines.common.python_calls import as_keyword, plain
from dbclust.functions.declarations import Function, Option
from dbclust.functions.options import Choice, Column, Names, Real, Relation, Whole

_PLACEHOLDERS = {Whole: "INTEGER", Real: "NUMBER", Names: "A,B,...", Column: "COLUMN", Relation: "SOURCE"}


def flag_name(option: str) -> str:
    return "--" + option.replace("_", "-")


def flags_of(function: Function) -> list[click.Parameter]:
    """All but the first, the rows to read, which is an argument."""
    return [_flag(option) for option in function.all_options[1:] if not option.same_as]


def _flag(option: Option) -> click.Option:
    placeholder = next(
        (text for kind, text in _PLACEHOLDERS.items() if isinstance(option.kind, kind)), "VALUE"
    )
    if isinstance(option.kind, Choice):
        placeholder = f"[{'|'.join(option.kind.words)}]"
    return click.Option(
        [flag_name(option.name)],
        metavar=placeholder,
        required=option.required,
        multiple=isinstance(option.kind, Names),
        help=option.help + ("" if option.default is None else f"  [default: {option.default}]"),
        callback=lambda context, parameter, given: _read(option, given),
    )


def _read(option: Option, given: Any) -> Any:
    if isinstance(option.kind, Names):
        return [name for text in given for name in _names(text)] or None
    if given is None:
        return None
    readings = [*_as_literal(given), given]
    # Where none fits, the call's own check says what would.
    return next((value for value in readings if option.kind.kind_of(value)), readings[0])


def _names(text: str) -> list[Any]:
    """`x,y`; or, for names with commas in them, `['x', 'y']`."""
    for value in _as_literal(text):
        if isinstance(value, list):
            return value
    return [name.strip() for name in text.split(",")]


def _as_literal(text: str) -> list[Any]:
    """The number, list or struct that the text spells, if any."""
    for read in (int, float):
        with suppress(ValueError):
            return [read(text)]
    if text.startswith(("[", "{")) or "," in text:
        with suppress(ValueError, SyntaxError, TypeError):
            if isinstance(value := ast.literal_eval(text), list | tuple | dict):
                return [plain(value)]
    return []


def as_flag(name: str, sql_value: str) -> str:
    """An option as the command line spells it."""
    value = as_keyword(name, sql_value).partition("=")[2]
    with suppress(ValueError, SyntaxError):
        value = ast.literal_eval(value)
    if isinstance(value, list) and all(isinstance(item, str) and "," not in item for item in value):
        value = ",".join(value)
    return f"{flag_name(name)} {shlex.quote(str(value))}"
