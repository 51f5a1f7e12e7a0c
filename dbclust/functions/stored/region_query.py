import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dbclust.functions.declarations import OUTPUT, Function, FunctionKind, Option, Output
from dbclust.functions.options import Distance, Kind, Names, Relation
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show


@dataclass(frozen=True)
class Point(Kind):
    def allowed(self) -> str:
        return (
            "a list of numbers, one a feature, such as [3.5, 2]; or a struct of them by the features' names"
        )

    def advice(self, value: Any) -> str:
        return (
            f" For a table of points, write points := {show(value)}, radius := ..."
            if isinstance(value, str)
            else ""
        )

    def read(self, value: Any) -> list[float] | dict[str, float] | None:
        numbers = (
            [*value.values()] if isinstance(value, dict) else value if isinstance(value, list) else [value]
        )
        if not numbers or not all(
            type(number) in (int, float) and math.isfinite(number) for number in numbers
        ):
            return None
        return value if isinstance(value, dict) else numbers


@dataclass(frozen=True, kw_only=True)
class _Search(Function):
    """The index stands for the source, and settles the features."""

    @property
    def all_options(self) -> tuple[Option, ...]:
        return tuple(sorted((*self.options, OUTPUT), key=lambda option: option.goes_last))


def _check(options: Mapping[str, Any]) -> None:
    if options["point"] is not None and options["points"]:
        raise ArgumentError(
            "point and points are both given. Give only one, and name the radius: radius := ..."
        )
    if options["columns"] and not options["points"]:
        raise ArgumentError("columns names those of points. Leave it out: the index has its own features.")


FUNCTION = _Search(
    name="region_query",
    summary="The rows of a `grid_index` within a radius of a point, or of each point in a table.",
    options=(
        Option("index", Relation(), "A stored `grid_index`.", required=True),
        Option(
            "point",
            Point(),
            "In the user's units. Under haversine, latitude first.",
            required=True,
            needless_with=("points",),
        ),
        Option("radius", Distance(zero=True), "In the units of the index's `eps`.", required=True),
        Option(
            "points",
            Relation(),
            "A table of points, in place of `point`. Its columns come first in the result.",
            goes_last=True,
        ),
        Option(
            "columns",
            Names(may_be_empty=False),
            "Those of `points` that stand for the index's features. By default, those of the same names.",
            goes_last=True,
        ),
    ),
    outputs=(Output("cluster_distance", "DOUBLE", "After the source's columns: the distance to the point."),),
    check=_check,
    kind=FunctionKind.GRID_SEARCH,
    example={
        "index": "FROM grid_index('t', 0.2, columns := ['x0'])",
        "point": [0.0],
        "radius": 0.5,
        "columns": None,
    },
)
