"""A row's features in SQL, with the arithmetic of the kernels: scaled, on the sphere, in a cell, at a distance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from dbclust.algorithms.distances.table import Metric
from dbclust.engines.duckdb.grid.description import KEYS
from dbclust.engines.duckdb.planning.inputs import feature_sql
from dbclust.execution.request import Request
from dbclust.features.schema import SEQUENCES, SourceColumn
from dbclust.features.transforms.steps import FAR_OUT, ROUNDING

Place = int | str  # from 1, or SQL that gives one
Term = Callable[[str, Place], str]

_MOST_WRITTEN_OUT = 16


def number(value: float) -> str:
    """DuckDB reads 0.1 as a DECIMAL, whose way to DOUBLE may miss the last bit; with an exponent it is a DOUBLE."""
    text = repr(float(value))
    return f"'{text}'::DOUBLE" if "n" in text else f"({text}{'e0' * ('e' not in text)})"


@dataclass(frozen=True)
class Vector:
    """Some expressions, or one that gives a list; and what to do to each value."""

    values: tuple[str, ...] | str
    then: Term = lambda value, place: value

    def __getitem__(self, place: Place) -> str:
        if isinstance(self.values, tuple) and isinstance(place, int):
            return self.then(self.values[place - 1], place)
        listed = self.values if isinstance(self.values, str) else f"[{', '.join(self.values)}]"
        return self.then(f"{listed}[{place}]", place)

    def map(self, term: Term) -> "Vector":
        return Vector(self.values, lambda value, place: term(self.then(value, place), place))

    def fold(self, combine: str) -> str:
        """`combine` has two {}. The values are taken from first to last."""
        if isinstance(self.values, tuple):
            return reduce(combine.format, (self[place + 1] for place in range(len(self.values))))
        terms = f"list_transform(nullif({self.values}, []), lambda item, place: {self.then('item', 'place')})"
        return f"list_reduce({terms}, lambda total, term: {combine.format('total', 'term')})"


def known_width(features: Sequence[SourceColumn], metric: Metric) -> int | None:
    """None if only the rows can tell."""
    if metric.on_globe:
        return 2
    lengths = [column.length if column.kind in SEQUENCES else 1 for column in features]
    return None if None in lengths else sum(filter(None, lengths))


def axis_count(features: Sequence[SourceColumn], metric: Metric) -> int:
    """How many coordinates the grid divides."""
    return 3 if metric.on_globe else min(known_width(features, metric) or 2, len(KEYS))


def raw_vector(request: Request, features: Sequence[SourceColumn], metric: Metric) -> Vector:
    """In the user's units."""
    values = [feature_sql(request.call.function.name, column, metric) for column in features]
    if not any(column.kind in SEQUENCES for column in features):
        return Vector(tuple(values) if len(values) <= _MOST_WRITTEN_OUT else f"[{', '.join(values)}]")
    lists = (
        f"({value})::DOUBLE[]" if column.kind in SEQUENCES else f"[{value}]"
        for value, column in zip(values, features, strict=True)
    )
    return Vector(f"({' || '.join(lists)})")


def embed(relation: str, raw: Vector, metric: Metric, scaled: bool, name: str) -> tuple[str, Vector]:
    """As `Pipeline.embed`. Gives the relation too, with the columns that it needs. If `scaled`, it has `scaling`."""
    if metric.on_globe:
        latitude, longitude = raw[1], raw[2]
        ring = f"CASE WHEN abs({latitude}) = 90 THEN 0 ELSE cos({_angle(latitude)}) END"
        turn = _angle(f"({longitude} - 360 * floor({longitude} / 360 + 0.5e0))")
        return relation, Vector(
            (f"{ring} * cos({turn})", f"{ring} * sin({turn})", f"sin({_angle(latitude)})")
        )
    if scaled:
        raw = raw.map(_scaled)
    if metric.needs_direction:
        largest = raw.map(lambda value, place: f"abs({value})").fold("greatest({}, {})")
        raw = raw.map(lambda value, place: f"({value} / {name}_largest)")
        length = raw.map(lambda value, place: f"{value} * {value}").fold("{} + {}")
        # Under some settings, dividing by zero is an error.
        relation = f"(SELECT *, nullif({largest}, 0) AS {name}_largest FROM {relation})"
        relation = f"(SELECT *, sqrt({length}) AS {name}_length FROM {relation})"
        raw = raw.map(lambda value, place: f"({value} / {name}_length)")
    return relation, raw


def _scaled(value: str, place: Place) -> str:
    """As `Scale.apply`."""
    origin, unit = f"scaling.origin[{place}]", f"scaling.unit[{place}]"
    gap = f"({value} - {origin})"
    departs = f"isinf({unit}) AND isfinite({gap}) AND abs({gap}) > {number(2 * ROUNDING)} * abs({origin})"
    return f"(CASE WHEN {departs} THEN sign({gap}) * {number(FAR_OUT)} ELSE {gap} / {unit} END)"


def _angle(degrees: str) -> str:
    """cos() and sin() refuse infinity."""
    return f"CASE WHEN isfinite({degrees}) THEN radians({degrees}) END"


def reduced_distance(one: Vector, other: Vector, metric: Metric) -> str:
    """NULL or NaN where a value is missing."""
    gaps = one.map(lambda value, place: f"({value} - {other[place]})")
    if metric.kernel == "chebyshev":  # greatest() passes over NULL
        return gaps.map(lambda gap, place: f"coalesce(abs({gap}), 'nan')").fold("greatest({}, {})")
    terms = gaps.map(lambda gap, place: f"abs({gap})" if metric.kernel == "manhattan" else f"{gap} * {gap}")
    return terms.fold("{} + {}")
