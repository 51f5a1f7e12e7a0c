"""A call's arguments, checked against the function's declaration."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dbclust.algorithms.distances.table import Metric
from dbclust.functions.declarations import Function, Option
from dbclust.functions.options import Column, Kind, Length, Relation, Text
from dbclust.functions.pairs import check_pairs
from dbclust.functions.spelling import Caller, read_signed
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show, speaking_for


@dataclass(frozen=True)
class Call:
    """`options` has every declared option: its checked value, its default, or None.

    `arguments` are the values as they were given, and `caller` is where, so that a message can show the call.
    """

    function: Function
    options: Mapping[str, Any]
    kinds: Mapping[str, Kind]  # of the options that were given
    arguments: Mapping[str, Any]
    caller: Caller

    def __getitem__(self, option: str) -> Any:
        return self.options[option]

    @cached_property
    def metric(self) -> Metric:
        metrics = self.function.metrics
        return next((metric for metric in metrics if metric.name == self.options.get("metric")), metrics[0])

    @property
    def method(self) -> Function:
        """The function whose way of taking the rows counts."""
        return self.function.runs(self.options) if self.function.runs else self.function

    @property
    def imputes(self) -> bool:
        return (self.options.get("missing") or ("impute" if self.function.prepares else "skip")) == "impute"

    @property
    def scale(self) -> str:
        return self.options.get("scale") or "none"

    @property
    def leaves_k_to_choose(self) -> bool:
        return self.options.get("k") == "auto" and not self.function.chooses_k

    def with_options(self, **options: Any) -> "Call":
        """The values must be ones that the options take."""
        return replace(self, options={**self.options, **options})

    def given_as(self, kind: type[Kind]) -> dict[str, Any]:
        """The options whose values are of this kind."""
        return {name: self.options[name] for name, given in self.kinds.items() if isinstance(given, kind)}


def check_call(function: Function, arguments: Mapping[str, Any]) -> Call:
    """`arguments` are plain JSON values by option name."""
    declared = {option.name: option for option in function.all_options}
    options, kinds = {}, {}
    with speaking_for(function.name):
        for name in arguments.keys() - declared.keys():
            raise ArgumentError(f"there is no option {name}. The options are {', '.join(declared)}.")
        arguments, first = _under_first_names(function, arguments), next(iter(declared))
        arguments[first], caller = read_signed(arguments.get(first))
        needed = [o for o in declared.values() if o.required and not _is_needless(o, declared, arguments)]
        if absent := [o for o in needed if arguments.get(o.name) is None]:
            raise ArgumentError(" ".join(_describe_absent(function, option) for option in absent))
        for name, option in declared.items():
            value = arguments.get(name)
            if value is None:
                options[name] = option.default
            elif (kind := option.kind.kind_of(value)) is None:
                raise ArgumentError(_describe_misfit(option, value))
            else:
                options[name], kinds[name] = kind.read(value), kind
        call = Call(function.asked(options), options, kinds, arguments, caller)
        check_pairs(function, {name: options[name] for name in kinds})
        _check_scaling(call)
        if "metric" in declared:
            check_units(call, call.metric)
        if "next_number" in kinds and "previous" not in kinds:
            raise ArgumentError("next_number goes with previous. Add previous := 'cluster', or leave it out.")
        if function.check is not None:
            function.check(options)
    return call


def names_a_model(init: Option | None, value: Any) -> bool:
    return init is not None and value is not None and isinstance(init.kind.kind_of(value), Relation)


def _is_needless(option: Option, declared: Mapping[str, Option], arguments: Mapping[str, Any]) -> bool:
    if any(arguments.get(name) is not None for name in option.needless_with):
        return True
    return option.name == "k" and names_a_model(declared.get("init"), arguments.get("init"))


def _check_scaling(call: Call) -> None:
    given = {"scale": call.scale != "none", "column_weights": bool(call.options.get("column_weights"))}
    for option, is_given in given.items():
        if is_given and call.metric.on_globe:
            raise ArgumentError(
                f"{call.metric.name} measures metres, so it takes no {option}. Leave {option} out."
            )


def check_units(call: Call, metric: Metric) -> None:
    """Only on the globe is it known what a metre is. `metric` is the call's own, or that of its index."""
    for name, metres in call.given_as(Length).items():
        if isinstance(given := call.arguments[name], str) and not metric.on_globe:
            if call.options.get("pairs"):
                way_out = f"Give {name} as a plain number, in the units of the pairs' distances."
            else:
                way_out = f"If the coordinates are in metres, give {name} := {metres:.15g}."
                if "metric" not in call.options:
                    way_out += " For latitude and longitude, build the index with metric := 'haversine'."
                elif any(own.on_globe for own in call.function.metrics):
                    way_out += " For latitude and longitude, use metric := 'haversine'."
            raise ArgumentError(f"{name} is {show(given)}, but only haversine measures metres. {way_out}")


def _under_first_names(function: Function, arguments: Mapping[str, Any]) -> dict[str, Any]:
    renamed = dict(arguments)
    for option in function.all_options:
        if option.same_as and (value := renamed.pop(option.name, None)) is not None:
            if renamed.get(option.same_as) is not None:
                raise ArgumentError(f"{option.name} is a second name for {option.same_as}. Give only one.")
            renamed[option.same_as] = value
    return renamed


def _describe_absent(function: Function, option: Option) -> str:
    """What the option is for, and a value to start from."""
    example = function.example.get(option.name)
    if isinstance(option.kind, Relation | Column):
        advice = f"Give {option.kind.allowed()}"
    elif example is None:
        advice = f"It must be {option.kind.allowed()}"
    else:
        advice = f"Give one, as in {option.name} := {show(example)}"
    if not isinstance(option.kind, Text) and option.kind.read("auto") is not None:
        advice += f", or {option.name} := 'auto' to have it chosen from the rows"
    return f"{option.name} is required, and is NULL or left out. {option.help} {advice}."


def _describe_misfit(option: Option, value: Any) -> str:
    message = f"{option.name} must be {option.kind.allowed()}, not {show(value)}.{option.kind.advice(value)}"
    if isinstance(value, bool):
        message += " Name an option with :=, as in metric := 'cosine'; a single = is a comparison."
    return message
