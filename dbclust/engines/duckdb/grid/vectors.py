"""A row's features in SQL, with the arithmetic of the kernels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from dbclust.algorithms.distances.table import Metric
from dbclust.engines.duckdb.grid.description import KEYS
from dbclust.engines.duckdb.planning.inputs import feature_sql
from dbclust.execution.request import Request
from dbclust.features.schema import SEQUENCES, SourceColumn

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
        return f"list_reduce({self.listed()}, lambda total, term: {combine.format('total', 'term')})"

    def listed(self) -> str:
        """Of one that is a list. An empty one is NULL."""
        return f"list_transform(nullif({self.values}, []), lambda item, place: {self.then('item', 'place')})"

    @property
    def expressions(self) -> tuple[str, ...]:
        return self.values if isinstance(self.values, tuple) else (self.values,)


def known_width(features: Sequence[SourceColumn], metric: Metric) -> int | None:
    """None if only the rows can tell."""
    if metric.on_globe:
        return 2
    lengths = [column.length if column.kind in SEQUENCES else 1 for column in features]
    return None if None in lengths else sum(filter(None, lengths))


def axis_count(features: Sequence[SourceColumn], metric: Metric) -> int:
    """How many coordinates the grid divides."""
    return 3 if metric.on_globe else min(known_width(features, metric) or 2, len(KEYS))


def raw_vector(
    request: Request, features: Sequence[SourceColumn], metric: Metric, with_gaps: bool = False
) -> Vector:
    """In the user's units. `with_gaps`: a missing list has a NULL for each value, by the widths in `scaling`."""
    values = [feature_sql(request.call.function.name, column, metric) for column in features]
    if not any(column.kind in SEQUENCES for column in features):
        return Vector(tuple(values) if len(values) <= _MOST_WRITTEN_OUT else f"[{', '.join(values)}]")
    lists = []
    for place, (value, column) in enumerate(zip(values, features, strict=True), 1):
        listed = f"({value})::DOUBLE[]" if column.kind in SEQUENCES else f"[{value}]"
        gaps = f"list_resize([]::DOUBLE[], scaling.width[{place}])"
        lists.append(
            f"coalesce(nullif({listed}, []), {gaps})" if with_gaps and column.kind in SEQUENCES else listed
        )
    return Vector(f"({' || '.join(lists)})")


def as_columns(relation: str, vector: Vector, name: str) -> tuple[str, Vector]:
    """Adds the values to the relation, so that they are computed once. In a list, NaN stands for NULL."""
    if isinstance(vector.values, str):
        listed = vector.map(lambda value, place: f"coalesce({value}, 'nan')").listed()
        return f"(SELECT *, {listed} AS {name} FROM {relation})", Vector(name)
    columns = {f"{name}_{place}": vector[place] for place in range(1, len(vector.values) + 1)}
    added = ", ".join(f"{value} AS {column}" for column, value in columns.items())
    return f"(SELECT *, {added} FROM {relation})", Vector(tuple(columns))


def reduced_distance(one: Vector, other: Vector, metric: Metric) -> str:
    """NULL or NaN where a value is missing."""
    gaps = one.map(lambda value, place: f"({value} - {other[place]})")
    if metric.kernel == "chebyshev":  # greatest() passes over NULL
        return gaps.map(lambda gap, place: f"coalesce(abs({gap}), 'nan')").fold("greatest({}, {})")
    terms = gaps.map(lambda gap, place: f"abs({gap})" if metric.kernel == "manhattan" else f"{gap} * {gap}")
    return terms.fold("{} + {}")
