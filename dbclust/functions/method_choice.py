"""For a function that runs the method that its `method` option names, and takes that method's options."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dbclust.algorithms.distances.table import ALL_METRICS, Metric
from dbclust.functions.calls import check_call, names_a_model
from dbclust.functions.declarations import Method, Option, Output
from dbclust.functions.options import Choice, Either
from dbclust.runtime.errors import ArgumentError


@dataclass(frozen=True)
class MethodChoice:
    """withheld: the methods' options that the function does not take, or declares for itself.
    first: the methods whose options come before the shared ones, in an order that positional calls rely on.
    """

    methods: Mapping[str, Method]
    withheld: Collection[str]
    first: Sequence[str]

    @classmethod
    def of(cls, methods: Iterable[Method], withheld: Collection[str], first: Sequence[str]) -> "MethodChoice":
        by_name = {method.name: method for method in methods}
        return cls({name: by_name[name] for name in (*first, *by_name)}, withheld, first)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return tuple(
            dict.fromkeys(
                [*ALL_METRICS, *(metric for method in self.methods.values() for metric in method.metrics)]
            )
        )

    def chosen(self, options: Mapping[str, Any]) -> Method:
        return self.methods[options["method"]]

    @property
    def kind(self) -> Choice:
        return Choice(tuple(self.methods))

    def options(self) -> tuple[Option, ...]:
        """Each once, and without a default, since that depends on the method."""
        own = (
            option
            for method in self.methods.values()
            for option in method.options
            if option not in map(Output.option, method.on_request)  # the function has columns of its own
        )
        in_order = sorted(own, key=lambda option: option.goes_last)  # a late option moves no namesake forward
        return tuple(
            self._passed_on(name)
            for name in dict.fromkeys(o.name for o in in_order if o.name not in self.withheld)
        )

    def arguments(self, options: Mapping[str, Any], **settled: Any) -> dict[str, Any]:
        """Those of the chosen method's call."""
        names = (option.name for option in self.chosen(options).all_options if option.name != "method")
        return {name: options.get(name) for name in names} | settled

    def check(self, options: Mapping[str, Any], **settled: Any) -> None:
        """A call whose `init` is a model is checked once that has been read, and has given what the call leaves out."""
        method = options["method"]
        is_refit = names_a_model(
            next((o for o in self.options() if o.name == "init"), None), options.get("init")
        )
        for option in self.options():
            is_given = options[option.name] is not None and not (is_refit and option.name == "init")
            if is_given and method not in (takers := self._takers(option.name)):
                raise ArgumentError(
                    f"'{method}' has no option {option.name}. Leave it out, or add "
                    f"method := {Choice(tuple(takers)).allowed()}."
                )
        if not is_refit:
            check_call(self.methods[method], self.arguments(options, **settled))

    def _takers(self, name: str) -> dict[str, Option]:
        """By method, its option of that name."""
        return {method.name: o for method in self.methods.values() for o in method.options if o.name == name}

    def _passed_on(self, name: str) -> Option:
        takers = self._takers(name)
        listed = dict.fromkeys(
            k for option in takers.values() for k in getattr(option.kind, "kinds", (option.kind,))
        )
        # The chosen method checks its own, narrower range.
        widest = [kind for kind in listed if not any(other.covers(kind) for other in listed if other != kind)]
        kinds = tuple(dict.fromkeys(next(wide for wide in widest if wide.covers(kind)) for kind in listed))
        names = ", ".join(f"`{method}`" for method in takers)
        goes_last = all(option.goes_last or method not in self.first for method, option in takers.items())
        return Option(name, Either(kinds) if kinds[1:] else kinds[0], f"As in {names}.", goes_last=goes_last)
