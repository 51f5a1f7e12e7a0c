"""A function's declared options as command-line flags."""

import ast
import shlex
from contextlib import suppress
from typing import Any

import click

from dbclust.engines.common.python_calls import as_keyword, plain
from dbclust.functions.declarations import Function, Option
from dbclust.functions.options import (
    Boolean,
    Choice,
    Column,
    ColumnWeights,
    Duration,
    Length,
    Names,
    Real,
    Relation,
    Whole,
)
from dbclust.functions.spelling import flag, flag_name

_PLACEHOLDERS = {
    Whole: "INTEGER",
    Length: "DISTANCE",
    Real: "NUMBER",
    Names: "A,B,...",
    Column: "COLUMN",
    Relation: "SOURCE",
    ColumnWeights: "A=2,B=0.5,...",
    Duration: "DURATION",
}


def flags_of(function: Function) -> list[click.Parameter]:
    """All but the first, the rows to read, which is an argument."""
    return [_flag(option) for option in function.all_options[1:] if not option.same_as]


def other_flags(function: Function) -> tuple[str, ...]:
    """Those on the running command's line that are not the function's options, such as `--db`."""
    context, options = click.get_current_context(), {option.name for option in function.all_options}
    spelt = []
    for parameter in context.command.params:
        name = str(parameter.name)
        is_given = context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE
        if isinstance(parameter, click.Option) and is_given and name not in options:
            word, given = max(parameter.opts, key=len), context.params[name]
            if parameter.is_flag:
                spelt.append(word if given or not parameter.secondary_opts else parameter.secondary_opts[0])
            else:
                spelt += [
                    shlex.join([word, str(value)]) for value in (given if parameter.multiple else [given])
                ]
    return tuple(spelt)


def _flag(option: Option) -> click.Option:
    if isinstance(option.kind, Boolean):
        on_or_off = f"{flag(option.name, True)}/{flag(option.name, False)}"
        return click.Option([on_or_off], default=None, help=option.help)
    placeholder = next(
        (text for kind, text in _PLACEHOLDERS.items() if isinstance(option.kind, kind)), "VALUE"
    )
    if isinstance(option.kind, Choice):
        placeholder = f"[{'|'.join(option.kind.words)}]"
    return click.Option(
        [flag_name(option.name)],
        metavar=placeholder,
        multiple=isinstance(option.kind, Names),
        help=option.help
        + ("" if option.default is None else f"  [default: {option.default}]")
        + "  [required]" * (option.required and not option.needless_with),
        callback=lambda context, parameter, given: _read(option, given),
    )


def _read(option: Option, given: Any) -> Any:
    if isinstance(option.kind, Names):
        return [name for text in given for name in _names(text)] or None
    if given is None and option.required and not option.needless_with:
        raise click.MissingParameter(option.help)
    if given is None:
        return None
    readings = [*_as_literal(given), *_as_pairs(given), given]
    # Where none fits, the call's own check says what would.
    return next((value for value in readings if option.kind.kind_of(value)), readings[0])


def _as_pairs(text: str) -> list[dict[str, float]]:
    """The struct that `income=2,age=0.5` spells, if any."""
    pairs = [piece.rpartition("=") for piece in text.split(",")]
    with suppress(ValueError):
        if all(name for name, _, _ in pairs):
            return [{name.strip(): float(number) for name, _, number in pairs}]
    return []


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
    return flag(name, value)
