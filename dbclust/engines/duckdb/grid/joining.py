"""The plan of `region_query` for a table of `points`: a join on cells, which DuckDB runs and spills as any other."""

from collections.abc import Sequence

from dbclust.algorithms.distances.table import Metric
from dbclust.engines.duckdb.grid import vectors
from dbclust.engines.duckdb.grid.building import group_keys, same_group
from dbclust.engines.duckdb.grid.cells import WIDEST_CELL, cell
from dbclust.engines.duckdb.grid.description import KEYS, SCALING, source_columns
from dbclust.engines.duckdb.grid.embedding import embed
from dbclust.engines.duckdb.grid.regions import FARTHEST_POINT, Search
from dbclust.engines.duckdb.grid.vectors import Vector, as_columns, number
from dbclust.engines.duckdb.planning.planner import relation_name
from dbclust.engines.duckdb.templates import identifier, literal, render
from dbclust.features import coordinates
from dbclust.features.schema import CATEGORIES, Schema, SourceColumn, alias
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

# Wider cells pair a point with more rows that are too far, and narrower ones with more cells.
_SIDE_IN_REACHES = 1.5
_NARROWEST_SIDE = 2.0**-10  # of the stored cells'


def plan(search: Search) -> str:
    index, built = search.index, search.index.description
    # The points' columns are numbered on from the index's, so that no two have one alias.
    first = len(index.schema.columns)
    points = Schema(
        tuple(c._replace(position=first + c.position) for c in search.request.schemas["points"].columns)
    )
    shared = {index.column(name): own for name in built.options["partition_by"] if (own := points.get(name))}
    is_fitted = bool(built.fitted_fields)

    if is_fitted:  # a point lies somewhere else in each group's units
        same = [f"{alias(own)} IS NOT DISTINCT FROM key{group.position}" for group, own in shared.items()]
        given = f"(FROM given JOIN scalings ON {' AND '.join(same) or 'true'})"
        groups = {group: f"target_key{group.position}" for group in search.groups}
        carried = [f"key{group.position} AS {name}" for group, name in groups.items()]
    else:
        given, groups, carried = "given", {group: alias(own) for group, own in shared.items()}, []
    given, target = _targets(search, given, _features(search, points))
    nearby = f"(FROM nearby JOIN scalings ON {same_group(search.groups)})" if is_fitted else "nearby"
    nearby, row = as_columns(*embed(nearby, search.rows(), built, "row"), "row")

    reach, axes = number(search.reach), range(1, vectors.axis_count(search.features, built.metric) + 1)
    side = max(_SIDE_IN_REACHES * search.reach, _NARROWEST_SIDE * search.stored_side)
    reached, conditions = "targets", [f"{alias(g)} IS NOT DISTINCT FROM {own}" for g, own in groups.items()]
    for axis in axes if 0 < side < WIDEST_CELL else ():
        ends = ", ".join(cell(f"{target[axis]} {sign} {reach}", side) for sign in "-+")
        reached = f"(SELECT *, unnest(generate_series({ends})) AS cell_{axis} FROM {reached})"
        conditions.append(f"{cell(row[axis], side)} = cell_{axis}")

    names = _point_names(source_columns(points), [name for _, name in search.columns()])
    return render(
        "region_join",
        index=relation_name("index"),
        aliases=", ".join(map(alias, index.schema.columns)),
        points=relation_name("points"),
        point_aliases=", ".join(map(alias, points.columns)),
        scalings=_scalings(search) if is_fitted else "",
        target_columns=", ".join([*map(alias, points.columns), *carried, *target.expressions]),
        given=given,
        is_whole=_is_whole(target),
        in_nearby_cells=search.near_targets(target, 1),
        embedded=nearby,
        reached=reached,
        same_cell=" AND ".join(conditions) or "true",
        reduced=_reduced(row, target, built.metric, reach),
        limit=number(search.limit),
        columns=", ".join(f"{value} AS {identifier(name)}" for value, name in [*names, *search.columns()]),
    )


