"""What `region_query` knows of its index and radius, for one point or for a table of them."""

import sys
from dataclasses import dataclass

from dbclust.algorithms.distances.metrics import EARTH_RADIUS, reduced_radius
from dbclust.algorithms.neighbors.reach import span_of
from dbclust.engines.duckdb.grid import vectors
from dbclust.engines.duckdb.grid.cells import FARTHEST_CELL, cell, cell_side
from dbclust.engines.duckdb.grid.description import KEYS, StoredIndex, read_index, source_columns
from dbclust.engines.duckdb.grid.vectors import Vector, number
from dbclust.engines.duckdb.templates import literal
from dbclust.execution.request import Request
from dbclust.features.names import kept_names
from dbclust.features.schema import SourceColumn, alias
from dbclust.functions.calls import check_units
from dbclust.runtime.messages import show

FARTHEST_POINT = 1e150

_ROUNDING = 2.0**-20
# Room for another machine's sine, cosine and logarithm.
_OTHER_MACHINE = 1e-13
_DISTANCES = {
    "euclidean": "sqrt(reduced)",
    "cosine": "reduced / 2",
    "haversine": f"{number(2 * EARTH_RADIUS)} * asin(least(1, sqrt(reduced) / 2))",
}


@dataclass(frozen=True)
class Search:
    """features: the index's columns.
    groups: likewise those of `partition_by`, if each group has units of its own.
    limit: the radius as a reduced distance.
    reach: along any axis, no less than a row within the radius can be from the point.
    """

    request: Request
    index: StoredIndex
    features: list[SourceColumn]
    groups: list[SourceColumn]
    limit: float
    reach: float

    @classmethod
    def of(cls, request: Request) -> "Search":
        call = request.call
        index = read_index(call["index"], request.schemas["index"])
        built, metric = index.description, index.description.metric
        check_units(call, metric)
        limit = reduced_radius(metric.code, call["radius"])
        slack = _OTHER_MACHINE if metric.on_globe or "curve" in built.fitted_fields else 0
        return cls(
            request,
            index,
            [index.column(name) for name in built.options["columns"]],
            [index.column(name) for name in built.options["partition_by"] if built.fitted_fields],
            min(limit, sys.float_info.max),
            span_of(metric.code, limit) * (1 + _ROUNDING) + slack,
        )

    @property
    def stored_side(self) -> float:
        return cell_side(self.index.description.metric, self.index.description.eps)

    def rows(self) -> Vector:
        """The stored rows' features, ready for `embed`."""
        built = self.index.description
        return vectors.raw_vector(self.request, self.features, built.metric, with_gaps=built.imputes)

    def stored_width(self) -> str:
        """A query over `stored`. A list's length is not in its type, so one row is asked."""
        raw = vectors.raw_vector(self.request, self.features, self.index.description.metric)
        key = alias(self.index.own(KEYS[0]))
        return f"FROM (SELECT len({raw.values}) AS width FROM stored WHERE {key} IS NOT NULL) WHERE width > 0 LIMIT 1"

    def near_targets(self, target: Vector, axis: int) -> str:
        """That a row's cell along the axis, from 1, is within reach of those of `targets`."""
        first, last = (cell(f"{target[axis]} {sign} {number(self.reach)}", self.stored_side) for sign in "-+")
        return self.in_cells(
            axis,
            f"(SELECT coalesce(min({first}), -{FARTHEST_CELL}) FROM targets)",
            f"(SELECT coalesce(max({last}), {FARTHEST_CELL}) FROM targets)",
        )

    def in_cells(self, axis: int, first: str, last: str) -> str:
        key = self.index.schema.get(KEYS[axis - 1])
        return f"{alias(key)} BETWEEN {first} AND {last}" if key else "true"

    def lost_scaling(self) -> str:
        """The refusal, as SQL."""
        name = self.request.call["index"]
        fault = f"{show(name)} is damaged: it has lost the row that holds a group's scaling"
        return f"error({literal(f'region_query: {fault}. {self.index.description.rebuilding(name)}')})"

    def columns(self) -> list[tuple[str, str]]:
        """The values and names of the source's columns, and of the distance from `reduced`."""
        values, names = zip(*source_columns(self.index.schema), strict=True)
        distance = _DISTANCES.get(self.index.description.metric.kernel, "reduced")
        added = f"{self.request.call['output']}_distance"
        return [*zip(values, kept_names(names, [added]), strict=True), (distance, added)]
