"""`Pipeline.embed` in SQL: from a row's features to its coordinates on the grid.

Each fitted transform reads its group's parameters from the struct `scaling`.
"""

from dbclust.algorithms.primitives import tails
from dbclust.engines.duckdb.grid.description import Description
from dbclust.engines.duckdb.grid.vectors import Place, Vector, as_columns, number
from dbclust.features.transforms.steps import FAR_OUT, ROUNDING


def embed(relation: str, values: Vector, built: Description, name: str) -> tuple[str, Vector]:
    """Gives the relation too, with the columns that it needs. Their names start with `name`."""
    fields = built.fitted_fields
    if "median" in fields:
        relation, values = as_columns(relation, values.map(_filled), f"{name}_filled")
    if "curve" in fields:
        relation, values = as_columns(relation, values.map(_bent), f"{name}_bent")
        relation, values = as_columns(relation, values.map(_fenced), f"{name}_fenced")
    if "unit" in fields:
        values = values.map(_scaled)
    if "factor" in fields:
        values = values.map(lambda value, place: f"({value} * scaling.factor[{place}])")
    if built.metric.on_globe:
        return relation, _from_degrees(values[1], values[2])
    return _direction(relation, values, name) if built.metric.needs_direction else (relation, values)


def _filled(value: str, place: Place) -> str:
    """As `Impute.apply`."""
    median = f"scaling.median[{place}]"
    return f"CASE WHEN NOT isfinite({median}) THEN 0 WHEN isfinite({value}) THEN {value} ELSE {median} END"


def _curve(place: Place, parameter: int) -> str:
    return f"scaling.curve[{place}][{parameter + 1}]"


def _logarithm(offset: str, bend: str) -> str:
    return f"sign({offset}) * ln(1 + abs({offset}) * {bend}) / {bend}"


def _bent(value: str, place: Place) -> str:
    """With `_fenced`, as `tails.tame` but for the last bit: DuckDB has no log1p()."""
    offset, bend = f"({value} - {_curve(place, tails.ORIGIN)})", _curve(place, tails.BEND)
    return f"CASE WHEN {bend} > 0 THEN {_logarithm(offset, bend)} ELSE {offset} END"


def _fenced(value: str, place: Place) -> str:
    low, high, unit = (_curve(place, each) for each in (tails.LOW_FENCE, tails.HIGH_FENCE, tails.FENCE_UNIT))
    fence = f"least(greatest({value}, {low}), {high})"
    beyond = _logarithm(f"{value} - {fence}", f"(1 / {unit})")
    return f"CASE WHEN {unit} > 0 AND {value} <> {fence} THEN {fence} + {beyond} ELSE {value} END"


def _scaled(value: str, place: Place) -> str:
    """As `Scale.apply`."""
    origin, unit = f"scaling.origin[{place}]", f"scaling.unit[{place}]"
    gap = f"({value} - {origin})"
    departs = f"isinf({unit}) AND isfinite({gap}) AND abs({gap}) > {number(2 * ROUNDING)} * abs({origin})"
    return f"(CASE WHEN {departs} THEN sign({gap}) * {number(FAR_OUT)} ELSE {gap} / {unit} END)"


def _from_degrees(latitude: str, longitude: str) -> Vector:
    ring = f"CASE WHEN abs({latitude}) = 90 THEN 0 ELSE cos({_angle(latitude)}) END"
    turn = _angle(f"({longitude} - 360 * floor({longitude} / 360 + 0.5e0))")
    return Vector((f"{ring} * cos({turn})", f"{ring} * sin({turn})", f"sin({_angle(latitude)})"))


def _angle(degrees: str) -> str:
    """cos() and sin() refuse infinity."""
    return f"CASE WHEN isfinite({degrees}) THEN radians({degrees}) END"


def _direction(relation: str, values: Vector, name: str) -> tuple[str, Vector]:
    largest = values.map(lambda value, place: f"abs({value})").fold("greatest({}, {})")
    values = values.map(lambda value, place: f"({value} / {name}_largest)")
    length = values.map(lambda value, place: f"{value} * {value}").fold("{} + {}")
    # Under some settings, dividing by zero is an error.
    relation = f"(SELECT *, nullif({largest}, 0) AS {name}_largest FROM {relation})"
    relation = f"(SELECT *, sqrt({length}) AS {name}_length FROM {relation})"
    return relation, values.map(lambda value, place: f"({value} / {name}_length)")
