"""The plan of `region_query`: plain SQL, in which no UDF sees a row."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dbclust.algorithms.distances.sphere import from_degrees
from dbclust.algorithms.distances.table import Metric
from dbclust.engines.duckdb.grid import joining, vectors
from dbclust.engines.duckdb.grid.building import group_keys, same_group
from dbclust.engines.duckdb.grid.cells import FARTHEST_CELL
from dbclust.engines.duckdb.grid.description import KEYS, SCALING
from dbclust.engines.duckdb.grid.embedding import embed
from dbclust.engines.duckdb.grid.regions import FARTHEST_POINT, Search
from dbclust.engines.duckdb.grid.vectors import Vector, number
from dbclust.engines.duckdb.planning.planner import relation_name
from dbclust.engines.duckdb.templates import identifier, literal, render
from dbclust.execution.request import Request
from dbclust.features.schema import SourceColumn, alias
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show


def plan(request: Request) -> str:
    search = Search.of(request)
    return joining.plan(search) if request.call["points"] else _plan_for_one_point(search)


def _plan_for_one_point(search: Search) -> str:
    index, built, metric = search.index, search.index.description, search.index.description.metric
    is_fitted = bool(built.fitted_fields)
    values = _read_point(
        search.request.call["point"], search.features, metric, "origin" in built.fitted_fields
    )

    scalings = "(SELECT 1)"
    if is_fitted:
        held = alias(index.own(SCALING))
        scalings = (
            f"(SELECT {group_keys(search.groups)}{held} AS scaling FROM stored WHERE {held} IS NOT NULL)"
        )
    targets, target = embed(scalings, Vector(tuple(map(number, values))), built, "point")
    has_targets = is_fitted or metric.needs_direction
    if has_targets:
        axes = range(1, 1 + (3 if metric.on_globe else len(values[: len(KEYS)])))
        conditions = [search.near_targets(target, axis) for axis in axes]
    else:  # binding takes most of a search's time, and constants cost the least
        conditions = list(_near_constants(search, values))
    if vectors.known_width(search.features, metric) is None:
        conditions.append(_width_check(search, len(values)))

    nearby = f"(FROM nearby LEFT JOIN targets ON {same_group(search.groups)})" if has_targets else "nearby"
    nearby, row = embed(nearby, search.rows(), built, "row")
    reduced = vectors.reduced_distance(row, target, metric)
    if is_fitted:
        reduced = f"CASE WHEN scaling IS NULL THEN {search.lost_scaling()} ELSE {reduced} END"
    return render(
        "region_query",
        index=relation_name("index"),
        aliases=", ".join(map(alias, index.schema.columns)),
        targets=f"targets AS MATERIALIZED (FROM {targets})," if has_targets else "",
        in_nearby_cells=" AND ".join(conditions),
        embedded=nearby,
        reduced=reduced,
        limit=number(search.limit),
        columns=", ".join(f"{value} AS {identifier(name)}" for value, name in search.columns()),
    )


def _near_constants(search: Search, values: list[float]) -> Iterator[str]:
    """For each axis, that a row's cell is among those that the radius reaches."""
    if search.index.description.metric.on_globe:
        values = from_degrees(np.array([values], np.float64))[0].tolist()
    for axis, value in enumerate(values[: len(KEYS)], 1):
        ends = (end / search.stored_side for end in (value - search.reach, value + search.reach))
        first, last = (math.floor(max(min(end, FARTHEST_CELL), -FARTHEST_CELL)) for end in ends)
        yield search.in_cells(axis, f"({first})", f"({last})")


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
    if metric.kernel == "euclidean" and math.hypot(*values) > FARTHEST_POINT:
        raise ArgumentError(
            f"point lies over {FARTHEST_POINT:g} from the origin, where squared distances leave the range of "
            "float64. Give a nearer point."
        )
    if metric.needs_direction and not scaled and not math.hypot(*values):
        raise ArgumentError("point is a zero vector, which has no direction. Give another point.")
    return values


def _width_check(search: Search, width: int) -> str:
    message = literal(f"region_query: point has {width} values, but the index has ")
    refusal = f"error({message} || width || '. Give one value for each.')"
    return f"(SELECT CASE WHEN width = {width} THEN true ELSE {refusal} END FROM ({search.stored_width()}))"
