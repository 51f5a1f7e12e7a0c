"""A call's arguments, checked against the function's declaration."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from dbclust.declarations import Function, Option
from dbclust.errors import ArgumentError, DbclustError
from dbclust.functions import all_functions
from dbclust.options import Kind


@dataclass(frozen=True)
class Call:
    """`options` has every declared option: its checked value, its default, or None."""

    function: Function
    options: Mapping[str, Any]
    kinds: Mapping[str, Kind]  # of the options that were given

    def __getitem__(self, option: str) -> Any:
        return self.options[option]

    @property
    def metric(self) -> str:
        return self.options.get("metric") or "euclidean"

    @property
    def scale(self) -> str:
        return self.options.get("scale") or "none"

    def given_as(self, kind: type[Kind]) -> dict[str, Any]:
        """The options whose values are of this kind."""
        return {name: self.options[name] for name, given in self.kinds.items() if isinstance(given, kind)}


@contextmanager
def speaking_for(function_name: str) -> Iterator[None]:
    """Put the function's name before the message of any error of ours."""
    try:
        yield
    except DbclustError as error:
        if not str(error).startswith(f"{function_name}: "):
            error.args = (f"{function_name}: {error}",)
        raise


def find_function(name: str) -> Function:
    if name not in all_functions():
        raise ArgumentError(f"there is no function {show(name)}. Choose from {', '.join(all_functions())}.")
    return all_functions()[name]


def check_call(function: Function, arguments: Mapping[str, Any]) -> Call:
    """`arguments` are plain JSON values by option name."""
    declared = {option.name: option for option in function.all_options}
    options, kinds = {}, {}
    with speaking_for(function.name):
        for name in arguments.keys() - declared.keys():
            raise ArgumentError(f"there is no option {name}. The options are {', '.join(declared)}.")
        arguments = _under_first_names(function, arguments)
        for name, option in declared.items():
            value = arguments.get(name)
            if value is None and not option.required:
                options[name] = option.default
            elif (kind := option.kind.kind_of(value)) is None:
                raise ArgumentError(_describe_misfit(option, value))
            else:
                options[name], kinds[name] = kind.read(value), kind
        if options.get("metric") == "haversine" and options.get("scale") not in (None, "none"):
            raise ArgumentError("haversine measures metres, so it takes no scale. Leave scale out.")
        if function.check is not None:
            function.check(options)
    return Call(function, options, kinds)


def _under_first_names(function: Function, arguments: Mapping[str, Any]) -> dict[str, Any]:
    renamed = dict(arguments)
    for option in function.all_options:
        if option.same_as and (value := renamed.pop(option.name, None)) is not None:
            if renamed.get(option.same_as) is not None:
                raise ArgumentError(f"{option.name} is a second name for {option.same_as}. Give only one.")
            renamed[option.same_as] = value
    return renamed


def _describe_misfit(option: Option, value: Any) -> str:
    if value is None:
        return (
            f"{option.name} must be {option.kind.allowed()}, not NULL or left out. Give {option.name} := ..."
        )
    message = f"{option.name} must be {option.kind.allowed()}, not {show(value)}."
    if isinstance(value, bool):
        message += " Name an option with :=, as in metric := 'cosine'; a single = is a comparison."
    return message


def show(value: Any) -> str:
    """A value as the user would type it in SQL, for messages."""
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(show, value)) + "]"
    return json.dumps(value)
