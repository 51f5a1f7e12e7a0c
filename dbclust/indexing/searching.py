"""The plan of `region_query`: plain SQL, in which no UDF sees a row."""

import math
import sys
from collections.abc import Sequence
from typing import Any

from dbclust.algorithms.metrics import CODES, EARTH_RADIUS, reduced_radius
from dbclust.algorithms.neighbors.space import span_of
from dbclust.algorithms.neighbors.stored import cell_side
from dbclust.call import show
from dbclust.errors import ArgumentError
from dbclust.features.names import kept_names
from dbclust.features.schema import SourceColumn
from dbclust.indexing import vectors
from dbclust.indexing.building import group_keys, same_group
from dbclust.indexing.description import KEYS, ROW, SCALING, StoredIndex, read_index
from dbclust.indexing.vectors import Vector, number
from dbclust.planning.inputs import alias
from dbclust.planning.planner import relation_name
from dbclust.planning.templates import identifier, literal, render
from dbclust.request import Request

_ROUNDING = 2.0**-20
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
    metric, scaled = options["metric"], options["scale"] != "none"
    features = [index.column(name) for name in options["columns"]]
    groups = [index.column(name) for name in options["partition_by"] if scaled]
    values = _read_point(call["point"], features, metric, scaled)
    limit = reduced_radius(CODES[metric], call["radius"])

    scalings = "(SELECT 1)"
    if scaled:
        held = alias(index.own(SCALING))
        scalings = f"(SELECT {group_keys(groups)}{held} AS scaling FROM stored WHERE {held} IS NOT NULL)"
    targets, target = vectors.embed(scalings, Vector(tuple(map(number, values))), metric, scaled, "point")
    # Otherwise the point needs no table, and DuckDB folds its cells into constants.
    has_targets = scaled or metric == "cosine"
    conditions = _near(index, target, len(values) + (metric == "haversine"), limit, has_targets)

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
        columns=_columns(index, _DISTANCES.get(metric, "reduced"), f"{call['output']}_distance"),
    )


def _near(index: StoredIndex, target: Vector, width: int, limit: float, has_targets: bool) -> list[str]:
    """For each axis, that a row's cell is among those that the radius reaches."""
    metric = index.description.options["metric"]
    reach = span_of(CODES[metric], limit) * (1 + _ROUNDING) + (_ON_THE_SPHERE if metric == "haversine" else 0)
    side, conditions = cell_side(CODES[metric], index.description.eps), []
    for axis, name in enumerate(KEYS[:width], 1):
        first, last = (vectors.cell(f"{target[axis]} {sign} {number(reach)}", side) for sign in "-+")
        if has_targets:
            first = f"(SELECT coalesce(min({first}), -{vectors.FARTHEST_CELL}) FROM targets)"
            last = f"(SELECT coalesce(max({last}), {vectors.FARTHEST_CELL}) FROM targets)"
        if key := index.schema.get(name):
            conditions.append(f"{alias(key)} BETWEEN {first} AND {last}")
    return conditions


def _read_point(given: Any, features: Sequence[SourceColumn], metric: str, scaled: bool) -> list[float]:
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
    if metric == "haversine" and abs(values[0]) > 90:
        raise ArgumentError(
            f"point has the latitude {values[0]:g}, outside ±90. Give it as [latitude, longitude]."
        )
    if metric == "cosine" and not scaled and not math.hypot(*values):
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
