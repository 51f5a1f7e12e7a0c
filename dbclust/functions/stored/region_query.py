import math
from dataclasses import dataclass
from typing import Any

from dbclust.functions.declarations import OUTPUT, Function, FunctionKind, Option, Output
from dbclust.functions.options import Distance, Kind, Relation


@dataclass(frozen=True)
class Point(Kind):
    def allowed(self) -> str:
        return (
            "a list of numbers, one a feature, such as [3.5, 2]; or a struct of them by the features' names"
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
        return (*self.options, OUTPUT)


FUNCTION = _Search(
    name="region_query",
    summary="The rows within a radius of a point, from the nearby cells of a `grid_index`.",
    options=(
        Option("index", Relation(), "A stored `grid_index`.", required=True),
        Option("point", Point(), "In the user's units. Under haversine, latitude first.", required=True),
        Option("radius", Distance(zero=True), "In the units of the index's `eps`.", required=True),
    ),
    outputs=(Output("cluster_distance", "DOUBLE", "After the source's columns: the distance to the point."),),
    kind=FunctionKind.GRID_SEARCH,
    example={"index": "FROM grid_index('t', 0.2, columns := ['x0'])", "point": [0.0], "radius": 0.5},
)
