"""The plan of `region_query`: plain SQL, in which no UDF sees a row."""

import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dbclust.algorithms.distances.metrics import EARTH_RADIUS, reduced_radius
from dbclust.algorithms.distances.sphere import from_degrees
from dbclust.algorithms.distances.table import Metric
from dbclust.algorithms.neighbors.reach import span_of
from dbclust.engines.duckdb.grid import vectors
from dbclust.engines.duckdb.grid.building import group_keys, same_group
from dbclust.engines.duckdb.grid.cells import FARTHEST_CELL, cell, cell_side
from dbclust.engines.duckdb.grid.description import KEYS, ROW, SCALING, StoredIndex, read_index
from dbclust.engines.duckdb.grid.vectors import Vector, number
from dbclust.engines.duckdb.planning.planner import relation_name
from dbclust.engines.duckdb.templates import identifier, literal, render
from dbclust.execution.request import Request
from dbclust.features.names import kept_names
from dbclust.features.schema import SourceColumn, alias
from dbclust.functions.calls import check_units
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

_ROUNDING = 2.0**-20
_FARTHEST_POINT = 1e150
# Room for another machine's sine and cosine.
_ON_THE_SPHERE = 1e-14
_DISTANCES = {
    "euclidean": "sqrt(reduced)",
    "cosine": "reduced / 2",
    "haversine": f"{number(2 * EARTH_RADIUS)} * asin(least(1, sqrt(reduced) / 2))",
}


def plan(request: Request) -> str:
    call = request.call
    index = read_index(call["index"], request.schemas["index"])
    options = index.description.options
    metric, scaled = index.description.metric, options["scale"] != "none"
    features = [index.column(name) for name in options["columns"]]
    groups = [index.column(name) for name in options["partition_by"] if scaled]
    values = _read_point(call["point"], features, metric, scaled)
    check_units(call, metric)
    limit = reduced_radius(metric.code, call["radius"])

    scalings = "(SELECT 1)"
    if scaled:
        held = alias(index.own(SCALING))
        scalings = f"(SELECT {group_keys(groups)}{held} AS scaling FROM stored WHERE {held} IS NOT NULL)"
    targets, target = vectors.embed(scalings, Vector(tuple(map(number, values))), metric, scaled, "point")
    has_targets = scaled or metric.needs_direction
    conditions = list(_near(index, values, target, limit, has_targets))

    raw = vectors.raw_vector(request, features, metric)
    if vectors.known_width(features, metric) is None:
        conditions.append(_width_check(raw, len(values), alias(index.own(KEYS[0]))))
    nearby = f"(FROM nearby LEFT JOIN targets ON {same_group(groups)})" if has_targets else "nearby"
    nearby, row = vectors.embed(nearby, raw, metric, scaled, "row")
    reduced = vectors.reduced_distance(row, target, metric)
    if scaled:
        fault = f"{show(call['index'])} is damaged: it has lost the row that holds a group's scaling"
        message = literal(f"region_query: {fault}. {index.description.rebuilding(call['index'])}")
        reduced = f"CASE WHEN scaling IS NULL THEN error({message}) ELSE {reduced} END"
    return render(
        "region_query",
        index=relation_name("index"),
        aliases=", ".join(map(alias, index.schema.columns)),
        targets=f"targets AS MATERIALIZED (FROM {targets})," if has_targets else "",
        in_nearby_cells=" AND ".join(conditions),
        embedded=nearby,
        reduced=reduced,
        limit=number(min(limit, sys.float_info.max)),
        columns=_columns(index, _DISTANCES.get(metric.kernel, "reduced"), f"{call['output']}_distance"),
    )


def _near(
    index: StoredIndex, values: list[float], target: Vector, limit: float, has_targets: bool
) -> Iterator[str]:
    """For each axis, that a row's cell is among those that the radius reaches."""
    metric = index.description.metric
    reach = span_of(metric.code, limit) * (1 + _ROUNDING)
    side = cell_side(metric, index.description.eps)
    if metric.on_globe:
        values, reach = from_degrees(np.array([values], np.float64))[0].tolist(), reach + _ON_THE_SPHERE
    for axis, (name, value) in enumerate(zip(KEYS, values, strict=False), 1):
        if has_targets:
            first, last = (cell(f"{target[axis]} {sign} {number(reach)}", side) for sign in "-+")
            first = f"(SELECT coalesce(min({first}), -{FARTHEST_CELL}) FROM targets)"
            last = f"(SELECT coalesce(max({last}), {FARTHEST_CELL}) FROM targets)"
        else:  # binding takes most of a search's time, and constants cost the least
            cells = (
                max(min(end / side, FARTHEST_CELL), -FARTHEST_CELL) for end in (value - reach, value + reach)
            )
            first, last = (f"({math.floor(cell)})" for cell in cells)
        if key := index.schema.get(name):
            yield f"{alias(key)} BETWEEN {first} AND {last}"


def _read_point(given: Any, features: Sequence[SourceColumn], metric: Metric, scaled: bool) -> list[float]:
    names = [column.name for column in features]
    if isinstance(given, dict):
        by_name = {name.lower(): value for name, value in given.items()}
        if by_name.keys() != {name.lower() for name in names}:
            raise ArgumentError(
                f"point names {show(list(given))}, but the index's features are {show(names)}."
            )
        given = [by_name[name.lower()] for name in names]
    values: list[float] = given
    width = vectors.known_width(features, metric)
    if width not in (None, len(values)):
        raise ArgumentError(
            f"point has {len(values)} values, but the index has {width}, from {show(names[:12])}. "
            "Give one value for each."
        )
    if metric.on_globe and abs(values[0]) > 90:
        raise ArgumentError(
            f"point has the latitude {values[0]:g}, outside ±90. Give it as [latitude, longitude]."
        )
    if metric.kernel == "euclidean" and math.hypot(*values) > _FARTHEST_POINT:
        raise ArgumentError(
            f"point lies over {_FARTHEST_POINT:g} from the origin, where squared distances leave the range of "
            "float64. Give a nearer point."
        )
    if metric.needs_direction and not scaled and not math.hypot(*values):
        raise ArgumentError("point is a zero vector, which has no direction. Give another point.")
    return values


def _width_check(raw: Vector, width: int, key: str) -> str:
    """A list's length is not in its type, so one row is asked."""
    message = literal(f"region_query: point has {width} values, but the index has ")
    refusal = f"error({message} || width || '. Give one value for each.')"
    widths = f"SELECT len({raw.values}) AS width FROM stored WHERE {key} IS NOT NULL"
    return f"(SELECT CASE WHEN width = {width} THEN true ELSE {refusal} END FROM ({widths}) WHERE width > 0 LIMIT 1)"


def _columns(index: StoredIndex, distance: str, distance_name: str) -> str:
    own = (ROW, *KEYS, SCALING, index.fingerprint.name)
    source = [column for column in index.schema.columns if column.name not in own]
    original = {kept: name for name, kept in index.description.renamed.items()}
    names = kept_names([original.get(column.name, column.name) for column in source], [distance_name])
    columns = zip([*map(alias, source), distance], [*names, distance_name], strict=True)
    return ", ".join(f"{value} AS {identifier(name)}" for value, name in columns)