def _features(search: Search, points: Schema) -> list[SourceColumn]:
    """The points' columns that stand for the index's features."""
    named, built = search.request.call["columns"], search.index.description
    wanted = built.options["columns"]
    found = [points.get(name) for name in named or wanted]
    if built.metric.on_globe and not named and None in found and coordinates.has_one_place(points.columns):
        return coordinates.for_haversine(list(points.columns), are_named=False)
    features = [column for column in found if column]
    if absent := [name for name in named or wanted if points.get(name) is None]:
        raise ArgumentError(
            f"points has no column {show(absent[0])}; it has {points.listed()}. With columns := [...], name those "
            f"that stand for the index's {show(wanted[:12])}, in that order."
        )
    for column in features:
        if column.kind in (*CATEGORIES, "other"):
            raise ArgumentError(
                f"{show(column.name)} of points is {column.type}, which has no place on a grid. "
                "Cast it in a query as points."
            )
    return (
        coordinates.for_haversine(features, are_named=True) if built.metric.on_globe and named else features
    )


def _targets(search: Search, given: str, features: Sequence[SourceColumn]) -> tuple[str, Vector]:
    """The points where the index would have put them. One that cannot be searched for stops the statement."""
    request, built = search.request, search.index.description
    raw = vectors.raw_vector(request, features, built.metric)
    faults = _width_fault(search, features, raw)
    if built.metric.on_globe:
        message = (
            "region_query: points has a latitude outside ±90. Check the order in columns, or filter it out."
        )
        faults[f"isfinite({raw[1]}) AND abs({raw[1]}) > 90"] = literal(message)
    elif built.metric.kernel == "euclidean" and search.reach > FARTHEST_POINT:
        sizes = raw.map(lambda value, place: f"CASE WHEN isfinite({value}) THEN abs({value}) END")
        message = f"region_query: points has a value over {FARTHEST_POINT:g}, whose square leaves the range of float64."
        faults[f"{sizes.fold('greatest({}, {})')} > {number(FARTHEST_POINT)}"] = literal(
            f"{message} Filter it out."
        )
    if faults:
        cases = " ".join(f"WHEN {fault} THEN error({message})" for fault, message in faults.items())
        given = f"(FROM {given} WHERE CASE {cases} ELSE true END)"
    if built.imputes and len(features) == len(search.features):
        raw = vectors.raw_vector(request, features, built.metric, with_gaps=True)
    return as_columns(*embed(given, raw, built, "point"), "target")


def _width_fault(search: Search, features: Sequence[SourceColumn], raw: Vector) -> dict[str, str]:
    """A condition and its message, where only the rows can tell."""
    metric, advice = search.index.description.metric, " Name one column for each, with columns := [...]."
    ours, theirs = vectors.known_width(features, metric), vectors.known_width(search.features, metric)
    if ours and theirs and ours != theirs:
        raise ArgumentError(f"points has {ours} values in a row, but the index has {theirs}.{advice}")
    if isinstance(raw.values, tuple) and theirs:
        return {}
    own = str(len(raw.values)) if isinstance(raw.values, tuple) else f"nullif(len({raw.values}), 0)"
    wanted = theirs or f"({search.stored_width()})"
    message = f"'region_query: points has ' || {own} || ' values in a row, but the index has ' || {wanted}"
    return {f"{own} <> {wanted}": f"{message} || {literal('.' + advice)}"}


def _scalings(search: Search) -> str:
    return render(
        "grid_scalings",
        group_keys=group_keys(search.groups),
        grouping=", ".join(map(alias, search.groups)) or "()",
        held=alias(search.index.own(SCALING)),
        key=alias(search.index.own(KEYS[0])),
        lost=search.lost_scaling(),
    )


def _is_whole(target: Vector) -> str:
    return target.map(lambda value, place: f"isfinite({value})").fold("{} AND {}")


def _reduced(row: Vector, target: Vector, metric: Metric, reach: str) -> str:
    """DuckDB's own distance between lists is far quicker than a lambda, but its sum is only good to rule rows out."""
    exact = vectors.reduced_distance(row, target, metric)
    if metric.is_squared and isinstance(row.values, str) and isinstance(target.values, str):
        return f"CASE WHEN list_distance({row.values}, {target.values}) <= {reach} THEN {exact} END"
    return exact


def _point_names(columns: Sequence[tuple[str, str]], taken: Sequence[str]) -> list[tuple[str, str]]:
    """A name that the index's columns have gets `point_` in front, as often as it takes to make it new."""
    theirs = {name.lower() for name in taken}
    used, named = theirs | {name.lower() for _, name in columns}, []
    for value, name in columns:
        if name.lower() in theirs:
            while name.lower() in used:
                name = f"point_{name}"
            used.add(name.lower())
        named.append((value, name))
    return named
