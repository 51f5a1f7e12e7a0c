"""For a function that runs the method that its `method` option names, and takes that method's options."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from dbclust.functions.calls import check_call
from dbclust.functions.declarations import Method, Option
from dbclust.functions.options import Choice
from dbclust.runtime.errors import ArgumentError


@dataclass(frozen=True)
class MethodChoice:
    """withheld: the methods' options that the function does not take, or declares for itself."""

    methods: Mapping[str, Method]
    withheld: Collection[str]

    @classmethod
    def of(cls, methods: Iterable[Method], withheld: Collection[str]) -> "MethodChoice":
        return cls({method.name: method for method in methods}, withheld)

    @property
    def kind(self) -> Choice:
        return Choice(tuple(self.methods))

    def options(self) -> tuple[Option, ...]:
        """Each once, and without a default, since that depends on the method."""
        own = (option for method in self.methods.values() for option in method.options)
        return tuple(
            self._passed_on(name)
            for name in dict.fromkeys(o.name for o in own if o.name not in self.withheld)
        )

    def arguments(self, options: Mapping[str, Any], **settled: Any) -> dict[str, Any]:
        """Those of the chosen method's call."""
        return {o.name: options.get(o.name) for o in self.methods[options["method"]].all_options} | settled

    def check(self, options: Mapping[str, Any], **settled: Any) -> None:
        method = options["method"]
        for option in self.options():
            if options[option.name] is not None and method not in (takers := self._takers(option.name)):
                raise ArgumentError(
                    f"'{method}' has no option {option.name}. Leave it out, or add "
                    f"method := {Choice(tuple(takers)).allowed()}."
                )
        check_call(self.methods[method], self.arguments(options, **settled))

    def _takers(self, name: str) -> dict[str, Option]:
        """By method, its option of that name."""
        return {method.name: o for method in self.methods.values() for o in method.options if o.name == name}

    def _passed_on(self, name: str) -> Option:
        takers = self._takers(name)
        first, names = next(iter(takers.values())), ", ".join(f"`{method}`" for method in takers)
        return Option(name, first.kind, f"As in {names}.", goes_last=first.goes_last)
